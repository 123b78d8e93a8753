"""Observes processes through the kernel, by seccomp user notification (Linux 5.9 or later).

A filter makes each system call that names a path wait until a listener has seen it. The filter
needs no privilege, cannot be removed, and is inherited by all descendants.
"""

import ctypes
import errno
import fcntl
import os
import select
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pytest_claims.compute.signals import COMMON_SIGNALS

# Where each call stands in the tables of x86-64 and of 64-bit Arm.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "stat": (4, None),
    "lstat": (6, None),
    "newfstatat": (262, 79),
    "statx": (332, 291),
    "access": (21, None),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "chdir": (80, 49),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "getcwd": (79, 17),
    "execve": (59, 221),
    "execveat": (322, 281),
    "getdents": (78, None),
    "getdents64": (217, 61),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "rmdir": (84, None),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "connect": (42, 203),
    "bind": (49, 200),
    "listen": (50, 201),
    "kill": (62, 129),
    "pidfd_send_signal": (424, 424),
    "rt_sigaction": (13, 134),
    "setsid": (112, 157),
    "setpgid": (109, 154),
}
_FLAGS_AT = {"newfstatat": 3, "statx": 2}
_IO_URING_SETUP = 425
# For each machine: its column above, its audit code, and the number of `seccomp` itself.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_COLUMN, _ARCHITECTURE, _SECCOMP = _MACHINES.get(os.uname().machine, (0, 0, 0))
_NAMES = {numbers[_COLUMN]: name for name, numbers in _NUMBERS.items()}

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE, _CONTINUE, _WAKE_ON_THIS_CPU = 4, 8, 32, 1, 1
_TGKILL = (234, 131)[_COLUMN]
_NO_NEW_PRIVILEGES, _SET_PTRACER, _SET_SUBREAPER = 38, 0x59616D61, 36
_AT_FDCWD, _AT_EMPTY_PATH, _PAGE = -100, 0x1000, 4096
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")

_libc = ctypes.CDLL(None, use_errno=True)


class SystemCall(NamedTuple):
    thread: int
    name: str | None
    """None for a program of another architecture, whose calls have other numbers."""
    arguments: list[int]


def install_filter(listener_process: int) -> int | None:
    """The descriptor to listen on, or None where that cannot be had.

    From here on this thread must touch no file until somebody listens.
    """
    # Before 5.9 a listener gets no POLLHUP when its last process ends, and would wait for ever.
    if sys.platform != "linux" or not _SECCOMP or _release() < (5, 9) or not _can_read_memory():
        return None
    steps = _program()
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    _prctl(_SET_PTRACER, listener_process)
    _prctl(_NO_NEW_PRIVILEGES, 1)
    # Without SPEC_ALLOW, Linux before 5.16 turns on speculation mitigations that slow training.
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):  # the first since Linux 5.19
        if (listener := _libc.syscall(_SECCOMP, 1, flags | _SPEC_ALLOW, program)) >= 0:
            return int(listener)
    return None


def adopt_orphans() -> None:
    if sys.platform == "linux":
        _prctl(_SET_SUBREAPER, 1)


def get_blocking_call(pid: int) -> str:
    """Return the system call, with its arguments, in which the main thread of `pid` sleeps.

    The result is empty if the thread is running, or is waiting for a listener.
    """
    with open(f"/proc/{pid}/syscall") as call, open(f"/proc/{pid}/wchan") as channel:
        description, function = call.read(), channel.read()
    if not (number := description.partition(" ")[0]).isdecimal():
        return ""
    may_be_waiting = int(number) in _NAMES and (function == "0" or "seccomp" in function)
    return "" if may_be_waiting else description


def signal_main_thread(pid: int, signum: int) -> None:
    _libc.syscall(_TGKILL, pid, pid, signum)


def system_calls(listener: int) -> Iterator[SystemCall]:
    """Each call waits until the next is asked for. Ends when no filtered process is left."""
    with suppress(OSError):  # since Linux 6.6, and several times quicker
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CPU)
    (waiting := select.poll()).register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        try:
            fcntl.ioctl(listener, _RECEIVE, notice := bytearray(_NOTICE.size))
        except OSError:  # the caller has died or been interrupted
            continue
        ticket, thread, _, number, architecture, _, *arguments = _NOTICE.unpack(notice)
        yield SystemCall(
            thread, _NAMES.get(number) if architecture == _ARCHITECTURE else None, arguments
        )
        with suppress(OSError):
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(ticket, 0, 0, _CONTINUE))


