"""One run of a call in a clean process, as its caller follows it."""

import codecs
import queue
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from pytest_claims.cache.accesses import Fact
from pytest_claims.cache.checking import Checker
from pytest_claims.cache.checkpoints import (
    Checkpoint,
    has_content,
    make_checkpoint,
    remove_checkpoint,
)
from pytest_claims.cache.digests import status_of
from pytest_claims.cache.locks import try_lock
from pytest_claims.cache.outdated import require_current_inputs
from pytest_claims.cache.store import ALIVE, Entry
from pytest_claims.cache.trace import Trace
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute import devices, sending
from pytest_claims.compute.attempt_facts import AttemptFacts
from pytest_claims.compute.attempt_recorder import AttemptRecorder
from pytest_claims.compute.interruption import Interruption
from pytest_claims.compute.jobs import POLL_SECONDS, CallFailed, Cancelled, Events, Job
from pytest_claims.compute.kernel_observer import NATIVE_HANDLER
from pytest_claims.compute.messages import Finished, Task
from pytest_claims.compute.python_observer import read_facts
from pytest_claims.compute.read_ahead import ReadAhead
from pytest_claims.compute.signals import CallInterrupted, get_grace_seconds
from pytest_claims.compute.supervisor import Supervisor
from pytest_claims.compute.templates import Template
from pytest_claims.errors import ClaimsError

_EXIT_SECONDS = 2
_ORPHAN_GRACE_SECONDS = 5


