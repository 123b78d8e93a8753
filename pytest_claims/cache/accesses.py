"""What a process does to files, as both observers report it."""

import os
import stat
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pytest_claims.cache.digests import Status, content_digest, listing, status_of
from pytest_claims.cache.places import is_environment_program, is_git_ref, owner_of, source_of

Action = Literal[
    "probe",
    "probe link",
    "read",
    "run",
    "list",
    "write",
    "append",
    "link",
    "update",  # opened for reading and writing; recorded as a read and a write
    "replace",  # truncated directly after an update, as HDF5 does: the content was not used
    "rewrite",  # written repeatedly, as a checkpoint is
    "download",
    "extract",
]

_REWRITE_COUNT = 3
_MAX_CAPTURED_FILES, _MAX_CAPTURED_BYTES = 64, 1 << 18
_ACTION_BY_PROGRAM: dict[str, Action] = {
    **dict.fromkeys(("curl", "wget", "aria2c"), "download"),
    **dict.fromkeys(("tar", "unzip", "gzip", "gunzip", "bzip2", "xz", "zstd"), "extract"),
}


class Access(NamedTuple):
    """The first time that an action was taken on a path."""

    time: int
    action: Action
    path: str
    status: Status | None = None
    """Just before the action."""
    content: str | bytes | list[str] | None = None
    """A directory's names, a link's target, a script's source, or another file's digest."""
    is_relative: bool = False


Fact = Access | tuple[Any, ...]
"""What an observer reports: an access, or a kind of event with its particulars."""


def actions_of_open(flags: int) -> tuple[Action, ...]:
    if flags & (os.O_DIRECTORY | getattr(os, "O_PATH", 0)):
        return ("probe",)
    mode = flags & os.O_ACCMODE
    if mode == os.O_RDONLY:
        return ("read", "write") if flags & os.O_CREAT else ("read",)
    is_readable = mode == os.O_RDWR and not flags & (os.O_TRUNC | os.O_EXCL)
    if flags & os.O_APPEND:
        return ("append", "read") if is_readable else ("append",)
    return ("update",) if is_readable else ("write",)


class Recorder:
    """Notes the state in which each path was found, while the process waits."""

    def __init__(self, report: Callable[[Access], None]) -> None:
        self._report = report
        self._seen: set[tuple[Action, str]] = set()
        self._new_links: tuple[str, ...] = ()
        self._write_counts: Counter[str] = Counter()
        self._last_updated_path = ""
        self._captured: dict[str, Status] = {}
        """The small files whose content was recorded as they were opened."""

    def note(
        self, action: Action, path: str, *, is_relative: bool = False, thread: int | None = None
    ) -> None:
        """Record that `thread`, if it is known, is about to perform `action` on `path`."""
        updated_path, self._last_updated_path = self._last_updated_path, ""
        if action == "update":
            self._last_updated_path = "" if ("read", path) in self._seen else path
            self._record("read", path, is_relative)
            self._record("write", path, is_relative)
            return
        self._record(action, path, is_relative)
        if action == "write":
            self._write_counts[path] += 1
            if path == updated_path:
                self._record("replace", path, is_relative)
            if self._write_counts[path] == _REWRITE_COUNT:
                self._record("rewrite", path, is_relative)
            if thread and (origin := _ACTION_BY_PROGRAM.get(_get_program_name(thread))):
                self._record(origin, path, is_relative)

    def _record(self, action: Action, path: str, is_relative: bool) -> None:
        if (action, path) in self._seen and not (action == "read" and self._has_changed(path)):
            return
        self._seen.add((action, path))
        if ".." in path or (self._new_links and (path + "/").startswith(self._new_links)):
            path = _resolved(path, action)
        path = os.path.normpath(path)
        if action == "read":
            path = source_of(path)
        self._seen.add((action, path))
        now, owner = time.monotonic_ns(), owner_of(path)
        if owner == "user":
            self._report(Access(now, action, path, *self._state(action, path), is_relative))
        elif (
            action == "run"
            or (owner == "library" and action in ("read", "write", "append"))
            or (action == "read" and (is_git_ref(path) or is_environment_program(path)))
        ):
            self._report(Access(now, action, path, status_of(path)))
        if action == "link":
            self._new_links += (path + "/",)

    def _has_changed(self, path: str) -> bool:
        return path in self._captured and self._captured[path] != status_of(path)

    def _state(
        self, action: Action, path: str
    ) -> tuple[Status | None, str | bytes | list[str] | None]:
        status = status_of(path)
        if action == "list":
            return status, listing(path)
        if action == "probe link" and os.path.islink(path):
            return status, os.readlink(path)
        if not (status and stat.S_ISREG(status.mode)):
            return status, None
        if action == "read":
            return status, self._capture_content(path, status)
        looked = ("read", path) in self._seen or (
            action == "write" and ("probe", path) in self._seen
        )
        return status, content_digest(path) if action in ("write", "append") and looked else None

    def _capture_content(self, path: str, status: Status) -> str | bytes | None:
        """With it, a file that is touched or a script that is edited later loses no result."""
        is_full = path not in self._captured and len(self._captured) >= _MAX_CAPTURED_FILES
        if is_full or status.size > _MAX_CAPTURED_BYTES:
            return None
        self._captured[path] = status
        if not path.endswith(".py"):
            return content_digest(path)
        with suppress(OSError), open(path, "rb") as file:
            return file.read()
        return None


def _get_program_name(thread: int) -> str:
    with suppress(OSError), open(f"/proc/{thread}/comm", "rb", buffering=0) as file:
        return os.fsdecode(file.read().strip())
    return ""


def _resolved(path: str, action: Action) -> str:
    """Without `..`, and without the links that the process made itself."""
    folder, name = os.path.split(path)
    if action in ("read", "run", "list") or name == "..":
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(folder), name)
