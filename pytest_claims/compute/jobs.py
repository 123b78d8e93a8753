"""One computation under way, and what a back end must do for the scheduler."""

import _thread
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from pytest_claims.cache.dependencies import Dependencies
from pytest_claims.cache.store import Entry
from pytest_claims.compute.calls import Request
from pytest_claims.compute.messages import Debugging, Raised

POLL_SECONDS = 0.02
STOPPING = "interrupted, and may write a checkpoint"
"""The status of a job during its grace period."""

Release = Callable[[], None]


class Cancelled(Exception):
    """The job's result is no longer wanted."""


class CallFailed(Exception):
    """The function raised an exception, which only the process that wants the result unpickles."""

    def __init__(self, raised: Raised) -> None:
        super().__init__(raised)
        self.raised = raised


class Job:
    def __init__(
        self, request: Request, seed: int, debugging: Debugging, outer: Job | None = None
    ) -> None:
        self.request, self.seed, self.debugging, self.outer = request, seed, debugging, outer
        self.messages: queue.SimpleQueue[tuple[Any, ...]] = (
            outer.messages if outer else queue.SimpleQueue()
        )
        """For a `Relay`, and last `("done", entries or exception)`."""
        self.cancelled: threading.Event = outer.cancelled if outer else threading.Event()
        self.signals: list[int] = outer.signals if outer else []
        """Those that the caller has received, to be forwarded. Each also cancels the job."""
        self.output_notes: list[str] = outer.output_notes if outer else []
        """Where the output directories of its failed attempts are kept, at any depth."""
        self.is_awaited = False
        self.is_remote = False
        """Whether it is a cluster's task, whose client does not wait for it once cancelled."""
        self.is_aborted = False
        """Set on the outermost job by a second Ctrl-C, which ends the grace period."""
        self.devices: list[str] = outer.devices if outer else []
        self.inner_entries: list[Entry] = outer.inner_entries if outer else []
        """What was served to it, at any depth."""
        self.dependencies: Dependencies | None = None
        """Once it has run, even if it failed."""
        self.folder: Path | None = None
        """Of its present attempt."""
        self.thread: threading.Thread | None = None

    @property
    def chain(self) -> list[Job]:
        """The outermost job first, and this one last."""
        return [*self.outer.chain, self] if self.outer else [self]

    def interrupt(self, signum: int) -> None:
        """Cancel the job, and have `signum` forwarded to its call. Safe in a signal handler."""
        if signum not in self.signals:
            self.signals.append(signum)
            # The interrupted code may hold the event's lock.
            _thread.start_new_thread(self.cancelled.set, ())

    def pause(self) -> None:
        if self.cancelled.wait(POLL_SECONDS):
            raise Cancelled


class Events(Protocol):
    def started(self, job: Job, estimate: float | None) -> None: ...
    def placed(self, job: Job, where: str) -> None:
        """Says where its output goes, or what it is waiting for."""

    def stopped(self, job: Job, *, computed: bool) -> None: ...
    def computed(self, name: str) -> None:
        """Counts a call that was made elsewhere, within a job."""

    def note(self, text: str) -> None: ...


class Backend(Protocol):
    def capacity(self) -> int:
        """How many calls it could run at once, at best."""

    def reserve(self) -> Release | None:
        """Room for one call, if there is any."""

    def compute(self, job: Job, inner: Callable[[Job], Entry]) -> list[Entry]:
        """Compute and store the job's batch, in the job's own thread. `inner` serves inner
        calls.
        """

    def close(self) -> None: ...
