"""Forwards a cancelled job's signals to its attempt, and tells whether that was interrupted."""

import math
import signal
import time
from collections import Counter

from pytest_claims.cache.accesses import Fact
from pytest_claims.compute.jobs import POLL_SECONDS, STOPPING, Events, Job
from pytest_claims.compute.signal_observer import read_signal_log
from pytest_claims.compute.signals import COMMON_SIGNALS, format_signal, get_grace_seconds
from pytest_claims.compute.supervisor import DELIVERY_SECONDS, Supervisor

# The grace periods of a call without `resume=True`.
_CTRL_C_SECONDS, _SIGNAL_SECONDS = 2, 10


class Interruption:
    def __init__(
        self, job: Job, pid: int, directory: str, supervisor: Supervisor, events: Events
    ) -> None:
        self._job, self._pid, self._directory = job, pid, directory
        self._supervisor, self._events = supervisor, events
        self._forwarded: list[int] = []
        self._received: list[int] = []
        self._logged: list[tuple[int, int]] = []
        self._deadline = math.inf

    def may_continue(self) -> bool:
        """Forward the job's new signals, and return False once its grace period is over."""
        job = self._job
        if not job.cancelled.is_set():
            return True
        for signum in job.signals[:] or [signal.SIGINT]:
            if signum not in self._forwarded:
                if job.signals:  # a scheduler may send it too, and a second one can be fatal
                    time.sleep(DELIVERY_SECONDS)
                self._forward(signum, self._get_grace_seconds())
        return time.monotonic() < self._deadline and not job.chain[0].is_aborted

    def wait_for_scripts(self, *, has_finished: bool) -> None:
        """If the call's process has died of a signal, its scripts may be writing checkpoints.

        To be called before the remaining processes are ended, whose signals do not count.
        """
        self._received, self._logged = self._job.signals[:], read_signal_log(self._directory)
        if has_finished:
            return
        self._job.cancelled.wait(DELIVERY_SECONDS)  # the signals arrive in no fixed order
        while self.may_continue() and self._forwarded and self._supervisor.is_handling(self._pid):
            time.sleep(5 * POLL_SECONDS)

    def describe(self, observed: list[Fact], *, by_kernel: bool) -> str:
        """Return a phrase such as "received SIGTERM", or "" if the attempt was not interrupted.

        `observed` holds the signals that the call sent to its own processes, which do not count.
        Unless observed `by_kernel` those are not all known, so its children's are left out.
        """
        if signals := self._received or self._forwarded:
            return f"received {format_signal(signals[0])}"
        if not self._logged:
            return ""
        sent = [fact[1:] for fact in observed if fact[0] == "sent signal"]
        for (signum, pid), count in Counter(self._logged).items():
            if abs(pid) == self._pid:
                if count > sent.count((signum, True)):  # to its whole process group
                    return f"received {format_signal(signum)}"
            elif by_kernel and signum in COMMON_SIGNALS - {each[0] for each in sent}:
                return f"received {format_signal(signum)} in its child process {pid}"
        return ""

    def _forward(self, signum: int, grace_seconds: float) -> None:
        self._forwarded.append(signum)
        self._deadline = min(self._deadline, time.monotonic() + grace_seconds)
        if grace_seconds:
            self._events.placed(self._job, STOPPING)
            self._supervisor.interrupt(self._pid, signum, grace_seconds)

    def _get_grace_seconds(self) -> float:
        job, outermost = self._job, self._job.chain[0]
        if job.request.options.resume:
            is_prefetch = not (outermost.is_awaited or outermost.is_remote or job.signals)
            return 0 if is_prefetch else get_grace_seconds()
        return _SIGNAL_SECONDS if job.signals else _CTRL_C_SECONDS * outermost.is_awaited
