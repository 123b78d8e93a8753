"""Locks between machines, for a shared disk whose `flock` is absent or holds only within a node.

A lease is a folder. Its holder makes a numbered file in it, and keeps changing that. Whoever has
watched the last file stay the same for long enough makes the next. No two clocks are compared.
"""

import os
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

lazy import psutil

from pytest_claims.cache.locks import try_lock
from pytest_claims.compute.jobs import Release

BEAT_SECONDS = 1.0
SILENT_SECONDS = 30.0


class _Sighting(NamedTuple):
    state: tuple[int, str]
    since: float
    has_changed: bool


class Leases:
    """One process's view of them. A wrong guess that a holder is dead only repeats its work."""

    def __init__(self) -> None:
        self._seen: dict[Path, _Sighting] = {}
        self.has_doubts = False
        """Set on yielding to a holder that has given no sign of life so far."""

    def try_lock(self, path: Path) -> Release | None:
        """The function that releases the lock, or None if another has it."""
        with ExitStack() as held:
            if not (unlock := try_lock(path)):
                return None
            held.callback(unlock)
            if not (file := self._take(path.with_name(path.name + ".lease"))):
                return None
            held.callback(shutil.rmtree, file.parent, ignore_errors=True)
            thread = threading.Thread(
                target=_beat, args=(file, over := threading.Event()), daemon=True
            )
            thread.start()
            held.callback(thread.join)
            held.callback(over.set)
            return held.pop_all().close

    def _take(self, lease: Path) -> Path | None:
        try:
            lease.mkdir(exist_ok=True)
            last = max(_numbers(lease), default=0)
            if last and not self._is_abandoned(lease, (last, (lease / str(last)).read_text())):
                return None
            with (file := lease / str(last + 1)).open("x") as new:
                new.write(_signature(0))
        except FileExistsError, FileNotFoundError:  # another has just taken it, or let it go
            self.has_doubts = True
            return None
        self._seen.pop(lease, None)
        return file

    def _is_abandoned(self, lease: Path, state: tuple[int, str]) -> bool:
        if _has_ended(state[1]):
            return True
        if not (seen := self._seen.get(lease)) or seen.state != state:
            self._seen[lease] = seen = _Sighting(state, time.monotonic(), seen is not None)
        if time.monotonic() - seen.since > SILENT_SECONDS:
            return True
        self.has_doubts |= not seen.has_changed
        return False


def _numbers(lease: Path) -> Iterator[int]:
    return (int(name) for name in os.listdir(lease) if name.isdecimal())


def _signature(beat: int) -> str:
    return f"{socket.gethostname()} {os.getpid()} {beat}"


def _has_ended(signature: str) -> bool:
    """Whether it is that of a process on this machine that is gone."""
    host, pid, *_ = *signature.split(), "", ""
    if host == socket.gethostname() and pid.isdecimal():
        return not psutil.pid_exists(int(pid))
    return False


def _beat(file: Path, over: threading.Event) -> None:
    for beat in count(1):
        if over.wait(BEAT_SECONDS):
            return
        with suppress(OSError), file.open("r+") as lease:  # closing it tells the file server
            lease.write(_signature(beat))
