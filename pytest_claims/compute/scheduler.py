"""Has each missing result computed once, and keeps a back end busy with the next ones."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import cast

from pytest_claims.cache.checking import Checker
from pytest_claims.cache.locks import try_lock
from pytest_claims.cache.muting import muted
from pytest_claims.cache.store import Entry, Slot
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.calls import Request
from pytest_claims.compute.devices import lending
from pytest_claims.compute.forecast import Forecast
from pytest_claims.compute.forwarding import SignalForwarder
from pytest_claims.compute.jobs import (
    POLL_SECONDS,
    Backend,
    CallFailed,
    Cancelled,
    Events,
    Job,
    Release,
)
from pytest_claims.compute.relay import Relay, rebuilt
from pytest_claims.compute.signals import CallInterrupted
from pytest_claims.errors import ClaimsError

_DEEPEST = 50


class Scheduler:
    def __init__(
        self, workspace: Workspace, checker: Checker, backend: Backend, events: Events, relay: Relay
    ) -> None:
        self.backend = backend
        self.try_lock: Callable[[Path], Release | None] = try_lock
        """How it keeps other processes from computing the same call."""
        self._workspace, self._checker, self._events, self._relay = (
            workspace,
            checker,
            events,
            relay,
        )
        self._ahead: dict[Slot, Job] = {}
        self._running: set[Job] = set()
        self._forwarder = SignalForwarder(self._forward_signal)

    def entry(self, request: Request, seed: int, forecast: Forecast | None) -> Entry:
        """Compute a call, or wait for whoever is at it."""
        __tracebackhide__ = True
        while True:
            if not (job := self._ahead.pop(request.batch(seed), None)):
                if entry := self._find(request, seed):
                    return entry
                job = self._start(request, seed, is_awaited=True)
            if job is None:
                self.work_ahead(forecast)
                time.sleep(POLL_SECONDS)
                continue
            outcome = self._wait(job, forecast)
            # A guess was made with what the caller gave then, and is dropped at a breakpoint.
            if job.signals and isinstance(outcome, Cancelled):  # the caller's handler returned
                raise CallInterrupted(f"{request.shown(seed)} was interrupted: run again")
            if job.request is request or (
                job.request.given == request.given and not isinstance(outcome, Cancelled)
            ):
                self._raise_failure(outcome)
                if entry := next(
                    (e for e in cast(list[Entry], outcome) if e.slot.seed == seed), None
                ):
                    return entry

    def catch_up(self, slot: Slot) -> None:
        """Show the output of a call that was made ahead, now that its result is served."""
        if job := self._ahead.pop(slot, None):
            self._wait(job, None)

    def work_ahead(self, forecast: Forecast | None) -> None:
        capacity = self.backend.capacity()
        for call, seed in forecast.upcoming(capacity) if forecast and capacity > 1 else ():
            request, actual = call.request, seed + call.offset
            if not (release := self.backend.reserve()):
                return
            call.tried.add(seed)
            if actual < 0 or request.batch(actual) in self._ahead or self._find(request, actual):
                release()
            elif job := self._start(request, actual, is_awaited=False, release=release):
                self._ahead[request.batch(actual)] = job

    def cancel_work_ahead(self) -> None:
        jobs, self._ahead = [*self._ahead.values()], {}
        # An exception from a signal handler may have come before anyone waited for a job.
        jobs += [job for job in self._running.copy() if job.signals]
        for job in jobs:
            job.cancelled.set()
        try:
            for job in jobs:
                if job.thread and job.thread.is_alive():
                    job.thread.join()
        finally:
            self._restore_handlers()

    def compute_if_free(self, request: Request, seed: int) -> bool:
        """False if another process is computing the call."""
        __tracebackhide__ = True
        with muted:
            if job := self._start(request, seed, is_awaited=True):
                self._raise_failure(self._wait(job, None))
        return job is not None

    def compute_now(self, job: Job) -> list[Entry]:
        """For one who holds the call's lock, or whose client does."""
        request, entries = job.request, []
        if entry := self._find(request, job.seed):
            return [entry]
        if reason := self._checker.reason(slot := request.slot(job.seed), request.given):
            self._events.note(f"recomputed {request.name}: {reason} changed")
        earlier = self._workspace.store.earlier(slot)
        self._events.started(job, earlier and sum(seconds for seconds, _ in earlier.costs.values()))
        try:
            return (entries := self.backend.compute(job, self.compute_in_turn))
        finally:
            self._events.stopped(job, computed=bool(entries))

    def _raise_failure(self, outcome: object) -> None:
        __tracebackhide__ = True
        if isinstance(outcome, CallFailed):
            raise rebuilt(outcome.raised, self._workspace.project)
        if isinstance(outcome, BaseException):
            raise outcome.with_traceback(None) if isinstance(outcome, ClaimsError) else outcome

    def _start(
        self, request: Request, seed: int, *, is_awaited: bool, release: Release | None = None
    ) -> Job | None:
        """None if there is no room, or another process is computing the call."""
        with ExitStack() as held:
            if not (release := release or self.backend.reserve()):
                return None
            held.callback(release)
            if not (unlock := self._lock(request.batch(seed))):
                return None
            held.callback(unlock)
            job = Job(request, seed, self._relay.debugging())
            job.is_awaited = is_awaited
            job.thread = threading.Thread(target=self._run, args=(job, held.pop_all()), daemon=True)
            self._running.add(job)
            self._forwarder.install()
            job.thread.start()
        return job

    def _run(self, job: Job, held: ExitStack) -> None:
        outcome: object
        try:
            with muted, held:
                outcome = self.compute_now(job)
        except BaseException as error:
            outcome = error
        self._running.discard(job)
        job.messages.put(("done", outcome))

    def _forward_signal(self, signum: int) -> None:
        for job in self._running.copy():
            job.interrupt(signum)

    def _restore_handlers(self) -> None:
        if not self._running:
            self._forwarder.uninstall()

    def compute_in_turn(self, job: Job) -> Entry:
        """Waits for the call's lock, and takes no room: an outer call or a worker has that."""
        request, slot = job.request, job.request.batch(job.seed)
        if any(outer.request.batch(outer.seed) == slot for outer in job.chain[:-1]):
            raise ClaimsError(f"{request.shown(job.seed)} calls itself with the same arguments")
        if len(job.chain) > _DEEPEST:
            raise ClaimsError(
                f"{request.shown(job.seed)} is {_DEEPEST} @seeded calls deep: use a loop"
            )
        if entry := self._find(request, job.seed):
            return entry
        with lending(job):
            while not (unlock := self._lock(slot)):
                job.pause()
        try:
            return next(entry for entry in self.compute_now(job) if entry.slot.seed == job.seed)
        finally:
            unlock()

    def _wait(self, job: Job, forecast: Forecast | None) -> object:
        __tracebackhide__ = True
        job.is_awaited = True
        try:
            return self._follow(job, lambda: self.work_ahead(forecast))
        except BaseException as error:  # Ctrl-C, another signal, or a timeout
            job.cancelled.set()
            try:
                if job.thread and job.thread.is_alive():
                    self._follow(job, lambda: None)
            finally:
                job.is_aborted = True
            for note in job.output_notes:
                error.add_note(note)
            raise
        finally:
            self._restore_handlers()

    def _follow(self, job: Job, meanwhile: Callable[[], None]) -> object:
        __tracebackhide__ = True
        assert job.thread is not None
        while job.thread.is_alive() or not job.messages.empty():
            meanwhile()
            with suppress(queue.Empty):
                if (message := job.messages.get(timeout=POLL_SECONDS))[0] == "done":
                    return message[1]
                self._relay.show(message)
        return None

    def _find(self, request: Request, seed: int) -> Entry | None:
        return self._checker.find(request.slot(seed), request.given)

    def _lock(self, slot: Slot) -> Release | None:
        with (store := self._workspace.store).writing():
            return self.try_lock(store.private / "locks" / f"{slot.key}-{slot.seed}")
