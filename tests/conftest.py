"""Miniature projects, run through real pytest processes."""

import compileall
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

import pytest_claims

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("quick")

PRELUDE = """\
import os, random, time
from pathlib import Path
import pytest
from pytest_claims import *
from tally import tally
"""
TALLY = """\
import os
def tally(*words):
    with open(os.path.join(os.path.dirname(__file__), "calls.txt"), "a") as log:
        log.write(" ".join(map(str, words)) + "\\n")
"""
PATIENCE = 300  # seconds after which a process counts as hung


def pytest_sessionstart():
    """The projects write no bytecode, and would compile the package in every process."""
    compileall.compile_dir(Path(pytest_claims.__file__).parent, quiet=2)


class Run:
    def __init__(self, process, record):
        try:
            self.out = process.communicate(timeout=PATIENCE)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail(f"hung:\n{process.communicate()[0]}")
        print(self.out)
        self.status = process.returncode
        self.computed = "".join(re.findall(r"^computed: (.*)", self.out, re.M))
        entries = json.loads(record.read_text())["claims"] if record.exists() else []
        self.claims = {entry["id"]: entry for entry in entries}
        self.verdicts = {id: entry["verdict"] for id, entry in self.claims.items()}
        self.values = {id: entry["values"] for id, entry in self.claims.items()}


def heed_ctrl_c():
    """A background job ignores it, and so would all that the tests start."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Project:
    def __init__(self, root):
        self.root = root
        self.lock = root / "claims.lock.json"
        self.processes = []
        # With tox's variables, all projects would share one .pytest_cache.
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "TOX_"))}
        self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        self.env |= {"PROJECT": str(root), "OPENBLAS_THREAD_TIMEOUT": "4"}  # idle threads spin
        self.env |= {"COLUMNS": "200", "PATH": f"{Path(sys.executable).parent}:{self.env['PATH']}"}
        self.write("pytest.ini", "[pytest]\npythonpath = .\naddopts = -p claims -p xdist\n")
        self.write("tally.py", TALLY)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(textwrap.dedent(text))

    def claims(self, text, name="test_it.py"):
        self.write(name, PRELUDE + textwrap.dedent(text))

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def start(self, *command, env=None, stdin=subprocess.DEVNULL, cwd=None):
        process = subprocess.Popen(
            command,
            cwd=cwd or self.root,
            env=self.env | (env or {}),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=heed_ctrl_c,
        )
        self.processes.append(process)
        return process

    def finish(self, process):
        return Run(process, self.root.parent / "record.json")

    def command(self, *command, **options):
        (self.root.parent / "record.json").unlink(missing_ok=True)
        return self.finish(self.start(*command, **options))

    def run(self, *arguments, **options):
        record = f"--claims-json={self.root.parent / 'record.json'}"
        return self.command("pytest", record, *arguments, **options)

    def calls(self):
        """What was given to `tally()` since the last look."""
        log = self.root / "calls.txt"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    def wait_for(self, pattern, name="calls.txt"):
        for _ in range(PATIENCE * 50):
            with suppress(FileNotFoundError):
                if found := re.search(pattern, (self.root / name).read_text()):
                    return found
            time.sleep(0.02)
        pytest.fail(f"{name} never matched {pattern}")

    def leftovers(self):
        """The processes that still run in this project, after some time to end."""
        for _ in range(500):
            processes = psutil.process_iter(["environ", "status"])
            left = [
                each
                for each in processes
                if (each.info["environ"] or {}).get("PROJECT") == self.env["PROJECT"]
                and each.info["status"] != psutil.STATUS_ZOMBIE
            ]
            if not left:
                break
            time.sleep(0.02)
        return left

    def close(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if not process.stdout.closed:
                process.communicate()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture(params=["-n0", "-n2"])
def workers(request):
    return request.param
