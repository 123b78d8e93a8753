"""What a Dask worker runs: the local back end, on the code that was sent."""

import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

lazy from distributed import Reschedule, get_worker
lazy from distributed.utils import sync

from pytest_claims.cache import pickling
from pytest_claims.cache.checking import Checker
from pytest_claims.cache.dependencies import Dependencies
from pytest_claims.cache.digests import UNKNOWN
from pytest_claims.cache.libraries import released_versions
from pytest_claims.cache.places import owner_of
from pytest_claims.cache.store import Entry
from pytest_claims.cache.trace import Trace
from pytest_claims.cache.variables import Changes, is_numerical
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute import exchange
from pytest_claims.compute.bundle import Bundle, unpack
from pytest_claims.compute.calls import Request
from pytest_claims.compute.devices import TooFewDevices, lending
from pytest_claims.compute.exchange import Parcel, Question
from pytest_claims.compute.forwarding import SignalForwarder
from pytest_claims.compute.given import Given
from pytest_claims.compute.jobs import CallFailed, Cancelled, Job, Release
from pytest_claims.compute.leases import Leases
from pytest_claims.compute.local import Local
from pytest_claims.compute.messages import Debugging
from pytest_claims.compute.relay import Relay
from pytest_claims.compute.scheduler import Scheduler
from pytest_claims.compute.supervisor import Supervisor
from pytest_claims.errors import ClaimsError

_WATCH_SECONDS = 0.2
_DYING_SECONDS = 1
_MOST_MESSAGES = 1000


class Order(NamedTuple):
    """What a task is told besides its request."""

    key: str
    bundle_key: str
    seed: int
    debugging: Debugging
    names: list[str]
    """Of the variables that are to be as on the client, set or not."""
    variables: list[Changes]
    """Apart from the request, whose paths are moved to the worker's folders."""
    wants_parcel: bool
    """Even if the worker's cache has the same path as the client's."""


class Answer(NamedTuple):
    """What a task returns."""

    worker: str
    messages: list[tuple[Any, ...]]
    """Its output, and the notes and inner calls that the scheduler would have been told of."""
    parcel: Parcel | None = None
    """Its entries, unless the client shares the cache that they are in."""
    error: str = ""
    dependencies: Dependencies | None = None
    """Of a call that failed."""
    obstacle: str = ""
    """Why this worker did not begin it."""


class _Unsuitable(Exception):
    """Says which libraries are not as on the client."""


class _RemoteGiven(Given):
    def declared(self, function: str) -> str:
        return UNKNOWN


