"""From an attempt at a call to its entries, or to the error that it ended in."""

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_claims.cache.accesses import Access
from pytest_claims.cache.project import is_in_repository
from pytest_claims.cache.store import Entry, Header, is_running
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.attempt import Attempt
from pytest_claims.compute.jobs import CallFailed, Cancelled, Events, Job
from pytest_claims.compute.kernel_observer import WRITES
from pytest_claims.compute.python_observer import read_facts
from pytest_claims.compute.receiving import refusal
from pytest_claims.compute.signals import CallInterrupted, format_signal, get_interrupt_signals
from pytest_claims.compute.templates import ending
from pytest_claims.errors import ClaimsError

_POOLED = (
    "{}() started several Python processes at once. Each is seeded, but which takes which task is "
    "up to chance: pass `seed` to whatever draws in them"
)


class Collision(Exception):
    """Holds a file that a call needed back, and that another call wrote in the meantime."""


def save(attempt: Attempt, workspace: Workspace, events: Events) -> list[Entry]:
    """Even a call that failed has left outputs, which must not be taken for inputs."""
    job, finished = attempt.job, attempt.finished
    texts = {text for result in finished.results for text in result.texts} if finished else set()
    has_returned = bool(finished and finished.results)
    if has_returned:  # so it caught their exceptions, and its result depends on those
        attempt.facts.inherited += attempt.failed_inner
    with workspace.lock:
        others = _written_by_others(attempt, workspace)
        id = attempt.facts.derive_dependencies(attempt.trace, workspace, texts)
    job.dependencies = used = workspace.store.dependencies(id)
    assert used is not None
    shared = others & {*used.outputs, *used.updated, *used.files}
    try:
        _raise_if_interrupted(attempt)
        if shared:
            attempt.discard()
            raise Collision(min(shared))
        return _store_results(attempt, id, texts, workspace, events)
    except (ClaimsError, CallFailed) as error:
        # A call that went on without an inner call's result may have checkpointed a substitute.
        is_tainted = shared or (has_returned and attempt.has_interrupted_inner and not job.signals)
        if note := attempt.keep_checkpoint("" if is_tainted else id):
            events.note(note)
            job.output_notes.append(note)
        if job.cancelled.is_set() and not job.signals:
            raise Cancelled from None
        if isinstance(error, CallFailed):
            raise CallFailed(error.raised._replace(note=note)) from None
        raise type(error)(f"{error}\n{note}".rstrip()) from None


def _raise_if_interrupted(attempt: Attempt) -> None:
    job, finished, status = attempt.job, attempt.finished, attempt.status
    if attempt.interruption:
        if finished and finished.error:
            job.messages.put(("stderr", finished.error.text))
        raise CallInterrupted(
            f"{job.request.shown(job.seed)} {attempt.interruption}, so no result is stored: "
            "run again"
        )
    if finished is None:
        shown = job.request.shown(job.seed)
        if status and -status in get_interrupt_signals():
            raise CallInterrupted(f"{shown} was killed by {format_signal(-status)}: run again")
        kind = CallInterrupted if status in (None, -signal.SIGKILL) else ClaimsError
        raise kind(f"{shown} {ending(status)}")


def _store_results(
    attempt: Attempt, id: str, texts: set[str], workspace: Workspace, events: Events
) -> list[Entry]:
    job, finished, checkpoint = attempt.job, attempt.finished, attempt.checkpoint
    assert finished is not None
    request, results = job.request, finished.results
    _refuse_what_was_not_sent(job, workspace)
    if finished.error:
        raise CallFailed(finished.error)
    for note in (
        *finished.notes,
        *[_POOLED.format(request.name)] * ("pooled" in attempt.trace.events),
    ):
        events.note(note)
    with workspace.lock:
        kept = _kept(attempt, texts, workspace)
    shared_fields: dict[str, Any] = {
        "seconds": round(checkpoint.seconds / len(results), 3),
        "hardware": finished.hardware,
        "kept": kept,
        "inner": checkpoint.inner,
        "attempts": max([checkpoint.attempts, *(e.header.attempts for e in attempt.inner)]),
    }
    headers = (
        Header(id, each.size, each.checksum, each.fingerprint, **shared_fields) for each in results
    )
    slots = map(request.slot, request.options.batch_of(job.seed))
    paths = (Path(each.path) for each in results)
    entries = [*map(workspace.store.save, slots, headers, paths, strict=False)]
    attempt.note_stored()
    return entries


def _written_by_others(attempt: Attempt, workspace: Workspace) -> set[str]:
    """The project's files that this call wrote, and that another one did while it ran."""
    project = workspace.project

    def written(facts: Iterable[object]) -> set[str]:
        names = (
            project.name(a.path) for a in facts if isinstance(a, Access) and a.action == "write"
        )
        return set(filter(is_in_repository, names))

    ours = {
        n
        for n in written(attempt.own_trace.accesses)
        if not project.path(n).startswith(project.cache)
    }
    if not ours:
        return set()
    theirs = set()
    for folder in workspace.store.private.glob("running/*"):
        if folder not in (job.folder for job in attempt.job.chain) and is_running(folder):
            with suppress(OSError):
                theirs |= written(read_facts(str(folder), (".facts", WRITES)))
    inner = {entry.header.dependencies for entry in attempt.job.inner_entries}
    now, before = workspace.outputs.written, attempt.outputs_before
    theirs |= {
        n
        for n in ours & now.keys()
        if now[n] != before.get(n) and now[n].writer not in inner
        if now[n].call != attempt.facts.slot  # as noted by a node that took it for killed
    }
    return ours & theirs


def _kept(attempt: Attempt, texts: set[str], workspace: Workspace) -> dict[str, str]:
    """Its own files in the store, and those of inner calls that its result names."""
    top = f"{workspace.store.outputs}/"
    contents = _contents(str(attempt.output_dir), ())
    kept = {path.removeprefix(top): d for path, d in workspace.digests.of_all(contents).items()}
    named = {text.removeprefix(top).partition("/")[0] for text in texts if text.startswith(top)}
    inner = (item for entry in attempt.inner for item in entry.header.kept.items())
    return kept | {name: digest for name, digest in inner if name.partition("/")[0] in named}


def _contents(path: str, above: tuple[str, ...]) -> Iterator[str]:
    """Files and empty folders. A link to a folder is followed only within the topmost one."""
    real = os.path.realpath(path)
    if os.path.isfile(real):
        yield path
    elif os.path.isdir(real) and real not in above and Path(real).is_relative_to([*above, real][0]):
        found = [
            p for name in os.listdir(real) for p in _contents(f"{path}/{name}", (*above, real))
        ]
        yield from found or [path]


def _refuse_what_was_not_sent(job: Job, workspace: Workspace) -> None:
    given, used = job.request.given, job.dependencies
    assert used is not None
    everything = {name: sent for name, (_, sent) in given.patches.items()}
    for values in (given.setup.values, given.values or {}):
        for file, names in values.items():
            everything |= {
                f"{workspace.project.name(file)}::{n}": sent for n, sent in names.items()
            }
    for name, sent in everything.items():
        if sent.obstacle and (name in used.values or name in used.patches):
            raise refusal(name, sent.obstacle)
