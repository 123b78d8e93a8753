"""Send signals to the processes of a run at random moments, while its calls write checkpoints."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from pytest_claims.cache.project import Project
from pytest_claims.cache.store import Store

CLAIMS = """
import json, os, signal, time
import pytest
from pytest_claims import measure, output_dir, seeded

def log_pid(pid, name="pids"):
    with open(name, "a") as pids:
        pids.write(f"{pid}\\n")

@seeded(resume=True)
def train(seed, width):
    received = []
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(signum, lambda *_: received.append(1))
    log_pid(os.getpid(), "training")
    last, draft = output_dir() / "last", output_dir() / "draft"
    epoch, total = json.loads(last.read_text()) if last.exists() else (0, 0)
    while epoch < 10 and not received:  # so an interrupted attempt returns a wrong value
        time.sleep(0.02)
        epoch, total = epoch + 1, total + seed + width
        draft.write_text(json.dumps([epoch, total]))
        draft.replace(last)
    return total

@seeded
def score(seed, width):
    log_pid(os.getppid() if seed % 2 else os.getpid())  # its template, or itself
    try:
        return train(seed, width)
    except BaseException:
        return -1

@pytest.mark.parametrize("n", range(4))
@measure("c", seeds=2)
def test_c(seed, n):
    log_pid(os.getpid())
    return score(seed, 1) + train(seed, 2 + n)
"""
SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL
HUNG_SECONDS = 120


@dataclass
class Outcome:
    signals: int = 0
    resumed_calls: int = 0
    hangs: int = 0
    values: int = 0
    wrong_values: int = 0
    leftovers: int = 0
    """Processes that outlived their run."""
    finished: bool = True
    """Whether every run that followed an interrupted one passed."""


def stress(directory: Path, signal_count: int) -> Outcome:
    """Send `signal_count` signals. After each few, an undisturbed run must finish the work."""
    (directory / "test_stress.py").write_text(CLAIMS)
    rng, outcome = random.Random(0), Outcome()
    for round in range(10 * signal_count):
        if outcome.signals == signal_count:
            break
        for _ in range(3):
            if remaining_count := signal_count - outcome.signals:
                _run(directory, round, outcome, rng, min(8, remaining_count))
        outcome.finished &= _run(directory, round, outcome, rng, 0) == 0
    entries = Store(Project(directory)).all_entries("train")
    outcome.resumed_calls = sum(entry.header.attempts > 1 for entry in entries)
    return outcome


def _run(folder: Path, round: int, outcome: Outcome, rng: random.Random, signal_count: int) -> int:
    pids, record, first = folder / "pids", folder / "record.json", 100 * round
    pids.write_text("")
    (training := folder / "training").write_text("")
    record.unlink(missing_ok=True)
    options = f"-p claims -p xdist -n{2 * (round % 2)} --claims-first-seed={first}"
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest", *options.split(), f"--claims-json={record}"],
        cwd=folder,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "STRESSED": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    deadline = time.monotonic() + HUNG_SECONDS
    while signal_count and process.poll() is None and time.monotonic() < deadline:
        time.sleep(rng.uniform(0, 0.2))
        running = {each.pid for each in _started_in(folder)}
        calls, others = (
            sorted(running & set(map(int, log.read_text().split()))) for log in (training, pids)
        )
        if calls and others:
            # The whole job, as from a scheduler; pytest's group; a caller or template; a training.
            targets = [[*running], [-process.pid], [rng.choice(others)], [rng.choice(calls)]]
            signum, is_sent = rng.choice(SIGNALS), False
            for pid in rng.choices(targets, (1, 1, 2, 8))[0]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signum)
                    is_sent = True
            outcome.signals, signal_count = outcome.signals + is_sent, signal_count - is_sent
    try:
        process.wait(HUNG_SECONDS)
    except subprocess.TimeoutExpired:
        outcome.hangs += 1
        os.killpg(process.pid, signal.SIGKILL)
    for entry in json.loads(record.read_text())["claims"] if record.exists() else ():
        for seed, value in enumerate(entry["values"], first):
            outcome.values += 1
            outcome.wrong_values += value != 10 * (2 * seed + 3 + int(entry["id"][2]))
    status = process.wait()
    outcome.leftovers += len(
        psutil.wait_procs(_started_in(folder), timeout=10)[1] and _started_in(folder)
    )
    return status


def _started_in(folder: Path) -> list[psutil.Process]:
    processes = psutil.process_iter(["environ"])
    return [
        each for each in processes if (each.info["environ"] or {}).get("STRESSED") == str(folder)
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(stress(Path(folder), signal_count=100))
