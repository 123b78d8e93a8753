"""Has each inner call made once among workers that share no cache, with the client between them.

A worker asks before it computes one. It gets the client's entries, or else the turn to compute,
and then hands the result in at once. So the result also outlasts a failure of the outer call.
"""

import queue
import threading
import uuid
from collections.abc import Callable, Collection
from typing import NamedTuple

from pytest_claims.cache import archive
from pytest_claims.cache.checking import Checker
from pytest_claims.cache.store import Entry, Slot, Store
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.jobs import Job

Parcel = dict[str, bytes | None]
"""Entries and all that they need, by their names in a store. None is an empty folder."""


class Question(NamedTuple):
    """From a task, about an inner call."""

    slot: Slot
    batch: Slot
    made: Parcel | None = None
    """None to ask for it. Else the turn is over, and this is the result, or empty on failure."""


class Turn(NamedTuple):
    """Who is computing a call, or has been sent to."""

    task: str
    worker: str | None = None


class Exchange:
    """The client's side."""

    def __init__(
        self,
        workspace: Workspace,
        checker: Checker,
        workers: Callable[[], Collection[str]],
        withdraw: Callable[[str], str | None],
    ) -> None:
        """`withdraw` calls off a task, unless it has begun: then it returns the worker."""
        self._workspace, self._checker = workspace, checker
        self._workers, self._withdraw = workers, withdraw
        self._turns: dict[Slot, Turn] = {}
        self._offered: dict[Turn, set[str]] = {}
        self._lock = threading.Lock()
        self.handed_in: set[Slot] = set()

    def take(self, batch: Slot, turn: Turn) -> bool:
        """False if another task is at it. One that stands in the queue must give way, since it
        may be waiting for the very thread that asks.
        """
        held, holder = self._turns.get(batch), turn
        if held and held.task != turn.task:
            if held.worker in self._workers():
                return False
            if worker := self._withdraw(held.task):
                holder = Turn(held.task, worker)
        with self._lock:
            if self._turns.get(batch) == held:
                self._turns[batch] = holder
            return self._turns.get(batch) == turn

    def end(self, task: str) -> None:
        """Give up all of a task's turns."""
        with self._lock:
            self._turns = {batch: turn for batch, turn in self._turns.items() if turn.task != task}
            self._offered = {t: paths for t, paths in self._offered.items() if t.task != task}

    def receive(self, parcel: Parcel) -> None:
        unpack(self._workspace.store, parcel)

    def reply(self, question: Question, turn: Turn) -> Parcel | None:
        """An entry, or an empty reply to have it go on. None while another has the turn."""
        if question.made is not None:
            self.receive(question.made)
            with self._lock:
                self.handed_in.add(question.batch)
                self._turns.pop(question.batch, None)
            return {}
        if not self.take(question.batch, turn):
            return None
        with self._lock:
            offered = self._offered.setdefault(turn, set())
        with self._workspace.lock:
            entries = [
                entry
                for entry in self._workspace.store.entries(question.slot)
                if entry.path not in offered and not any(self._checker.changes(entry, None))
            ]
        if entries:
            offered.add(entries[0].path)
            with self._lock:
                self._turns.pop(question.batch, None)
        return pack(self._workspace.store, entries[:1])


class _Pending(NamedTuple):
    question: Question
    replies: queue.SimpleQueue[Parcel]


_pending: dict[str, _Pending] = {}
"""In a worker, by task."""


def ask(job: Job, task: str, question: Question, ring: Callable[[], None]) -> Parcel:
    """In a worker, wait for the client's reply. `ring` tells it that there is a question."""
    _pending[task] = pending = _Pending(question, queue.SimpleQueue())
    try:
        ring()
        while pending.replies.empty():
            job.pause()
        return pending.replies.get()
    finally:
        del _pending[task]


def question_of(task: str) -> Question:
    """What the client runs in a worker that has rung."""
    return _pending[task].question


def give_reply(task: str, reply: Parcel) -> None:
    """What the client runs there next."""
    _pending[task].replies.put(reply)


def pack(store: Store, entries: list[Entry]) -> Parcel:
    """The files that an export of the entries would hold."""
    paths = {name: store.private / name for name in archive.names_of(store, entries)}
    return {name: None if path.is_dir() else path.read_bytes() for name, path in paths.items()}


def unpack(store: Store, parcel: Parcel) -> None:
    """An import without its checks, which would take a client longer than all else in a task."""
    with store.writing():
        for name in sorted(parcel):  # entries come last, when all that they need is there
            kind, _, rest = name.partition("/")
            if (content := parcel[name]) is None:
                (store.private / name).mkdir(parents=True, exist_ok=True)
            elif kind != "dependencies" or not store.dependencies(rest):
                (file := store.private / f".{uuid.uuid4().hex}").write_bytes(content)
                store.place(file, name)
