"""The back end that computes on this machine, each call in a clean process."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from pytest_claims.cache.checkpoints import Checkpoint
from pytest_claims.cache.locks import try_lock
from pytest_claims.cache.places import owner_of
from pytest_claims.cache.store import Entry
from pytest_claims.cache.trace import Trace
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute import devices, saving
from pytest_claims.compute.attempt import Attempt
from pytest_claims.compute.jobs import Cancelled, Events, Job, Release
from pytest_claims.compute.killed_attempts import recover_outputs
from pytest_claims.compute.resuming import find_checkpoint, has_checkpoint_in_use
from pytest_claims.compute.supervisor import Supervisor
from pytest_claims.compute.templates import Templates
from pytest_claims.errors import ClaimsError

_WORTH_PRELOADING_SECONDS = 60
_SLOW_IMPORT_SECONDS = 2
_MOST_COLLISIONS = 5


class Local:
    def __init__(
        self,
        workspace: Workspace,
        supervisor: Supervisor,
        events: Events,
        *,
        by_kernel: bool = True,
        borrow: Callable[[], Release | None] = lambda: None,
        workers: int = 1,
        vet: Callable[[Trace], None] = lambda imports: None,
    ) -> None:
        """It has room for one call, and for one more each time that `borrow` finds an idle worker.

        `vet` sees what a template has imported before each call, and may raise.
        """
        self._vet = vet
        self._one_at_a_time: set[str] = set()
        """The functions whose calls have collided."""
        self._workspace, self._supervisor, self._events = workspace, supervisor, events
        self._templates = Templates(supervisor, workspace, by_kernel=by_kernel)
        self._own, self._borrow, self._workers = threading.Lock(), borrow, workers

    def capacity(self) -> int:
        return self._workers

    def reserve(self) -> Release | None:
        return self._own.release if self._own.acquire(blocking=False) else self._borrow()

    def close(self) -> None:
        self._templates.close()

    def compute(self, job: Job, inner: Callable[[Job], Entry]) -> list[Entry]:
        name, collisions = job.request.name, 0
        if owner_of(root := self._workspace.project.root) != "user":
            raise ClaimsError(
                f"{root} is among the system's or the libraries' files, whose changes would go "
                "unseen: move the project"
            )
        with devices.assigned(job, self._events):
            while True:
                try:
                    with ExitStack() as stack:
                        if name in self._one_at_a_time:
                            stack.callback(self._take_turn(job))
                        if entries := self._attempt(job, inner):
                            return entries
                except saving.Collision as collision:
                    self._one_at_a_time.add(name)
                    said = f"calls of {name}() overwrite each other's {collision}"
                    if (collisions := collisions + 1) == _MOST_COLLISIONS:
                        raise ClaimsError(f"{said}: write it in output_dir()") from None
                    self._events.note(f"{said}, so they take turns: write it in output_dir()")

    def _attempt(self, job: Job, inner: Callable[[Job], Entry]) -> list[Entry] | None:
        """None if it has to be made again."""
        templates, workspace = self._templates, self._workspace
        recover_outputs(workspace)
        resumed = self._find_checkpoint(job) if job.request.options.resume else None
        with (
            templates.template(job) as template,
            Attempt(job, template, workspace, resumed) as attempt,
        ):
            job.folder = attempt.folder
            self._events.placed(job, f"output in {workspace.project.name(str(attempt.folder))}")
            self._vet(template.trace)
            if template.obstacle and template.seconds > _SLOW_IMPORT_SECONDS:
                said = f"each call of {job.request.name}() repeats its imports"
                self._events.note(f"{said}, since they {template.obstacle}")
            attempt.make(self._supervisor, inner, self._events)
            if attempt.interruption:
                templates.stop_preloading(job)  # drops the template, which may have been signalled
            elif template.was_preloaded_too_soon(attempt.own_trace):
                attempt.discard()
                templates.stop_preloading(job)
                return None
            # A killed attempt could not tell that it was preloaded too soon.
            is_short = attempt.seconds < _WORTH_PRELOADING_SECONDS
            if is_short and attempt.finished and not job.request.options.resume:
                templates.learn(job, attempt.finished.imported)
            return saving.save(attempt, workspace, self._events)

    def _find_checkpoint(self, job: Job) -> Checkpoint | None:
        request, store = job.request, self._workspace.store
        while has_checkpoint_in_use(store, request.batch(job.seed)):
            self._events.placed(job, "waiting for its last attempt to end")
            job.pause()
        checkpoint, obstacle = find_checkpoint(request, job.seed, self._workspace)
        if checkpoint and obstacle:
            self._events.note(
                f"{request.shown(job.seed)} starts over, since {obstacle}; the old checkpoint is "
                f"kept in {store.outputs / checkpoint.id}"
            )
            return None
        if checkpoint:
            self._events.note(f"resumed {request.name} from its output_dir()")
        return checkpoint

    def _take_turn(self, job: Job) -> Release:
        """A call made ahead could overwrite the file before the test has read it, so none is."""
        if not job.chain[0].is_awaited:
            raise Cancelled
        if any(outer.request.name in self._one_at_a_time for outer in job.chain[:-1]):
            return lambda: None
        while not (release := try_lock(self._workspace.store.private / "locks" / "turn")):
            job.pause()
        return release