class _Session:
    """Lasts for as long as a client holds its bundle. It is its scheduler's back end and events."""

    def __init__(self, bundle: Bundle, worker: Any) -> None:
        self._bundle, self._worker = bundle, worker
        scratch = tempfile.mkdtemp(prefix="pytest-claims-", dir=worker.local_directory)
        self._scratch = Path(scratch).resolve()
        project, self._base = unpack(bundle, self._scratch, Path.cwd())
        self._workspace, self._supervisor = Workspace(project), Supervisor(os.environ)
        self._local = Local(self._workspace, self._supervisor, self, vet=self._vet)
        self._checker = Checker(self._workspace)
        self._scheduler = Scheduler(self._workspace, self._checker, self, self, Relay())
        # Not the client's own locks: it holds those for tasks that are queued behind ours.
        leases = Leases()
        self._scheduler.try_lock = lambda path: leases.try_lock(path.with_suffix(".worker"))
        self._libraries = [os.path.abspath(folder) for folder in sys.path if folder]
        self._thread = threading.local()
        self.jobs: dict[Job, Order] = {}
        """Those under way."""

    def begin(self, sent: bytes, order: Order) -> Job:
        self._thread.job = job = Job(self._request(sent, order), order.seed, order.debugging)
        self.jobs[job], job.is_remote = order, True
        return job

    def answer(self, job: Job) -> Answer:
        answer = Answer(self._worker.address, [])
        try:
            self._scheduler.compute_in_turn(job)
            if self._has_own_cache(job):
                answer = answer._replace(parcel=self._packed(job))
        except _Unsuitable as unsuitable:
            answer = answer._replace(obstacle=str(unsuitable))
        except TooFewDevices:
            answer = answer._replace(obstacle="there are too few GPUs")
        except (CallFailed, ClaimsError, Cancelled) as error:
            text = (
                f"{error.raised.text}{error.raised.note}"
                if isinstance(error, CallFailed)
                else str(error) or "it stopped at a breakpoint"
            )
            answer = answer._replace(
                error=text.replace(self._base, self._bundle.base), dependencies=job.dependencies
            )
            # A job's processes are all told to end at once, and the call may be the first to go.
            time.sleep(_DYING_SECONDS)
        finally:
            del self.jobs[job]
        while not job.messages.empty():
            answer.messages.append(job.messages.get())
        del answer.messages[:-_MOST_MESSAGES]
        return answer

    def capacity(self) -> int:
        return self._local.capacity()

    def reserve(self) -> Release | None:
        return self._local.reserve()

    def compute(self, job: Job, inner: Callable[[Job], Entry]) -> list[Entry]:
        serve = partial(self._with_client, inner) if self._has_own_cache(job) else inner
        return self._local.compute(job, serve)

    def close(self) -> None:
        self._local.close()
        self._supervisor.close(observes_us=False)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def started(self, job: Job, estimate: float | None) -> None: ...

    def placed(self, job: Job, where: str) -> None: ...

    def stopped(self, job: Job, *, computed: bool) -> None:
        if computed and job.outer:
            job.messages.put(("computed", job.request.name, job.request.batch(job.seed)))

    def computed(self, name: str) -> None: ...

    def note(self, text: str) -> None:
        if not text.startswith("recomputed"):
            self._thread.job.messages.put(("note", text))

    def _has_own_cache(self, job: Job) -> bool:
        is_elsewhere = self._workspace.project.cache != self._bundle.cache
        return is_elsewhere or self.jobs[job.chain[0]].wants_parcel

    def _with_client(self, inner: Callable[[Job], Entry], job: Job) -> Entry:
        """Serve an inner call, unless the client has it or can get it from another worker."""
        request, task = job.request, self.jobs[job.chain[0]].key
        question = Question(request.slot(job.seed), request.batch(job.seed))
        ask = partial(exchange.ask, job, task, ring=partial(self._ring, job))
        while not (entry := self._checker.find(question.slot, request.given)):
            with lending(job):
                offer = ask(question)
            if not offer:
                try:
                    return inner(job)
                finally:
                    ask(question._replace(made=self._packed(job)))
            exchange.unpack(self._workspace.store, offer)
        return entry

    def _ring(self, job: Job) -> None:
        order = self.jobs[job.chain[0]]
        self._worker.log_event(order.bundle_key, [order.key, self._worker.address])

    def _packed(self, job: Job) -> Parcel:
        slots = map(job.request.slot, job.request.options.batch_of(job.seed))
        entries = (self._checker.find(slot, job.request.given) for slot in slots)
        return exchange.pack(self._workspace.store, [*filter(None, entries)])

    def _request(self, sent: bytes, order: Order) -> Request:
        """With this machine's paths and libraries, and its variables where none were sent."""
        project = self._workspace.project
        request: Request = pickling.loads(sent, project.anchors | {"base": self._base})
        given, theirs = request.given, set(order.names)
        first, configured, later = order.variables
        own = {n: v for n, v in os.environ.items() if n not in theirs and not is_numerical(n)}
        environment = own | {n: v for n, v in first.items() if v is not None}
        setup = replace(
            given.setup, environment=environment, variables=configured, cwd=project.root
        )
        inside = (self._base + "/", project.root + "/")
        folders = [
            f for f in given.search_path if (f + "/").startswith(inside) and owner_of(f) == "user"
        ]
        fields: dict[str, Any] = vars(given) | {
            "setup": setup,
            "project": project,
            "search_path": (*folders, *self._libraries),
            "variables": [environment, configured, later],
            "cwd": given.cwd if os.path.isdir(given.cwd) else project.root,
        }
        return replace(request, given=_RemoteGiven(**fields))

    def _vet(self, imports: Trace) -> None:
        """Find out before training what would have the result refused after it."""
        here, there = released_versions(self._libraries), self._bundle.versions
        names = (imports.libraries.keys() | {"python"}) & here.keys() & there.keys()
        if others := [n for n in sorted(names) if here[n] != there[n]]:
            raise _Unsuitable(", ".join(f"{n} is {here[n]}, not {there[n]}" for n in others))