class Attempt:
    """A context manager. At the end its files are removed, apart from its output directory."""

    def __init__(
        self, job: Job, template: Template, workspace: Workspace, resumed: Checkpoint | None
    ) -> None:
        """It continues in the output directory of `resumed`, or else gets a new one."""
        self.job, self._template, self._workspace = job, template, workspace
        self.folder = workspace.store.new_folder()
        self.checkpoint = resumed or make_checkpoint(job.request.batch(job.seed), self.folder.name)
        """The totals of all its attempts. It is saved if the call is resumable, or fails."""
        self.output_dir = workspace.store.outputs / self.checkpoint.id
        self.finished: Finished | None = None
        self.status: int | None = None
        """How its process ended, if it did not finish."""
        self.interruption = ""
        """How it was interrupted, as the rest of a sentence about the call."""
        self.seconds = 0.0
        self.own_trace, self.trace = Trace(), Trace()
        """Without and with its template's."""
        self.inner: list[Entry] = []
        self.failed_inner: list[str] = []
        """The dependency ids of the inner calls that raised."""
        self.has_interrupted_inner = False
        files = None if template.by_kernel else workspace.project.possible_inputs(code=True)
        self.facts = AttemptFacts(
            job.request,
            str(job.request.batch(job.seed)),
            template.trace,
            template.by_kernel,
            None if files is None else {path: status_of(path) for path in files},
            [resumed.dependencies] if resumed else [],
        )
        with workspace.lock:
            self.outputs_before = dict(workspace.outputs.written)
        self._recorder: AttemptRecorder | None = None
        self._kernel_facts: list[Fact] = []
        self._has_record = resumed is not None
        self._is_settled = False
        self._logs = [_Log(self.folder / name) for name in ("stdout", "stderr")]
        self._release = try_lock(self.folder / ALIVE)

    def __enter__(self) -> Attempt:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._is_settled and not has_content(self.output_dir):
            self.discard()
        if self._release:
            self._release()
        if self._is_settled or not self.checkpoint.pending:
            shutil.rmtree(self.folder, ignore_errors=True)

    def note_stored(self) -> None:
        """Its output directory now belongs to its entries."""
        self._is_settled = True
        if self._has_record:
            remove_checkpoint(self._workspace.store, self.checkpoint)

    def discard(self) -> None:
        """Remove its output directory. One with an earlier attempt's work is only not resumed."""
        if self.checkpoint.attempts > 1 and has_content(self.output_dir):
            self.keep_checkpoint("")
        else:
            self.note_stored()
            shutil.rmtree(self.output_dir, ignore_errors=True)

    def keep_checkpoint(self, dependencies: str) -> str:
        """Record its output directory with the id `dependencies`; return a note on where it is."""
        if not has_content(self.output_dir):
            return ""
        self.checkpoint.dependencies, self.checkpoint.pending = dependencies, ""
        try:
            self._workspace.store.write_table(self.checkpoint.name, self.checkpoint)
        except ClaimsError:  # the disk is full, and the saved record still needs the trace
            self.checkpoint.pending = self.folder.name if self.checkpoint.is_resumable else ""
        request = self.job.request
        outlook = (
            "the next run resumes from it unless its dependencies change (delete it to start over)"
            if request.options.resume
            else "with @seeded(resume=True) the next run would find it there"
        )
        outlook = outlook if dependencies else "it cannot be resumed"
        shown = request.shown(self.job.seed)
        return f"the output_dir() of {shown} is kept in {self.output_dir}; {outlook}"

    def make(self, supervisor: Supervisor, inner: Callable[[Job], Entry], events: Events) -> None:
        job, template, folder = self.job, self._template, str(self.folder)
        checkpoint, earlier_seconds = self.checkpoint, self.checkpoint.seconds
        checkpoint.attempts += 1
        checkpoint.is_resumable = job.request.options.resume
        checkpoint.patches = job.request.given.patched()
        grace_seconds = get_grace_seconds() if job.request.options.resume else None
        try:
            connection, pid = template.start_call(job)
        except EOFError, OSError:
            shown = job.request.shown(job.seed)
            raise CallInterrupted(f"the process for {shown} was killed: run again") from None
        supervisor.begin(
            pid,
            folder,
            grace_seconds=grace_seconds
            if job.chain[0].is_remote
            else grace_seconds and min(grace_seconds, _ORPHAN_GRACE_SECONDS),
            has_native_handler=NATIVE_HANDLER in template.trace.events,
        )
        request, start = devices.with_devices(job), time.monotonic()
        seeds = request.options.batch_of(job.seed)
        interruption = Interruption(job, pid, folder, supervisor, events)
        reading = ReadAhead(
            request, template.trace, partial(self._take_facts, supervisor, pid), self._workspace
        )
        reading.report, reading.slot = events.note, self.facts.slot
        try:
            with connection, suppress(EOFError, ConnectionError):
                if request.options.resume:
                    self._has_record = True
                    self._recorder = AttemptRecorder(
                        self.facts, self._kernel_facts, self.folder, self._workspace, checkpoint
                    )
                connection.send(Task(request, seeds, folder, str(self.output_dir), job.debugging))
                self._converse(connection, interruption, inner)
            interruption.wait_for_scripts(has_finished=self.finished is not None)
        finally:
            self.seconds += time.monotonic() - start
            earlier = reading.stop()
            if self._recorder:
                self._recorder.stop()
            checkpoint.seconds = earlier_seconds + self.seconds
            facts, self.status = supervisor.end(pid)
            self._relay_output()
        if template.can_fork and self.finished:
            template.forget(pid)
        elif template.can_fork:
            self.status = template.status_of(pid)
        observed = [*earlier, *facts, *read_facts(folder)]
        self.own_trace, self.trace = self.facts.build_traces(observed)
        self.interruption = (
            interruption.describe(observed, by_kernel=template.by_kernel) or self.interruption
        )

    def _take_facts(self, supervisor: Supervisor, pid: int) -> list[Fact]:
        """`ReadAhead` calls this, and so only for an attempt that is long enough to record."""
        self._kernel_facts += (facts := supervisor.take(pid))
        if not (self._recorder or self.checkpoint.is_resumable):
            self._recorder = AttemptRecorder(
                self.facts, self._kernel_facts, self.folder, self._workspace
            )
        return facts

    def _converse(
        self, connection: Connection, interruption: Interruption, inner: Callable[[Job], Entry]
    ) -> None:
        job = self.job
        while not self.finished and interruption.may_continue():
            has_message = connection.poll(POLL_SECONDS)
            self._relay_output()
            match connection.recv() if has_message else None:
                case Finished() as finished:
                    self.finished = finished
                    connection.poll(_EXIT_SECONDS)  # until it has gone
                case ("inner", request, seed):
                    self.facts.declared |= request.declared
                    answer = self._serve(Job(request, seed, job.debugging, job), inner)
                    if self._recorder:
                        self._recorder.save_facts()
                    interruption.may_continue()  # so that its handler runs before it gets an error
                    connection.send(answer)
                case ("prompt", text):
                    connection.send(self._ask_user(text))
                case tuple() as message:
                    job.messages.put(message)

    def _serve(self, job: Job, inner: Callable[[Job], Entry]) -> object:
        start, shown = time.monotonic(), job.request.shown(job.seed)
        if self._recorder:
            self._recorder.is_paused = True
        try:
            request, checker = job.request, Checker(self._workspace)
            entry = require_current_inputs(
                inner(job), request.options.ignore, request.declared_paths, request.given, checker
            )
        except CallFailed as failure:
            if job.dependencies:
                self.failed_inner.append(self._workspace.store.save_dependencies(job.dependencies))
            return failure.raised
        except (ClaimsError, Cancelled) as error:
            if isinstance(error, Cancelled):
                if not job.cancelled.is_set():
                    raise
                error = CallInterrupted(f"{shown} was interrupted")
            if isinstance(error, CallInterrupted):
                self.has_interrupted_inner = True
                self.interruption = f"made a call that was interrupted ({error})"
            return sending.raised(
                error.with_traceback(None), self._workspace.project, job.debugging
            )
        finally:
            self.seconds -= time.monotonic() - start
            if self._recorder:
                self._recorder.is_paused = False
        self.inner.append(entry)
        job.inner_entries.append(entry)
        self.facts.inherited.append(entry.header.dependencies)
        self.checkpoint.inner = self.checkpoint.inner | entry.costs
        return entry

    def _ask_user(self, prompt: str) -> str:
        if not self.job.chain[0].is_awaited:
            raise Cancelled
        answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.job.messages.put(("prompt", prompt, answers.put))
        while answers.empty():
            self.job.pause()
        return answers.get()

    def _relay_output(self) -> None:
        for log in self._logs:
            if text := log.news():
                self.job.messages.put((log.path.name, text))


class _Log:
    def __init__(self, path: Path) -> None:
        self.path, self._read = path, 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def news(self) -> str:
        if not (status := status_of(str(self.path))) or status.size == self._read:
            return ""
        with self.path.open("rb") as file:
            file.seek(self._read)
            self._read += len(content := file.read())
        return self._decoder.decode(content)
