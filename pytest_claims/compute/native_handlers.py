"""In the supervisor: logs the interrupt signals of a call that handles them in native code.

Solvers and other compiled libraries do, and return their best result so far. No Python hook sees
that, so such a call's main thread, to which the kernel delivers signals first, is traced.
"""

import ctypes
import os
import threading
from contextlib import suppress

from pytest_claims.compute.signal_observer import log_signal
from pytest_claims.compute.signals import get_interrupt_signals, has_handler

_CONTINUE, _SEIZE, _LISTEN, _EVENT_STOP = 7, 0x4206, 0x4208, 128
_SIGTRAP = 5
WAIT_THIS_THREAD = 0x20000000
"""A flag of `waitpid`: leave out the children and tracees of this process's other threads."""

_libc = ctypes.CDLL(None)


def trace_signals(pid: int, directory: str) -> None:
    """Log to `directory` the interrupt signals of the process `pid`, if ptrace is permitted.

    They are logged under `-pid`, since a Python handler may log the same signal under `pid`.
    """
    attached = threading.Event()
    threading.Thread(target=_trace, args=(pid, directory, attached), daemon=True).start()
    attached.wait()


def _trace(pid: int, directory: str, attached: threading.Event) -> None:
    is_attached = _call_ptrace(_SEIZE, pid, 0) == 0
    attached.set()
    with suppress(ChildProcessError):
        while is_attached:
            # The exit status stays for the parent, which may be another thread of this process.
            flags = os.WEXITED | os.WSTOPPED | os.WNOWAIT | WAIT_THIS_THREAD
            if not (stop := os.waitid(os.P_PID, pid, flags)) or stop.si_code != os.CLD_TRAPPED:
                return
            event, signum = divmod(stop.si_status, 256)
            if event == _EVENT_STOP:  # job control
                _call_ptrace(_CONTINUE if signum == _SIGTRAP else _LISTEN, pid, 0)
                continue
            if signum in get_interrupt_signals() and has_handler(pid, signum):
                log_signal(directory, signum, -pid)
            _call_ptrace(_CONTINUE, pid, signum)


def _call_ptrace(request: int, pid: int, data: int) -> int:
    return int(_libc.ptrace(*map(ctypes.c_long, (request, pid, 0, data))))
