"""Locks between processes, which the system frees when their holder dies."""

from collections.abc import Callable
from pathlib import Path
lazy import fcntl


def try_lock(path: Path, *, wait: bool = False) -> Callable[[], None] | None:
    """The function that releases the lock, or None if another has it.

    Where the file system has no locks, everyone gets one. All writes are atomic, so that only
    risks doing some work twice.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        file.close()
        return None
    except OSError:
        return file.close

    def release() -> None:
        fcntl.flock(file, fcntl.LOCK_UN)  # a fork may hold the file open
        file.close()

    return release
