"""Python's own view of the files that a process touches, for where the kernel gives none."""

import os
import posix
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from pytest_claims.cache.accesses import Action, Fact, Recorder, actions_of_open
from pytest_claims.cache.muting import muted
from pytest_claims.compute.sockets import make_socket_event

# For each audit event, what it does to which of its arguments.
_PATHS: dict[str, list[tuple[Action, int]]] = {
    **{event: [("list", 0)] for event in ("os.listdir", "os.scandir")},
    **{event: [("write", 0)] for event in ("os.mkdir", "os.rmdir", "os.remove", "os.truncate")},
    **{event: [("read", 0)] for event in ("ctypes.dlopen", "cpython.run_file")},
    "import": [("read", 1)],
    "os.rename": [("read", 0), ("write", 0), ("write", 1)],
    "os.link": [("read", 0), ("write", 1)],
    "os.symlink": [("link", 1)],
    "sqlite3.connect": [("read", 0), ("write", 0)],
}
_SPAWNS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
_PROBES: dict[str, Action] = {
    "stat": "probe",
    "access": "probe",
    "lstat": "probe link",
    "readlink": "probe link",
}

_recorders: list[Recorder] = []
_reports: list[Callable[[Fact], None]] = []


def observe(report: Callable[[Fact], None], *, probes: bool) -> None:
    """Probes have no audit event, so to see them is to replace some functions of `os`."""
    if not _reports:
        sys.addaudithook(_audit)
        for name, action in _PROBES.items() if probes else ():
            replace_in_os(name, _noting(getattr(os, name), action))
    _reports[:] = [report]
    afresh()


def afresh() -> None:
    """Note again what was noted before."""
    _recorders[:] = map(Recorder, _reports)


def replace_in_os(name: str, function: Callable[..., Any]) -> None:
    for able in (
        os.supports_fd,
        os.supports_dir_fd,
        os.supports_follow_symlinks,
        os.supports_effective_ids,
    ):
        able.update([function] if getattr(os, name) in able else [])
    setattr(posix, name, partial(function))  # unlike a function, this does not bind in a class
    setattr(os, name, function)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        for action in actions_of_open(arguments[2]):
            _note(action, arguments[0])
    elif event in _PATHS:
        for action, place in _PATHS[event]:
            _note(
                action, "." if arguments[place] is None and action == "list" else arguments[place]
            )
    elif event in _SPAWNS and not muted.depth:
        _reports[0](("spawned",))
    elif event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        _reports[0](("connected" if event == "socket.connect" else "listened",))
    elif event == "socket.bind" or (event == "socket.connect" and not muted.depth):
        _note_unix_socket(arguments[1], is_bind=event == "socket.bind")
    elif event in ("os.kill", "os.killpg") and arguments[1]:
        own_group = os.getpgrp() if event == "os.killpg" else -os.getpgrp()
        _reports[0](("sent signal", int(arguments[1]), arguments[0] in (0, own_group)))


def _note_unix_socket(address: Any, *, is_bind: bool) -> None:
    with muted, suppress(OSError, TypeError):
        name = os.fsdecode(address)
        name = "@" + name.strip("\0") if name.startswith("\0") else os.path.abspath(name)
        if event := make_socket_event(name, is_bind=is_bind):
            _reports[0]((event,))


def _noting(function: Callable[..., Any], action: Action) -> Callable[..., Any]:
    @wraps(function)
    def note(path: Any, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        if keywords.get("dir_fd") is None:
            _note(action, path)
        return function(path, *arguments, **keywords)

    return note


def _note(action: Action, file: object) -> None:
    if isinstance(file, str | bytes | os.PathLike) and not muted.depth:
        with muted, suppress(OSError):  # the working directory may be gone
            path = os.fsdecode(file)
            is_relative = not os.path.isabs(path)
            path = os.path.join(os.getcwd(), path) if is_relative else path
            _recorders[0].note(action, path, is_relative=is_relative)
