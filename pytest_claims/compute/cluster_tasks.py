"""Sends calls to a Dask cluster as tasks, and attends to each until it ends."""

import asyncio
import pickle
import queue
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

lazy from distributed import KilledWorker

from pytest_claims.cache import pickling
from pytest_claims.cache.checking import Checker
from pytest_claims.cache.digests import bytes_digest
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute import cluster_worker, exchange
from pytest_claims.compute.bundle import Bundle
from pytest_claims.compute.calls import Request
from pytest_claims.compute.cluster_worker import Answer, Order
from pytest_claims.compute.exchange import Exchange, Question, Turn
from pytest_claims.compute.jobs import Cancelled, Events, Job
from pytest_claims.errors import ClaimsError

_ROSTER_SECONDS = 1
_PATIENCE_SECONDS = 0.2
_GATHER_SECONDS = 0.1
_MOST_PICKLES = 256
# Dask warns of a task that holds 10 MB.
_PIECE_BYTES, _INLINE_BYTES = 4 << 20, 1 << 16

_News = queue.SimpleQueue[str | Answer | BaseException | None]
"""Of a task: the worker on which it has a question, or how it has ended. None withdraws it."""


class Tasks:
    """Those of one client."""

    def __init__(
        self, client: Any, bundle: Bundle, workspace: Workspace, checker: Checker, events: Events
    ) -> None:
        self._client, self._events = client, events
        self._anchors = workspace.project.anchors | {"base": bundle.base}
        self._roster: tuple[float, dict[str, int]] = (0.0, {})
        self._pickles: dict[str, tuple[Request, bytes]] = {}
        self._places: dict[str, str] = {}
        """For each task that found a free thread, the worker."""
        self._placing = threading.Lock()
        self._news: dict[str, _News] = {}
        self.exchange = Exchange(workspace, checker, self.workers, self._withdraw)
        # Held by the scheduler as a task, so that it is sent once and outlives any worker.
        self.bundle_key = f"code-{uuid.uuid4().hex}"
        pieces = self._pieces(pickle.dumps(bundle))
        self._bundle = client.submit(cluster_worker.joined, *pieces, key=self.bundle_key)
        client.subscribe_topic(self.bundle_key, self._hear)

    @contextmanager
    def turn(self, job: Job, task: str) -> Iterator[None]:
        """Wait until no other task is making the call. Only then may this one be `run`."""
        self._news[task] = _News()
        try:
            while not self.exchange.take(job.request.batch(job.seed), Turn(task)):
                job.pause()
            yield
        finally:
            self.exchange.end(task)
            self._places.pop(task, None)
            del self._news[task]

    def run(self, job: Job, order: Order, refused: Collection[str]) -> Answer | None:
        """On a worker that is not `refused`. None if the task was lost or withdrawn."""
        request, candidates = job.request, self._candidates(order.key, refused)
        future = self._client.submit(
            cluster_worker.run,
            self._bundle,
            pickle.dumps(order),
            *self._pieces(self._pickled(request)),
            key=order.key,
            workers=candidates or None,
            allow_other_workers=bool(candidates) and not refused,
            priority=-job.seed,
        )
        try:
            self._client.loop.add_callback(self._gather, future, self._news[order.key])
            answer = self._attend(job, order.key, refused)
        except KilledWorker:  # a call cannot kill its worker, so those were pre-empted
            return None
        except Cancelled, ClaimsError:
            raise
        except (Exception, asyncio.CancelledError) as error:
            raise ClaimsError(
                f"the cluster could not run {request.shown(job.seed)}: {error!r}. Check that the "
                "scheduler is up, and that it and its workers have this pytest-claims"
            ) from None
        else:
            if answer and answer.parcel:
                self.exchange.receive(answer.parcel)
            return answer
        finally:
            future.release()

    async def _gather(self, future: Any, news: _News) -> None:
        """Runs on the client's event loop."""
        try:
            await future.exception(asynchronous=True)
            if len(self._news) > 1:  # Dask makes one request of those that begin together
                await asyncio.sleep(-time.monotonic() % _GATHER_SECONDS)
            news.put(await self._client.gather(future, asynchronous=True))
        except (Exception, asyncio.CancelledError) as error:
            news.put(error)

    def _withdraw(self, task: str) -> str | None:
        found = self._client.run(cluster_worker.has_begun, task, on_error="ignore")
        worker = next((worker for worker, has_begun in found.items() if has_begun), None)
        if not worker and (news := self._news.get(task)):
            news.put(None)
        return worker

    def _candidates(self, task: str, refused: Collection[str]) -> list[str]:
        """Dask would favour workers that have the code, and leave threads idle on the others."""
        with self._placing:
            threads, taken = self.workers(), Counter([*self._places.values()])
            if refused:
                return [each for each in threads if each not in refused]
            if free := [each for each in threads if taken[each] < threads[each]]:
                self._places[task] = min(free, key=lambda each: (taken[each], hash((each, task))))
                return [self._places[task]]
        return []

    def _attend(self, job: Job, task: str, refused: Collection[str]) -> Answer | None:
        """Wait for a task to end, and reply to its questions. None if it is to be withdrawn."""
        since = time.monotonic()
        asked: tuple[Question, Turn] | None = None
        while not job.cancelled.is_set():
            try:
                news = self._news[task].get(timeout=_PATIENCE_SECONDS)
            except queue.Empty:
                news = ""
                if time.monotonic() - since > _ROSTER_SECONDS and self._is_stranded(job, refused):
                    return None
            if isinstance(news, BaseException):
                raise news
            if not isinstance(news, str):
                return news
            try:
                if news:
                    asked = self._run_on(news, exchange.question_of, task), Turn(task, news)
                if asked and (reply := self.exchange.reply(*asked)) is not None:
                    self._run_on(asked[1].worker, exchange.give_reply, task, reply)
                    asked = None
            except OSError, KeyError:  # its worker has left
                return None
        for signum in job.signals:
            with suppress(OSError):
                self._client.run(cluster_worker.interrupt_task, task, signum, on_error="ignore")
        raise Cancelled

    def _is_stranded(self, job: Job, refused: Collection[str]) -> bool:
        """Say what a task waits for, and tell whether that is a worker that has left."""
        usable = self.workers().keys() - set(refused)
        self._events.placed(job, "on the cluster" if usable else "waiting for a worker")
        return bool(refused and usable and not any(self._client.processing().values()))

    def _run_on(self, worker: str | None, function: Callable[..., Any], *arguments: object) -> Any:
        return self._client.run(function, *arguments, workers=[worker])[worker]

    def _hear(self, event: tuple[float, tuple[str, str]]) -> None:
        task, worker = event[1]
        if news := self._news.get(task):
            news.put(worker)

    def _pickled(self, request: Request) -> bytes:
        """Once for all the seeds that are sent ahead."""
        known, pickled = self._pickles.get(request.key, (None, b""))
        if known != request:
            pickled = pickling.dumps(request.without_variables(), self._anchors)
            if len(self._pickles) >= _MOST_PICKLES:
                self._pickles = {}
            if len(pickled) < _INLINE_BYTES:
                self._pickles[request.key] = request, pickled
        return pickled

    def _pieces(self, content: bytes) -> list[Any]:
        if len(content) < _INLINE_BYTES:
            return [content]
        pieces = (
            content[start : start + _PIECE_BYTES] for start in range(0, len(content), _PIECE_BYTES)
        )
        return [
            self._client.submit(bytes, piece, key=f"piece-{bytes_digest(piece)}")
            for piece in pieces
        ]

    def workers(self) -> dict[str, int]:
        """Each worker's threads, as of a second ago."""
        if time.monotonic() - self._roster[0] > _ROSTER_SECONDS:
            self._roster = time.monotonic(), self._roster[1]
            with suppress(OSError, CancelledError):  # the tasks will tell that it is gone
                self._roster = time.monotonic(), self._client.nthreads()
        return self._roster[1]
