"""In the caller: passes SIGTERM and a scheduler's warning signal on to its running calls."""

import atexit
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from pytest_claims.compute.signals import format_signal, get_interrupt_signals

_get_native_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(
    ("PyOS_getsig", ctypes.pythonapi)
)


class Terminated(KeyboardInterrupt):
    """Unwinds the caller as Ctrl-C does, in place of a signal's default action."""


class SignalForwarder:
    """While installed, it gives each signal to `forward`, and then to the handler it replaced.

    Where there was none, `terminate` takes the first signal. Ignored signals, and those with a
    native handler, are left alone.
    """

    def __init__(
        self, forward: Callable[[int], None], terminate: Callable[[int], None] | None = None
    ) -> None:
        self._forward, self._terminate = forward, terminate or raise_terminated
        self._previous: dict[int, Any] = {}
        self._pid, self._is_terminating = os.getpid(), False

    def install(self) -> None:
        if self._previous or threading.current_thread() is not threading.main_thread():
            return
        self._is_terminating = False
        for signum in get_interrupt_signals() - {signal.SIGINT}:
            if not _get_native_handler(signum) or callable(signal.getsignal(signum)):
                self._previous[signum] = signal.signal(signum, self._handle)

    def uninstall(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for signum, handler in self._previous.items():
                if signal.getsignal(signum) == self._handle:
                    signal.signal(signum, handler)
            self._previous = {}

    def _handle(self, signum: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        previous, is_fork = self._previous.get(signum), os.getpid() != self._pid
        if not is_fork:
            self._forward(signum)
        if callable(previous):
            previous(signum, frame)
        elif is_fork:
            exit_by_signal(signum)
        elif not self._is_terminating:
            self._is_terminating = True
            self._terminate(signum)


def raise_terminated(signum: int) -> None:
    """Raise `Terminated`. Once it has cleaned up, the process ends by `signum`."""
    __tracebackhide__ = True
    atexit.register(exit_by_signal, signum)
    raise Terminated(f"received {format_signal(signum)}")


def exit_by_signal(signum: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    signal.signal(signum, signal.SIG_DFL)
    signal.raise_signal(signum)
