"""The back end that computes on a Dask cluster. It takes a result only if that holds here too."""

import re
import sys
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from pytest_claims.cache.checking import Change, Checker, describe
from pytest_claims.cache.libraries import released_versions
from pytest_claims.cache.store import Entry, Slot
from pytest_claims.cache.variables import (
    is_circumstantial,
    is_credential,
    is_never_dependency,
    is_numerical,
    named_in,
)
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.bundle import pack
from pytest_claims.compute.calls import Request
from pytest_claims.compute.cluster_tasks import Tasks
from pytest_claims.compute.cluster_worker import Answer, Order
from pytest_claims.compute.jobs import Events, Job, Release
from pytest_claims.errors import ClaimsError

CONNECT_SECONDS = 5
_FEWEST_QUEUED = 32
_VARIABLE_READ = re.compile(r"""(?:getenv\(|environ\.get\(|environ\[)\s*["'](\w+)""")


def connect(address: str) -> Any:
    """A client with Dask's own configuration, TLS included."""
    try:
        from distributed import Client
    except ImportError:
        raise ClaimsError("--claims-dask needs Dask: install the extra `dask`") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise ClaimsError(
            f"cannot reach a Dask scheduler at {address} ({error}): start one with "
            "`dask scheduler`, check the address and Dask's TLS settings, or drop --claims-dask"
        ) from None


class Cluster:
    """A `Backend` that makes one Dask task of each call."""

    def __init__(
        self, address: str, workspace: Workspace, checker: Checker, events: Events
    ) -> None:
        self._client = connect(address)
        self._workspace, self._checker, self._events = workspace, checker, events
        self._refused: dict[str, dict[str, str]] = {}
        """For each call, the workers that must not compute it, and why."""
        self._queued: set[object] = set()
        bundle = pack(workspace.project, released_versions(sys.path))
        self._variables = _named(content.decode("latin-1") for content in bundle.files.values())
        """Those that are sent: what the code names, and what it turns out to read."""
        self._wants_parcels = False
        self._requested: set[Slot] = set()
        self._tasks = Tasks(self._client, bundle, workspace, checker, events)

    def capacity(self) -> int:
        return max(2, sum(self._tasks.workers().values()))

    def reserve(self) -> Release | None:
        """Tasks that wait let an adaptive cluster see how many workers are wanted."""
        if len(self._queued) >= max(_FEWEST_QUEUED, 2 * self.capacity()):
            return None
        self._queued.add(ticket := object())
        return lambda: self._queued.discard(ticket)

    def close(self) -> None:
        self._client.close()

    def compute(self, job: Job, inner: Callable[[Job], Entry]) -> list[Entry]:
        request, batch = job.request, job.request.batch(job.seed)
        self._requested.add(batch)
        while True:
            order = self._order(job)
            with self._tasks.turn(job, order.key):
                if batch in self._tasks.exchange.handed_in and (entries := self._find(job)):
                    return entries
                answer = self._tasks.run(job, order, self._refused.get(request.key, {}))
            if answer and not answer.obstacle and (entries := self._find(job)):
                self._relay(job, answer)
                return entries
            if answer and not self._is_worth_retrying(job, order, answer):
                self._relay(job, answer)
                raise ClaimsError(
                    f"{request.shown(job.seed)} failed on {answer.worker}:\n{answer.error}"
                )

    def _find(self, job: Job) -> list[Entry]:
        """All of the job's entries, or none."""
        slots = map(job.request.slot, job.request.options.batch_of(job.seed))
        entries = [self._checker.find(slot, job.request.given) for slot in slots]
        return [*filter(None, entries)] if all(entries) else []

    def _is_worth_retrying(self, job: Job, order: Order, answer: Answer) -> bool:
        """After an answer that is of no use, remove its cause if that is not the call's own."""
        if answer.obstacle:
            self._refuse(job.request, answer.worker, answer.obstacle)
        elif not (answer.parcel or answer.error or order.wants_parcel):
            self._wants_parcels = True  # one path on two disks, or a disk that lags
        else:
            changes = self._changes(job, answer)
            wanted = {c.subject for c in changes if c.is_variable} | _credentials(job, answer)
            if wanted - set(order.names):
                self._variables |= wanted
            elif changes or not answer.error:
                reason = f"{describe(changes) or 'the cache'} differs from this machine's"
                self._refuse(job.request, answer.worker, reason)
            else:
                return False
        return True

    def _order(self, job: Job) -> Order:
        names = self._variables | _named(job.request.texts) | _find_read_variables(job.request)
        return Order(
            key=f"{job.request.name}-{uuid.uuid4().hex}",
            bundle_key=self._tasks.bundle_key,
            seed=job.seed,
            debugging=job.debugging._replace(coverage=None, keeps_locals=False),
            names=[*names],
            variables=[
                {name: value for name, value in each.items() if name in names or is_numerical(name)}
                for each in job.request.given.variables
            ],
            wants_parcel=self._wants_parcels,
        )

    def _changes(self, job: Job, answer: Answer) -> list[Change]:
        store, given = self._workspace.store, job.request.given
        with self._workspace.lock:
            if answer.dependencies:
                return [
                    *self._checker.changes_in(store.save_dependencies(answer.dependencies), given)
                ]
            newest = None if answer.error else next(store.entries(job.request.slot(job.seed)), None)
            return [*self._checker.changes(newest, given)] if newest else []

    def _relay(self, job: Job, answer: Answer) -> None:
        for message in answer.messages:
            match message:
                case ("computed", name, batch):
                    if batch not in self._requested:  # whose own job counts it
                        self._events.computed(name)
                case ("note", text):
                    self._events.note(text)
                case _:
                    job.messages.put(message)

    def _refuse(self, request: Request, worker: str, reason: str) -> None:
        refused = self._refused.setdefault(request.key, {})
        refused[worker] = reason
        self._events.note(f"refused the worker {worker}: {reason}")
        if not self._tasks.workers().keys() - refused.keys():
            self._refused.pop(request.key, None)
            raise ClaimsError(
                f"every worker was refused for {request.name}(): "
                + "; ".join(f"on {worker}, {reason}" for worker, reason in [*refused.items()])
                + ". Give the workers the same libraries, and the same data in their folders"
            )


def _named(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in named_in(text) if not is_circumstantial(name)}


def _find_read_variables(request: Request) -> set[str]:
    """Return the variables that the function's module visibly reads, and that would count.

    A result from a worker's own `CI` or `SLURM_NTASKS` would be refused only after the training.
    """
    if not (request.home and request.home.file):
        return set()
    return {
        name
        for name in _scan_variable_reads(request.home.file)
        if not (is_never_dependency(name) or is_credential(name))
        if not any(fnmatchcase(name, pattern) for pattern in request.options.ignore)
    }


@lru_cache(maxsize=256)
def _scan_variable_reads(file: str) -> list[str]:
    with suppress(OSError), open(file, encoding="latin-1") as source:
        return _VARIABLE_READ.findall(source.read())
    return []


def _credentials(job: Job, answer: Answer) -> set[str]:
    """Those of this machine that a call which failed may have wanted."""
    read = answer.dependencies.variable_names if answer.dependencies else named_in(answer.error)
    layers = job.request.given.variables
    return {name for name in read if is_credential(name) and any(name in each for each in layers)}
