"""Processes that fill one cache together, whether or not its disk has locks."""

import errno
import fcntl
import os
import signal
import socket

import pytest

from pytest_claims.compute import leases
from pytest_claims.compute.leases import Leases

NO_FLOCK = """
    import errno, fcntl
    def flock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")
    fcntl.flock = flock
"""


@pytest.mark.parametrize("has_flock", [True, False], ids=["flock", "no flock"])
def test_tasks_take_different_seeds_repeat_nothing_and_take_over_from_the_dead(lab, has_flock):
    lab.claims("""
        @seeded(ignore=[BOARD])
        def train(seed):
            tally("train", seed)
            hold("train")
            return seed

        @seeded(ignore=[BOARD])
        def score(seed, k):
            return [train(seed) + k, tally("score", seed, k)][0]

        @measure("c", seeds=3)
        def test_c(seed):
            return sum(score(seed, k) for k in range(3))
    """)
    lab.write("../plugins/site-packages/disk.py", "" if has_flock else NO_FLOCK)
    lab.env["PYTHONPATH"] = str(lab.root.parent / "plugins/site-packages")
    tasks = [lab.start("pytest", "-pdisk", "--claims-fill") for _ in range(3)]
    lab.wait_for(r"(.+\n){3}")
    assert lab.calls() == ["train 0", "train 1", "train 2"]
    os.kill(tasks[0].pid, signal.SIGKILL)
    lab.finish(tasks[0])
    lab.release("train")
    assert [lab.finish(task).status for task in tasks[1:]] == [0, 0]
    *scores, again = lab.calls()
    assert scores == [f"score {seed} {k}" for seed in range(3) for k in range(3)]
    assert again.startswith("train")
    assert (lab.run().values, lab.calls()) == ({"c": [3, 6, 9]}, [])


@pytest.fixture
def lock(tmp_path, monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(leases, "BEAT_SECONDS", 0.01)
    return tmp_path / "locks" / "call"


def test_a_lease_is_one_holders_until_it_is_released(lock, until):
    release, other = Leases().try_lock(lock), Leases()

    def knows_it_is_alive():
        other.has_doubts = False
        assert other.try_lock(lock) is None
        return not other.has_doubts

    assert not knows_it_is_alive()
    until(knows_it_is_alive)
    release()
    other.try_lock(lock)()
    assert [path.name for path in lock.parent.iterdir()] == ["call"]


@pytest.mark.parametrize("offset", [-1e6, 1e6], ids=["clock behind", "clock ahead"])
def test_a_silent_holder_elsewhere_is_replaced_after_being_watched(lock, monkeypatch, offset):
    (file := lock.with_suffix(".lease") / "1").parent.mkdir(parents=True)
    file.write_text(f"not-{socket.gethostname()} {2**22 + 1} 7")
    os.utime(file, (file.stat().st_mtime + offset,) * 2)
    watcher = Leases()
    assert (watcher.try_lock(lock), watcher.has_doubts) == (None, True)
    monkeypatch.setattr(leases, "SILENT_SECONDS", 0)
    release = watcher.try_lock(lock)
    assert sorted(path.name for path in file.parent.iterdir()) == ["1", "2"]
    release()
