"""`@seeded(resume=True)` continues from a checkpoint only while its dependencies hold."""

import os
import re
import signal

import psutil
import pytest

from pytest_claims.cache.project import Project
from pytest_claims.cache.store import Store

# Each attempt trains one epoch and then waits for a signal, unless ../finish exists.
MODEL = """
    import json, signal, sys

    RATE = 1

    @seeded
    def prepare(seed):
        return int(Path("offset.txt").read_text())

    @seeded(resume=True, ignore=["../finish"])
    def train(seed):
        path = output_dir() / "last.json"
        if path.exists():
            state = json.loads(path.read_text())
        else:  # only the first attempt uses these
            weight = prepare(seed) + int(Path("start.txt").read_text()) + int(os.getenv("BIAS", 0))
            state = {"epoch": 0, "weight": weight}

        def save_and_exit(signum, frame):
            time.sleep(0.7)  # longer than leftover processes are given
            path.write_text(json.dumps(state))
            tally("saved", signal.Signals(signum).name)
            sys.exit(0)

        for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(signum, save_and_exit)
        while state["epoch"] < 10:
            path.write_text(json.dumps(state))
            state = {"epoch": state["epoch"] + 1, "weight": state["weight"] + RATE}
            tally("epoch", state["epoch"], os.getpid())
            if state["epoch"] % 3 == 0 and not Path("../finish").exists():
                time.sleep(1000)
        return state["weight"]

    @measure("weight", seeds=1)
    def test_weight(seed):
        return train(seed)
"""


@pytest.fixture
def study(project):
    project.claims(MODEL)
    project.write("start.txt", "100")
    project.write("offset.txt", "1000")
    return project


def start_until_epoch(study, epoch, *command):
    """Return the started process and its call, once that waits in `epoch`."""
    process = study.start(*command or ["pytest"])
    return process, psutil.Process(int(study.wait_for(rf"epoch {epoch} (\d+)\n")[1]))


def kill_whole_job(study):
    """As when a node is lost: no process gets to react."""
    process, _ = start_until_epoch(study, 3)
    processes = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    for signum in (signal.SIGSTOP, signal.SIGKILL):
        for each in processes:
            each.send_signal(signum)
    assert (study.finish(process).status, study.leftovers()) == (-signal.SIGKILL, [])
    study.calls()


def finish_training(study, **options):
    """Return the weight, and the first epoch that was trained for it, if any."""
    study.write("../finish", "")
    study.calls()
    run = study.run(**options)
    return run.values["weight"], [int(call.split()[1]) for call in study.calls()[:1]]


def get_plan(study, **options):
    return re.search(r"  train\(seed=0\): (.*)", study.run("--claims-plan", **options).out)[1]


@pytest.mark.parametrize(
    ("command", "signum"),
    [
        (["pytest"], signal.SIGTERM),
        (["pytest"], signal.SIGINT),
        (["pytest", "-n2"], signal.SIGUSR1),
        (["pytest", "--claims-fill"], signal.SIGUSR1),
        (["python", "-c", "import test_it; test_it.train(0)"], signal.SIGTERM),
    ],
)
def test_a_signal_is_forwarded_and_the_call_resumes_from_its_checkpoint(study, command, signum):
    process, _ = start_until_epoch(study, 3, *command)
    os.kill(process.pid, signum)
    run = study.finish(process)
    assert run.status == (pytest.ExitCode.INTERRUPTED if signum == signal.SIGINT else -signum)
    assert "the output_dir() of train(seed=0) is kept in" in run.out
    assert (study.calls()[3:], study.leftovers()) == ([f"saved {signum.name}"], [])
    assert finish_training(study) == ([1110], [4])


def test_a_killed_job_resumes_only_while_all_that_it_used_is_unchanged(study):
    kill_whole_job(study)
    assert get_plan(study) == "will resume after 1 attempt"
    assert get_plan(study, env={"BIAS": "5"}) == "starts over, since $BIAS changed"
    study.write("offset.txt", "2000")
    assert get_plan(study) == "starts over, since offset.txt changed"
    study.write("offset.txt", "1000")
    study.edit("test_it.py", "RATE = 1", "RATE = 2")
    assert finish_training(study) == ([1120], [1])
    study.edit("test_it.py", "RATE = 2", "RATE = 1")
    assert finish_training(study) == ([1110], [3])
    entries = Store(Project(study.root)).all_entries("train")
    assert sorted(entry.header.attempts for entry in entries) == [1, 2]
    study.write("start.txt", "200")
    assert finish_training(study) == ([1210], [1])


def test_a_call_writes_its_checkpoint_after_pytest_is_killed(study):
    process, _ = start_until_epoch(study, 3)
    process.kill()
    study.wait_for("saved SIGTERM")
    assert finish_training(study) == ([1110], [4])


def test_a_call_that_outlasts_the_grace_period_is_killed(study):
    study.edit("test_it.py", "time.sleep(0.7)", "time.sleep(1000)")
    study.env["CLAIMS_GRACE_SECONDS"] = "0.1"
    process, _ = start_until_epoch(study, 3)
    process.terminate()
    assert (study.finish(process).status, study.leftovers()) == (-signal.SIGTERM, [])
    assert finish_training(study) == ([1110], [3])


def test_a_failed_batch_resumes_in_the_same_directory_only_with_resume(project):
    project.claims("""
        @seeded(batch=2, ignore=["../finish"])
        def train(seeds):
            with open(output_dir() / "log", "a") as log:
                log.write("attempt ")
            tally(output_dir().name)
            assert Path("../finish").exists()
            return [(output_dir() / "log").read_text()] * 2

        def test_it():
            assert train(1) == "attempt attempt "
    """)
    assert [project.run().status for _ in range(2)] == [1, 1]
    project.edit("test_it.py", "batch=2", "batch=2, resume=True")
    project.write("../finish", "")
    assert project.run().status == 0
    project.edit("test_it.py", "batch=2, resume=True", "batch=2")
    assert project.run().status == 0
    first, second, third = project.calls()
    assert first != second == third


def test_a_killed_jobs_checkpoint_in_the_project_becomes_outdated(study):
    study.edit("test_it.py", "resume=True, ", "")
    study.edit("test_it.py", 'output_dir() / "last.json"', 'Path("last.json")')
    kill_whole_job(study)
    study.edit("test_it.py", "RATE = 1", "RATE = 2")
    study.write("../finish", "")
    run = study.run()
    assert run.verdicts == {"weight": "error"}
    assert "reads the outdated output last.json" in run.out
