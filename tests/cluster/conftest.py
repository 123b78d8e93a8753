"""A Dask cluster on loopback, and a study to run on it."""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import psutil
import pytest
from distributed import Client

DASK = str(Path(sys.executable).with_name("dask"))


class Cluster:
    """A real scheduler, and workers that each start in an empty folder unless given one."""

    def __init__(self, project, address):
        self._project, self.address = project, address
        self.option = f"--claims-dask={address}"
        self.folders, self.workers = [], []

    def add_workers(self, *environments, threads=1, folder=None):
        """Each has its number in `SLURMD_NODENAME`, which is no part of a result's key."""
        for env in environments:
            own = self._project.root.parent / f"worker-{len(self.workers)}"
            own.mkdir()
            env = {"SLURMD_NODENAME": str(len(self.workers)), **quiet(own), **env}
            command = dask("worker", self.address, f"--nthreads={threads}", "--no-nanny")
            self.folders.append(folder or own)
            self.workers.append(self._project.start(*command, env=env, cwd=folder or own))
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(sum(each.poll() is None for each in self.workers), timeout=120)

    def close(self):
        for worker in self.workers:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
        with Client(self.address, set_as_default=False) as client:
            until(lambda: not client.nthreads())


def dask(role, *arguments):
    web = "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    return DASK, role, "--host=127.0.0.1", *web, *arguments


def quiet(folder):
    return {"DASK_LOGGING__DISTRIBUTED": "error", "DASK_TEMPORARY_DIRECTORY": str(folder)}


def says(process, text):
    """Read a process's output up to a text, which need not end a line."""
    said = b""
    while text.encode() not in said and (more := os.read(process.stdout.fileno(), 1)):
        said += more
    return text.encode() in said


def until(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("waited in vain")


@pytest.fixture(name="until")
def until_fixture():
    return until


@pytest.fixture(scope="session")
def scheduler_address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheduler")
    file = folder / "scheduler.json"
    command = dask("scheduler", "--port=0", f"--scheduler-file={file}")
    with (folder / "log").open("w") as log:
        env = os.environ | quiet(folder)
        process = psutil.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    with process:
        try:
            until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
            yield json.loads(file.read_text())["address"]
        finally:
            process.kill()


@pytest.fixture
def cluster(project, scheduler_address):
    cluster = Cluster(project, scheduler_address)
    yield cluster
    cluster.close()


@pytest.fixture
def lab(project, tmp_path):
    """A project whose calls can be watched and held up, from whichever folder they run in.

    A call with `ignore=[BOARD]` may use `tally(...)`, which logs to the test, and `hold(name)`,
    which waits until the test has called `release(name)`.
    """
    (board := tmp_path / "board").mkdir()
    (project.root / "calls.txt").symlink_to(board / "calls.txt")
    project.write("tally.py", f"""
        import os, time
        BOARD = "{board}"
        def tally(*words):
            with open(BOARD + "/calls.txt", "a") as log:
                log.write(" ".join(map(str, words)) + "\\n")
        def hold(name):
            while not os.path.exists(BOARD + "/" + name):
                time.sleep(0.05)
    """)  # fmt: skip
    claims = project.claims

    def calls():
        log = board / "calls.txt"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return sorted(lines)

    project.calls, project.says = calls, says
    project.claims = lambda text: claims("from tally import BOARD, hold\n" + dedent(text))
    project.release = lambda name: (board / name).touch()
    project.launch = lambda *arguments, **options: project.start(
        "pytest", "--claims-json=../record.json", *arguments, **options
    )
    project.local = lambda *arguments, **options: (
        project.run("--claims-cache=.local", *arguments, **options).values
    )
    return project
