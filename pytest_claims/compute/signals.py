"""Which signals interrupt a call, and how long a call may take to write a checkpoint."""

import os
import re
import signal
from contextlib import suppress
from functools import cache

from pytest_claims.errors import ClaimsError

GRACE_VARIABLE = "CLAIMS_GRACE_SECONDS"
_DEFAULT_GRACE_SECONDS = 60.0
COMMON_SIGNALS = frozenset({signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2})


class CallInterrupted(ClaimsError):
    """A call received a signal or was killed by one, so its result is not stored."""


@cache
def get_interrupt_signals() -> frozenset[int]:
    """Return SIGINT, SIGTERM and the signals that a scheduler may send as a warning.

    SLURM does not tell a job what `--signal` names, so in a job this includes every signal that
    programs do not use for faults, timers, terminals or their children.
    """
    signals: set[int] = {*COMMON_SIGNALS, signal.SIGHUP, signal.SIGXCPU}
    with suppress(AttributeError):  # macOS has no real-time signals
        if os.getenv("SLURM_JOB_ID"):
            signals |= {signal.SIGQUIT, signal.SIGURG, *range(signal.SIGRTMIN, signal.SIGRTMAX)}
    if match := re.match(r"(?:[BR]+:)?(?:SIG)?(\w+)", os.getenv("SBATCH_SIGNAL", "").upper()):
        with suppress(KeyError):
            signals.add(int(match[1]) if match[1].isdecimal() else signal.Signals[f"SIG{match[1]}"])
    return frozenset(signals & signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})


def get_grace_seconds() -> float:
    """Return how long an interrupted call with `resume=True` may run before it is killed."""
    text = os.getenv(GRACE_VARIABLE, str(_DEFAULT_GRACE_SECONDS))
    with suppress(ValueError):
        if (seconds := float(text)) >= 0:
            return seconds
    raise ClaimsError(f"{GRACE_VARIABLE}={text!r} must be a number of seconds, 0 or more")


def format_signal(signum: int) -> str:
    """Return a name such as SIGTERM, or the number of a signal that has none."""
    with suppress(ValueError):
        return signal.Signals(signum).name
    return f"signal {signum}"


def has_handler(pid: int, signum: int) -> bool:
    """Return whether the process `pid` catches `signum`; True where there is no /proc to tell."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        if match := re.search(rb"SigCgt:\s*(\w+)", status.read()):
            return bool(int(match[1], 16) >> (signum - 1) & 1)
    return True
