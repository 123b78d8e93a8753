"""From system calls to the facts of a trace, each credited to the call whose process made it."""

import ctypes
import fcntl
import os
import pickle
import signal
import socket
import struct
import threading
from contextlib import suppress

from pytest_claims.cache.accesses import Access, Action, Fact, Recorder, actions_of_open
from pytest_claims.cache.muting import COMMAND_PREFIX, MUTE, UNMUTE, WAKEUP
from pytest_claims.compute import kernel
from pytest_claims.compute.native_handlers import trace_signals
from pytest_claims.compute.sockets import make_socket_event
from pytest_claims.compute.wakeup import watch_wakeups

WRITES, FULL_TRACE = "kernel.writes", "kernel.trace"
NATIVE_HANDLER = "installed a native signal handler"
_NO_FOLLOW = 0x100
# What each call does to its paths: the action, and which arguments hold the folder and the path.
_PATHS: dict[str, list[tuple[Action, int | None, int]]] = {
    **{name: [("probe", None, 0)] for name in ("stat", "access", "chdir")},
    **{name: [("probe", 0, 1)] for name in ("faccessat", "faccessat2")},
    **{name: [("probe link", None, 0)] for name in ("lstat", "readlink")},
    **{name: [("write", None, 0)] for name in ("creat", "mkdir", "rmdir", "unlink", "mknod")},
    **{name: [("write", 0, 1)] for name in ("mkdirat", "unlinkat", "mknodat")},
    **{n: [("read", 0, 1), ("write", 0, 1), ("write", 2, 3)] for n in ("renameat", "renameat2")},
    "rename": [("read", None, 0), ("write", None, 0), ("write", None, 1)],
    "truncate": [("write", None, 0)],
    "readlinkat": [("probe link", 0, 1)],
    "execve": [("run", None, 0)],
    "execveat": [("run", 0, 1)],
    "link": [("read", None, 0), ("write", None, 1)],
    "linkat": [("read", 0, 1), ("write", 2, 3)],
    "symlink": [("link", None, 1)],
    "symlinkat": [("link", 1, 2)],
}


class Observed:
    """A process group, and those that were started from it."""

    def __init__(self, pid: int = 0, directory: str = "", *, is_resumable: bool = False) -> None:
        """`pid` leads the group. A call's writes are logged in its `directory` at once.

        Other calls read them there. If it `is_resumable`, so are all its other facts.
        """
        self.pid, self.directory = pid, directory
        self.facts: list[Fact] = []
        self.recorder = Recorder(self._report)
        self.muted: set[int] = set()
        self._events: set[str] = set()
        self.grace_seconds = 0.0
        """How long it may run on after the supervisor's client has died."""
        self.signum: int | None = None
        """The last signal that was forwarded to it."""
        self._full_trace = open(f"{directory}/{FULL_TRACE}", "ab", 0) if is_resumable else None  # noqa: SIM115
        if self._full_trace:
            with suppress(OSError):  # tells the next attempt that this one still runs
                fcntl.flock(self._full_trace, fcntl.LOCK_EX)

    def close(self) -> None:
        if self._full_trace:
            self._full_trace.close()

    def _report(self, access: Access) -> None:
        if self.directory and access.action == "write":
            with suppress(OSError), open(f"{self.directory}/{WRITES}", "ab") as file:
                file.write(pickle.dumps(access))
        self.add_fact(access)

    def add_fact(self, fact: Fact) -> None:
        self.facts.append(fact)
        if self._full_trace:
            try:
                self._full_trace.write(pickle.dumps(fact))
            except OSError:  # nothing may resume from an incomplete trace
                with suppress(OSError):
                    os.unlink(f"{self.directory}/{FULL_TRACE}")

    def event(self, name: str) -> None:
        if name not in self._events:
            self._events.add(name)
            self.add_fact((name,))

    def note_native_handler(self) -> None:
        """Start tracing a call's signals. For a template, only record the event."""
        if self.directory and NATIVE_HANDLER not in self._events:
            trace_signals(self.pid, self.directory)
        self.event(NATIVE_HANDLER)

    def take(self, *, afresh: bool) -> list[Fact]:
        """The facts since the last time. Only `afresh` are those that recur then noted again."""
        facts = self.facts[:]
        del self.facts[: len(facts)]
        if afresh:
            self.recorder = Recorder(self._report)
            self._events.clear()
        return facts


