"""In a call's processes: logs each interrupt signal before its Python handler runs."""

import _signal  # type: ignore[import-not-found]
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from types import FrameType
from typing import Any

from pytest_claims.cache import muting
from pytest_claims.cache.muting import muted
from pytest_claims.compute.signals import get_interrupt_signals
from pytest_claims.compute.wakeup import Wakeup

_LOG_NAME = "signals"
_set_handler, _get_handler = _signal.signal, _signal.getsignal


def log_signal(directory: str, signum: int, pid: int) -> None:
    """Record in a call's `directory` that its process `pid` received `signum`."""
    with muted, suppress(OSError), open(f"{directory}/{_LOG_NAME}", "ab", buffering=0) as log:
        log.write(b"%d %d\n" % (signum, pid))


def read_signal_log(directory: str) -> list[tuple[int, int]]:
    """Return each signal number and process id that was logged in a call's `directory`."""
    with suppress(OSError), open(f"{directory}/{_LOG_NAME}", "rb") as log:
        numbers = [*map(int, log.read().split())]
        return [*zip(numbers[::2], numbers[1::2], strict=False)]
    return []


class _SignalObserver:
    """Wraps every Python handler, asyncio's included. `signal.getsignal` returns the original."""

    def __init__(self) -> None:
        self._directory = ""
        self._handlers: dict[int, Any] = {}
        self._interrupt_signals: frozenset[int] = frozenset()
        self._wakeup = Wakeup()
        self._received: set[int] = set()

    def install(self, directory: str) -> None:
        """Log to `directory` from now on. Only the first call replaces functions of `signal`."""
        self._directory = directory
        for signum in [*self._received]:  # by a call's template, whose handler may have set a flag
            self._log(signum)
        if self._interrupt_signals or threading.current_thread() is not threading.main_thread():
            return
        with muted:
            self._interrupt_signals = get_interrupt_signals()
        _signal.signal, _signal.getsignal = self._set_handler, self._get_handler
        for name in ("sigwait", "sigwaitinfo", "sigtimedwait"):
            if hasattr(signal, name):
                setattr(signal, name, self._wrap_wait(getattr(signal, name)))
        for signum in self._interrupt_signals:
            if callable(handler := _get_handler(signum)):
                self._set_handler(signum, handler)

    def _get_handler(self, signum: int, /) -> Any:
        handler = _get_handler(signum)
        return self._handlers[signum] if handler == self._handle else handler

    def _set_handler(self, signum: int, handler: Any, /) -> Any:
        previous = self._get_handler(signum)
        if not callable(handler) or threading.current_thread() is not threading.main_thread():
            _set_handler(signum, handler)
            self._wakeup.remove_signal(signum)
            return previous
        self._handlers[signum] = handler
        with muted:  # an unmuted `sigaction` is taken for a native handler
            _set_handler(signum, self._handle)
        if muting.is_filtered and signum not in self._interrupt_signals:
            self._wakeup.add_signal(signum)
        return previous

    def _handle(self, signum: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        self._wakeup.acknowledge()
        self._log(signum)
        muting.run_signal_handler(self._handlers[signum], signum, frame)

    def _log(self, signum: int) -> None:
        if signum in self._interrupt_signals:
            self._received.add(signum)
            log_signal(self._directory, signum, os.getpid())

    def _wrap_wait(self, wait: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(wait)
        def wait_and_log(*arguments: Any) -> Any:
            if received := wait(*arguments):
                self._log(getattr(received, "si_signo", received))
            return received

        return wait_and_log


observe_signals = _SignalObserver().install
