"""Running a command as a user would, and measuring it from outside."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


class Measured(NamedTuple):
    status: int
    output: str
    seconds: float
    cpu_seconds: float
    """Of the command, and of the children that it waited for."""
    machine_cpu_seconds: float
    megabytes: float
    """The peak of the largest process."""


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def measure(folder: Path, *command: str | Path) -> Measured:
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryFile("w+") as log:
        start, busy = time.perf_counter(), _busy_seconds()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        cpu, busy = usage.ru_utime + usage.ru_stime, _busy_seconds() - busy
        return Measured(process.returncode, log.read(), seconds, cpu, busy, usage.ru_maxrss / 1024)


def pytest_in(folder: Path, *options: str, plugins: str = "claims xdist") -> Measured:
    loaded = [f"-p{plugin}" for plugin in plugins.split()]
    return measure(folder, BIN / "pytest", *loaded, "-q", *options)


def passing(
    folder: Path, *options: str, plugins: str = "claims xdist", rounds: int = 1
) -> Measured:
    """The quickest of some pytest runs, all of which must pass."""
    runs = [pytest_in(folder, *options, plugins=plugins) for _ in range(rounds)]
    assert not any(run.status for run in runs), runs[0].output
    return min(runs, key=lambda run: run.seconds)


def project(top: Path, name: str, source: str, file: str = "test_it.py") -> Path:
    (folder := top / name).mkdir()
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / file).write_text(source)
    return folder
