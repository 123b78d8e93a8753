"""Real kills, real damage and a real Ctrl-C."""

import os
import pty
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from benchmarks.stress import stress
from pytest_claims.lock import lockfile

STALLS_ONCE = """
    @seeded
    def train(seed):
        stalls = seed == 2 and not os.system("mkdir stalled 2> /dev/null")
        tally("train", seed, os.getpid())
        time.sleep(1000 * stalls)
        return seed + 1

    @claim("a-quick")
    def test_quick(): ...

    @pytest.mark.parametrize("n", [1, 2])
    @claim("c", median=above(0))
    def test_c(seed, n):
        return train(seed)
"""
RIGHT = [1, 2, 3, 4, 5, 6]


def test_killing_the_worker_that_others_wait_for(project):
    project.claims(STALLS_ONCE)
    process = project.start("pytest", "-n2", "--claims-json=../record.json")
    call = psutil.Process(int(project.wait_for(r"train 2 (\d+)")[1]))
    project.wait_for("train 3")
    call.parents()[2].kill()  # above its template and their supervisor
    assert RIGHT in project.finish(process).values.values()
    assert project.leftovers() == []
    again = project.run("-n2")
    assert (again.status, again.values["c[1]"], again.values["c[2]"]) == (0, RIGHT, RIGHT)


@pytest.mark.parametrize(
    ("crash", "said"),
    [
        ("__import__('ctypes').string_at(0)", "was killed by SIGSEGV"),
        ("os.kill(os.getpid(), 9)", "was killed by SIGKILL, as happens when memory runs out"),
        ("os._exit(3)", "ended its process with status 3"),
    ],
)
def test_a_crash_in_training_is_that_claims_error_and_the_others_are_locked(project, crash, said):
    project.claims(f"""
        @seeded
        def train(seed, crashes):
            return {crash} if crashes else 1

        @pytest.mark.parametrize("crashes", [True, False])
        @claim("c")
        def test_c(crashes):
            assert train(0, crashes)
    """)
    run = project.run("--claims-update")
    assert run.verdicts == {"c[True]": "error", "c[False]": "supported"}
    assert f"train(seed=0, crashes=True) {said}" in run.out
    assert lockfile.read(project.lock)["c[False]"].verdict == "supported"


def test_what_a_call_leaves_running_ends_with_it(project):
    project.claims("""
        import multiprocessing, subprocess

        @seeded
        def train(seed):
            subprocess.Popen("trap '' TERM; sleep 1000", shell=True, start_new_session=True)
            multiprocessing.get_context("fork").Process(target=time.sleep, args=[1000]).start()
            return seed

        def test_it():
            assert train(1) == 1
    """)
    assert (project.run().status, project.leftovers()) == (0, [])


def test_killing_pytest_outright_leaves_no_process(project):
    project.claims(STALLS_ONCE)
    process = project.start("pytest", "--claims-update")
    project.wait_for("train 2")
    os.killpg(process.pid, signal.SIGKILL)
    assert project.leftovers() == []


def test_a_worker_that_dies_in_a_claim_makes_it_an_error_and_the_rest_run(project):
    project.claims("""
        @claim("dies", median=above(0))
        def test_dies(seed):
            time.sleep(0.1)
            return os.kill(os.getpid(), 9) if seed == 3 else 1

        @pytest.mark.parametrize("n", range(4))
        @claim("lives")
        def test_lives(n): ...
    """)
    run = project.run("-n2")
    assert run.status == 1
    assert sorted(run.verdicts.values()) == ["error"] + ["supported"] * 4


def test_ctrl_c_keeps_finished_work_and_leaves_no_process(project, workers):
    project.claims(STALLS_ONCE)
    process = project.start("pytest", workers, "--claims-update")
    project.wait_for("train 2")
    project.wait_for("train 3" if workers == "-n2" else "train 2")
    os.killpg(process.pid, signal.SIGINT)
    assert project.finish(process).status == pytest.ExitCode.INTERRUPTED
    assert project.leftovers() == []
    assert list(lockfile.read(project.lock)) == ["a-quick"]
    project.calls()
    assert project.run().status == 0
    assert not {"0", "1"} & {call.split()[1] for call in project.calls()}


def test_a_writer_that_dies_halfway_leaves_no_entry(project):
    project.claims("""
        class Fatal:
            def __reduce__(self):
                if not os.system("mkdir died"):
                    os.kill(os.getpid(), 9)
                return int, (7,)

        @seeded
        def train(seed):
            tally(seed)
            return [bytes(1_000_000), Fatal()]

        def test_it():
            assert train(0)[1] == 7
    """)
    assert [project.run().status for _ in range(2)] == [1, 0]
    assert project.calls() == ["0", "0"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-1],
        lambda content: content.replace(b"weights 0", b"weights 1"),
        lambda content: content[:-40] + b"\xff" + content[-39:],
    ],
)
def test_a_damaged_entry_is_recomputed(project, damage):
    project.claims("""
        @seeded
        def train(seed):
            tally(seed)
            return f"weights {seed}"

        def test_it():
            assert train(0) == "weights 0"
    """)
    project.run()
    (entry,) = (project.root / ".claims_cache").glob("store/results/*/*/*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [project.run().status for _ in range(2)] == [0, 0]
    assert project.calls() == ["0", "0"]


def test_a_disk_that_takes_no_more_gives_a_clear_error(project):
    project.claims("""
        @seeded
        def train(seed):
            return bytes(5_000_000)

        @claim("c")
        def test_c():
            assert len(train(0)) == 5_000_000
    """)
    run = project.command("sh", "-c", "ulimit -f 1000; exec pytest")
    assert (run.status, "cannot write to the cache" in run.out) == (1, True)
    assert not list((project.root / ".claims_cache").glob("store/results/*/*/*/*"))
    assert project.run().status == 0


def test_a_few_signals_at_random_moments(tmp_path):
    outcome = stress(tmp_path, signal_count=3)
    assert (outcome.signals, outcome.hangs, outcome.wrong_values) == (3, 0, 0)
    assert outcome.leftovers == 0
    assert outcome.finished


def test_long_training_shows_plain_lines_in_a_log(project, workers):
    project.claims(STALLS_ONCE)
    process = project.start("sh", "-c", f"exec pytest {workers} > log")
    project.wait_for(r"\nclaims: \d+ s, \d+ computed, now .*train\(seed=2\)", "log")
    project.wait_for(
        r"train\(seed=2\) \[\d+ s of about .*, output in .claims_cache/store/running/", "log"
    )
    assert "\x1b" not in (project.root / "log").read_text()
    assert process.poll() is None


def test_long_training_shows_a_status_line_on_a_terminal(project, workers):
    project.claims(STALLS_ONCE)
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    options = {"cwd": project.root, "env": project.env, "start_new_session": True}
    with subprocess.Popen(["pytest", workers], stdout=terminal, **options) as process:
        shown = b""
        for _ in range(3000):
            with suppress(BlockingIOError):
                shown += os.read(screen, 1 << 16)
            if b"train(seed=2)" in shown:
                break
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    os.close(screen)
    os.close(terminal)
    assert b"train(seed=2)" in shown.partition(b"\x1b7")[2]  # drawn with the cursor saved