class Memory:
    """Reads the arguments of a waiting call. Raises `PermissionError` if that is forbidden."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_PAGE)
        self._here = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _PAGE)
        self._there = (ctypes.c_size_t * 2)()

    def read(self, thread: int, address: int, size: int) -> bytes:
        self._there[0], self._there[1] = address, size
        if _libc.process_vm_readv(thread, self._here, 1, self._there, 1, 0) < 0:
            code = ctypes.get_errno()
            raise OSError(errno.EPERM if code == errno.ENOSYS else code, os.strerror(code))
        return ctypes.string_at(self._buffer, size)

    def text(self, thread: int, address: int) -> str:
        found = b""
        while b"\0" not in found and len(found) < _PAGE:  # the next page may not be mapped
            found += self.read(
                thread, start := address + len(found), min(256, _PAGE - start % _PAGE)
            )
        return os.fsdecode(found.partition(b"\0")[0])

    def read_socket_address(self, thread: int, address: int, size: int) -> tuple[int, str]:
        """Return the family of a `sockaddr`, and for a Unix socket its path or `@` and its name."""
        content = self.read(thread, address, max(2, min(size & 0xFFFFFFFF, 110)))
        family, name = int.from_bytes(content[:2], sys.byteorder), content[2:]
        if family != socket.AF_UNIX or not name:
            return family, ""
        if not name[0]:
            return family, "@" + os.fsdecode(name.strip(b"\0"))
        path = os.fsdecode(name.partition(b"\0")[0])
        return family, os.path.normpath(os.path.join(folder_of(thread, None), path))


def folder_of(thread: int, descriptor: int | None) -> str:
    """What a descriptor stands for, or the working directory."""
    number = _AT_FDCWD if descriptor is None else ctypes.c_int(descriptor).value
    return os.readlink(f"/proc/{thread}/" + ("cwd" if number == _AT_FDCWD else f"fd/{number}"))


def _program() -> list[tuple[int, int, int, int]]:
    def load(offset: int) -> tuple[int, int, int, int]:
        return 0x20, 0, 0, offset

    def unless(value: int, skip: int) -> tuple[int, int, int, int]:
        return 0x15, 0, skip, value

    allow, notify, refuse = ((6, 0, 0, a) for a in (0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS))
    steps = [load(4), (0x15, 1, 0, _ARCHITECTURE), notify, load(0)]
    # A ring would open files unseen. Its users fall back on plain calls, as on an older kernel.
    steps += [unless(_IO_URING_SETUP, 1), refuse]
    for number, name in _NAMES.items():
        if number is not None and name in _FLAGS_AT:  # `fstat` is these, with an empty path
            flags = load(16 + 8 * _FLAGS_AT[name])
            steps += [unless(number, 4), flags, (0x45, 0, 1, _AT_EMPTY_PATH), allow, notify]
        elif number is not None and name == "rt_sigaction":  # only for these signals
            checks = [step for signum in COMMON_SIGNALS for step in (unless(signum, 1), notify)]
            steps += [unless(number, len(checks) + 2), load(16), *checks, allow]
        elif number is not None:
            steps += [unless(number, 1), notify]
    return [*steps, allow]


def _can_read_memory() -> bool:
    """Return whether a listener will be allowed to read this process's system call arguments."""
    with suppress(OSError, ValueError), open("/proc/sys/kernel/yama/ptrace_scope") as scope:
        if int(scope.read()) > (1 if os.geteuid() else 2):
            return False
    probe = ctypes.create_string_buffer(1)
    try:
        Memory().read(os.getpid(), ctypes.addressof(probe), 1)
    except OSError:
        return False
    return True


def _prctl(option: int, value: int) -> None:
    _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _release() -> tuple[int, ...]:
    return tuple(int(part) for part in os.uname().release.replace("-", ".").split(".")[:2])
