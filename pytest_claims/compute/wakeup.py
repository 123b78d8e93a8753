"""Keeps timer and child signals from failing system calls that wait for the seccomp listener.

Their Python handlers get `SA_RESTART`, so the kernel restarts such a system call. It would also
restart a blocking `read` that `signal.alarm` is meant to end. So the supervisor watches the
process's wakeup descriptor, and interrupts the main thread if that blocks with a handler pending.
"""

import os
import select
import signal
import threading
from contextlib import suppress

from pytest_claims.cache import muting
from pytest_claims.compute import kernel
from pytest_claims.compute.signals import has_handler

_ACKNOWLEDGED = 0
_WAKEUP_SIGNAL = 64  # SIGRTMAX
_POLL_SECONDS = 0.01
_set_wakeup_fd = signal.set_wakeup_fd


class Wakeup:
    """The observed process's side. While an event loop owns the descriptor, nothing restarts."""

    def __init__(self) -> None:
        self._signals: set[int] = set()
        self._pipe: tuple[int, ...] = ()
        self._has_event_loop = False

    def add_signal(self, signum: int) -> None:
        """Restart the system calls that `signum` interrupts. Its handler must be installed."""
        if signum == _WAKEUP_SIGNAL:
            return
        self._signals.add(signum)
        if not callable(signal.getsignal(_WAKEUP_SIGNAL)):  # Lightning resets every signal
            signal.signal(_WAKEUP_SIGNAL, lambda *_: None)
        if not self._pipe:
            signal.set_wakeup_fd = self._set_user_descriptor
            os.register_at_fork(after_in_child=self._open_pipe)
            self._open_pipe()
        signal.siginterrupt(signum, self._has_event_loop)

    def remove_signal(self, signum: int) -> None:
        self._signals.discard(signum)

    def acknowledge(self) -> None:
        """Tell the supervisor that the main thread is running the pending handlers."""
        if self._pipe:
            with suppress(OSError):
                os.write(self._pipe[1], bytes([_ACKNOWLEDGED]))

    def _open_pipe(self) -> None:
        inherited, self._pipe = self._pipe, os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        muting.send_command(f"{muting.WAKEUP}{self._pipe[0]}")
        previous = _set_wakeup_fd(self._pipe[1], warn_on_full_buffer=False)
        self._has_event_loop = previous not in (-1, *inherited)
        if self._has_event_loop:
            _set_wakeup_fd(previous)
        for descriptor in inherited:
            with suppress(OSError):
                os.close(descriptor)

    def _set_user_descriptor(self, descriptor: int, /, *, warn_on_full_buffer: bool = True) -> int:
        is_user = descriptor != -1
        previous = _set_wakeup_fd(
            descriptor if is_user else self._pipe[1],
            warn_on_full_buffer=warn_on_full_buffer and is_user,
        )
        self._has_event_loop = is_user
        for signum in self._signals:
            signal.siginterrupt(signum, is_user)
        return -1 if previous == self._pipe[1] else previous


def watch_wakeups(pid: int, descriptor: int) -> None:
    """In the supervisor, start watching the pipe that is `descriptor` in the process `pid`."""
    pipe = os.open(f"/proc/{pid}/fd/{descriptor}", os.O_RDONLY | os.O_NONBLOCK)
    threading.Thread(target=_wake_when_blocked, args=(pid, pipe), daemon=True).start()


def _wake_when_blocked(pid: int, pipe: int) -> None:
    """The pipe holds a byte for each signal that arrives and for each acknowledgement."""
    (poller := select.poll()).register(pipe, select.POLLIN)
    is_pending, blocked_call = False, ""
    with suppress(OSError):
        while True:
            if poller.poll(1000 * _POLL_SECONDS if is_pending else None):
                if not (received := os.read(pipe, 1 << 16)):
                    break
                was_pending = is_pending and _ACKNOWLEDGED not in received
                is_pending = received[-1] not in (_ACKNOWLEDGED, _WAKEUP_SIGNAL)
                if not was_pending:
                    blocked_call = ""
                    continue
                select.select([], [], [], _POLL_SECONDS)
            # The same system call twice in a row is blocking, even one that the filter holds first.
            previous_call, blocked_call = blocked_call, kernel.get_blocking_call(pid)
            if is_pending and blocked_call and blocked_call == previous_call:
                if has_handler(pid, _WAKEUP_SIGNAL):
                    kernel.signal_main_thread(pid, _WAKEUP_SIGNAL)
                is_pending = False
    os.close(pipe)