def listen(listener: int, first: Observed, groups: dict[int, Observed]) -> threading.Thread:
    """Credit each system call to its process group among `groups`, or else to `first`."""

    def answer() -> None:
        memory, python_handlers = kernel.Memory(), set[int]()
        for call in kernel.system_calls(listener):
            observed = first
            try:
                observed = groups.get(os.getpgid(call.thread), first)
                if call.name == "rt_sigaction":
                    _note_handler(call, memory, observed, python_handlers)
                else:
                    _note(call, memory, observed, groups)
            except PermissionError:
                observed.event("unobserved")
            except OSError, ValueError:  # the caller has died, or gave a bad argument
                pass
        os.close(listener)

    (thread := threading.Thread(target=answer)).start()
    return thread


def _note_handler(
    call: kernel.SystemCall, memory: kernel.Memory, observed: Observed, python_handlers: set[int]
) -> None:
    """`python_handlers` collects the interpreter's own handler, which is installed while muted."""
    thread, _, (_, action, *_) = call
    if action and os.path.exists(f"/proc/{observed.pid}/task/{thread}"):
        [handler] = struct.unpack("Q", memory.read(thread, action, 8))
        if thread in observed.muted:
            python_handlers.add(handler)
        elif handler not in (signal.SIG_DFL, signal.SIG_IGN, *python_handlers):
            observed.note_native_handler()


def _note(
    call: kernel.SystemCall, memory: kernel.Memory, observed: Observed, groups: dict[int, Observed]
) -> None:
    thread, name, arguments = call
    if name in ("readlink", "readlinkat"):
        command = memory.text(thread, arguments[name != "readlink"])
        if command in (MUTE, UNMUTE):
            (observed.muted.add if command == MUTE else observed.muted.discard)(thread)
        elif command.startswith(WAKEUP):
            watch_wakeups(thread, int(command.removeprefix(WAKEUP)))
        if command.startswith(COMMAND_PREFIX):
            return
    if thread in observed.muted and name != "bind":  # our own fork server's socket is the call's
        return
    paths: list[tuple[Action, int | None, int]] = []
    match name:
        case "openat":
            paths = [(action, 0, 1) for action in actions_of_open(arguments[2])]
        case "open":
            paths = [(action, None, 0) for action in actions_of_open(arguments[1])]
        case "openat2":
            [flags] = struct.unpack("Q", memory.read(thread, arguments[2], 8))
            paths = [(action, 0, 1) for action in actions_of_open(flags)]
        case "newfstatat" | "statx":
            follows = not arguments[3 if name == "newfstatat" else 2] & _NO_FOLLOW
            paths = [("probe" if follows else "probe link", 0, 1)]
        case "getdents" | "getdents64":
            observed.recorder.note("list", kernel.folder_of(thread, arguments[0]))
        case "getcwd":
            observed.event("asked cwd")
        case "connect" | "bind":
            family, address = memory.read_socket_address(thread, arguments[1], arguments[2])
            if name == "connect" and family in (socket.AF_INET, socket.AF_INET6):
                if not _is_scheduler_command(thread):
                    observed.event("connected")
            elif address and (event := make_socket_event(address, is_bind=name == "bind")):
                observed.event(event)
        case "kill" | "pidfd_send_signal":
            if signum := arguments[1] & 0xFF:
                target = ctypes.c_int(arguments[0]).value
                is_broadcast = name == "kill" and target in (0, -os.getpgid(thread))
                observed.add_fact(("sent signal", signum, is_broadcast))
        case "listen":
            if _is_internet_socket(thread, arguments[0]):
                observed.event("listened")
        case "setsid":
            groups[thread] = observed
        case "setpgid":
            groups[arguments[1] & 0xFFFFFFFF or arguments[0] & 0xFFFFFFFF or thread] = observed
        case None:
            observed.event("unobserved")
        case _:
            paths = _PATHS[name]
    for action, folder, place in paths:
        path = memory.text(thread, arguments[place])
        if is_relative := not path.startswith("/"):
            base = kernel.folder_of(thread, None if folder is None else arguments[folder])
            path = f"{base}/{path}"
        if path.startswith("/"):
            observed.recorder.note(action, path, is_relative=is_relative, thread=thread)


def _is_scheduler_command(thread: int) -> bool:
    """Lightning requeues its job with `scontrol`, which bears on no result."""
    with open(f"/proc/{thread}/comm", "rb") as program:
        return program.read().strip() in (b"scontrol", b"scancel")


def _is_internet_socket(thread: int, descriptor: int) -> bool:
    with suppress(OSError):
        return b"TCP" in os.getxattr(f"/proc/{thread}/fd/{descriptor}", "system.sockprotoname")
    return False
