"""What a plan costs, how full a cluster is kept, and what a task costs the client.

The peer of a task is the checkout named by `CLAIMS_RELEASE`, if there is one.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy
from distributed import Client

from benchmarks.running import BIN, ROOT, passing, project
from benchmarks.table import Row, show

HEAD = "import os, time, pytest\nfrom pytest_claims import *\n"
THOUSAND = """
RATE = 1

@seeded
def train(seed, width):
    return RATE * seed + width

@pytest.mark.parametrize("width", range(100))
@measure("c", seeds=10)
def test_c(seed, width):
    return train(seed, width)
"""
THIRTY = """
@seeded
def train(seed, setting):
    start = time.time()
    time.sleep(4)
    print("ran", start, time.time())
    return seed

@measure("c", seeds=5)
def test_c(seed):
    return sum(train(seed, setting) for setting in range(6))
"""
INSTANT = """
@seeded
def train(seed):
    return seed + 1

@claim("c", rate=above(0.5))
def test_c(seed):
    assert train(seed)
"""
# The client's own time, without that of any process that it starts.
CLIENT_CPU = """
import time
def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(f"cpu {time.process_time()}")
"""
FEW, MANY, ROUNDS = 20, 220, 7


def main() -> None:
    show([*plans(), in_flight(), *tasks()])


def plans() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as top:
        folder = project(Path(top), "it", HEAD + THOUSAND)
        collection = passing(folder, "--collect-only", rounds=2).seconds

        def row(state: str, expected: str) -> Row:
            run = passing(folder, "--claims-plan", rounds=2)
            assert f"in all: {expected}" in run.output, run.output
            what = f"a plan for 1,000 calls, {state}, beyond collection"
            return Row(what, run.seconds - collection, None, "s")

        yield row("never computed", "0 cached, 1000 to compute")
        passing(folder, "--claims-fill")
        yield row("all cached", "1000 cached")
        (folder / "test_it.py").write_text(HEAD + THOUSAND.replace("RATE = 1", "RATE = 2"))
        yield row("all outdated", "0 cached, 1000 to compute")


def in_flight() -> Row:
    with tempfile.TemporaryDirectory() as top, _cluster(ROOT, workers=3, threads=10) as option:
        output = passing(project(Path(top), "it", HEAD + THIRTY), option, "-s").output
    spans = [tuple(map(float, each)) for each in re.findall(r"ran ([\d.]+) ([\d.]+)", output)]
    most = max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
    return Row("in flight, of 5 seeds × 6 settings on 30 threads", most, None, "calls")


def tasks() -> Iterator[Row]:
    """The two sides take turns, since the machine's pace drifts."""
    release = os.environ.get("CLAIMS_RELEASE")
    checkouts = [ROOT, Path(release)] if release else [ROOT]
    rounds = [[_per_task(checkout) for checkout in checkouts] for _ in range(ROUNDS)]
    medians = numpy.median(rounds, axis=0).tolist()
    ours, theirs = medians[0], medians[1] if release else (None, None)
    yield Row("each further task, on two workers", ours[0], theirs[0], "ms")
    yield Row("… of which the client's CPU", ours[1], theirs[1], "ms")


def _per_task(checkout: Path) -> tuple[float, float]:
    """The milliseconds that pass, and those of the client's CPU."""
    with tempfile.TemporaryDirectory() as top, _cluster(checkout, workers=2, threads=1) as option:
        folder = project(Path(top), "it", HEAD + INSTANT)
        (folder / "conftest.py").write_text(CLIENT_CPU)
        _, few, many = (
            passing(folder, option, f"--claims-min-seeds={n}", f"--claims-cache=.cache{n}")
            for n in (1, FEW, MANY)
        )
    cpu = [float(re.findall(r"^cpu (.+)", run.output, re.M)[0]) for run in (few, many)]
    scale = 1000 / (MANY - FEW)
    return (many.seconds - few.seconds) * scale, (cpu[1] - cpu[0]) * scale


@contextmanager
def _cluster(checkout: Path, *, workers: int, threads: int) -> Iterator[str]:
    """Yields pytest's option. Until it ends, new processes take the plugin from `checkout`."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(patch.dict(os.environ, PYTHONPATH=str(checkout)))
        file = f"{folder}/scheduler.json"
        common = f"--scheduler-file={file}", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"
        worker = "worker", "--no-nanny", f"--nthreads={threads}"
        for role in [("scheduler", "--port=0", "--no-dashboard"), *[worker] * workers]:
            command = BIN / "dask", *role, *common
            process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
        with Client(scheduler_file=file) as client:
            client.wait_for_workers(workers, timeout=60)
            address = client.scheduler.address
        yield f"--claims-dask={address}"