_sessions: dict[str, _Session] = {}
_lock = threading.Lock()
_terminating = threading.Event()


def run(bundle: Bundle, pickled_order: bytes, *pieces: bytes) -> Answer:
    """The task that computes one call."""
    worker = get_worker()
    order: Order = pickle.loads(pickled_order)
    with _lock:
        if order.bundle_key not in _sessions:
            if not _sessions:
                worker.loop.add_callback(_forwarder.install)  # which runs in the main thread
            _sessions[order.bundle_key] = _Session(bundle, worker)
            threading.Thread(target=_watch, args=(worker, order.bundle_key), daemon=True).start()
        session = _sessions[order.bundle_key]
        job = session.begin(b"".join(pieces), order)
    if _terminating.is_set():
        job.cancelled.set()
    answer = session.answer(job)
    if answer.error and _terminating.is_set():
        threading.Event().wait()  # Dask moves the task to another worker once this one has gone
    if answer.error and _is_closing(worker):
        raise Reschedule
    return answer


def interrupt_task(task: str, signum: int) -> None:
    """What a client runs in every worker, to forward the signal `signum` to a task's call."""
    for job, order in _list_jobs():
        if order.key == task:
            job.interrupt(signum)


def _list_jobs() -> list[tuple[Job, Order]]:
    return [item for session in [*_sessions.values()] for item in [*session.jobs.items()]]


def _forward_signal(signum: int) -> None:
    for job, _ in _list_jobs():
        job.interrupt(signum)


def _exit_after_jobs(signum: int) -> None:
    """Put off the default action of `signum` until the calls have written their checkpoints."""

    def wait_and_exit() -> None:
        _terminating.set()
        while _list_jobs():
            time.sleep(_WATCH_SECONDS)
        os._exit(128 + signum)

    threading.Thread(target=wait_and_exit, daemon=True).start()


_forwarder = SignalForwarder(_forward_signal, _exit_after_jobs)


def joined(*pieces: bytes) -> Any:
    """The task that holds a bundle."""
    return pickle.loads(b"".join(pieces))


def has_begun(task: str, dask_worker: Any) -> bool:
    """What the client runs in every worker, to learn where a task is."""
    return _state(dask_worker, task) in ("executing", "memory")


def _watch(worker: Any, bundle_key: str) -> None:
    """Dask tells a running task nothing when its client cancels it, or goes away."""
    session = _sessions[bundle_key]
    while True:
        time.sleep(_WATCH_SECONDS)
        for job, order in [*session.jobs.items()]:
            if _is_closing(worker) and not job.cancelled.is_set():
                job.interrupt(signal.SIGTERM)
            elif not _has(worker, order.key):
                job.cancelled.set()
        if session.jobs or _has(worker, bundle_key) or _is_held(worker, bundle_key):
            continue
        with _lock:
            if not session.jobs:
                _sessions.pop(bundle_key).close()
                return


def _has(worker: Any, key: str) -> bool:
    return _state(worker, key) not in ("cancelled", "released", "forgotten")


def _state(worker: Any, key: str) -> str:
    task = worker.state.tasks.get(key)
    return task.state if task and not _is_closing(worker) else "released"


def _is_held(worker: Any, key: str) -> bool:
    """Whether another worker has it. Dask drops spare copies from workers that are idle."""
    with suppress(OSError, RuntimeError):
        return not _is_closing(worker) and bool(
            sync(worker.loop, worker.scheduler.who_has, keys=[key])[key]
        )
    return False


def _is_closing(worker: Any) -> bool:
    return worker.status.name in ("closing", "closed")
