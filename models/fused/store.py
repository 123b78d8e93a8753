"""Compiled kernels and routines on disk, shared by all processes. Any file may be deleted."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

FOLDER = Path(__file__).with_name("__pycache__") / "programs"
MOST_FILES = 10_000
_POLL_SECONDS = 0.005


def read(name: str) -> Any:
    """What was written under the name, or None if it is missing or damaged."""
    with suppress(OSError):
        data = (FOLDER / name).read_bytes()
        if hashlib.sha256(data[32:]).digest() == data[:32]:
            return pickle.loads(data[32:])
    return None


def write(name: str, value: object) -> None:
    """Keep a value, if the folder can be written to. No reader sees half of it."""
    data = pickle.dumps(value)
    with suppress(OSError):
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=FOLDER, delete=False) as file:
            file.write(hashlib.sha256(data).digest() + data)
        os.replace(file.name, FOLDER / name)


def read_or_make[T](names: Iterable[str], make: Callable[[str], T]) -> dict[str, T]:
    """While another process makes one of them, go on to the next, and so share the work."""
    found = {name: read(name) for name in names}
    if None in found.values():
        _prune()
    while missing := [name for name, value in found.items() if value is None]:
        for name in missing:
            with suppress(Timeout), _locked(name):
                found[name] = read(name)
                if found[name] is None:
                    found[name] = make(name)
                    write(name, found[name])
    return found


def _locked(name: str) -> Any:
    try:
        lock = FileLock(FOLDER / f"{name}.lock")
        return lock.acquire(timeout=_POLL_SECONDS, poll_interval=_POLL_SECONDS)
    except Timeout:
        raise
    except OSError:  # a read-only folder, where there is no work to share
        return nullcontext()


def _prune() -> None:
    """Past the limit, delete the older half."""
    with suppress(OSError):
        files = list(os.scandir(FOLDER))
        if len(files) > MOST_FILES:
            for file in sorted(files, key=lambda each: each.stat().st_mtime)[: -MOST_FILES // 2]:
                os.unlink(file)
