"""Finds the checkpoint that a call with `resume=True` may continue from."""

from pathlib import Path
from typing import NamedTuple

from pytest_claims.cache.accesses import Access, Fact
from pytest_claims.cache.checking import Change, Checker, describe
from pytest_claims.cache.checkpoints import Checkpoint, has_content, list_checkpoints
from pytest_claims.cache.dependencies import Dependencies
from pytest_claims.cache.digests import status_of
from pytest_claims.cache.libraries import library_of
from pytest_claims.cache.locks import try_lock
from pytest_claims.cache.places import site_of
from pytest_claims.cache.store import Slot, Store
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.attempt_recorder import (
    TRACE_SUFFIXES,
    load_facts,
    make_dry_workspace,
)
from pytest_claims.compute.calls import Request
from pytest_claims.compute.given import Given
from pytest_claims.compute.kernel_observer import FULL_TRACE
from pytest_claims.compute.python_observer import read_facts


class Resumption(NamedTuple):
    checkpoint: Checkpoint | None = None
    """The one to continue from, or else the latest, or None if the call has none."""
    obstacle: str = ""
    """Why `checkpoint` cannot be resumed."""


def is_in_use(store: Store, checkpoint: Checkpoint) -> bool:
    """Return whether an attempt's processes may still write to it. They can outlive pytest."""
    trace_path = store.private / "running" / checkpoint.pending / FULL_TRACE
    if not (checkpoint.pending and trace_path.exists()):
        return False
    if release := try_lock(trace_path):
        release()
    return not release


def find_checkpoint(
    request: Request, seed: int, workspace: Workspace, *, is_dry: bool = False
) -> Resumption:
    """Return the latest checkpoint whose dependencies hold for `request`, if there is one.

    A killed attempt's dependencies are completed from its trace, and stored unless `is_dry`.
    """
    store, latest = workspace.store, Resumption()
    for checkpoint in list_checkpoints(store, request.batch(seed)):
        if not has_content(store.outputs / checkpoint.id):
            continue
        view = make_dry_workspace(workspace)
        id = _complete_dependencies(checkpoint, request.given, view)
        obstacle = _find_obstacle(checkpoint, id, request.given, view)
        if not obstacle:
            if checkpoint.pending and not is_dry:
                checkpoint.dependencies = _complete_dependencies(
                    checkpoint, request.given, workspace
                )
                checkpoint.pending = ""
                store.write_table(checkpoint.name, checkpoint)
            return Resumption(checkpoint)
        latest = latest if latest.checkpoint else Resumption(checkpoint, obstacle)
    return latest


def has_checkpoint_in_use(store: Store, slot: Slot) -> bool:
    return any(is_in_use(store, checkpoint) for checkpoint in list_checkpoints(store, slot))


def _find_obstacle(checkpoint: Checkpoint, id: str, given: Given, workspace: Workspace) -> str:
    if not (stored := workspace.store.dependencies(id)):
        return "what its last attempt used cannot be verified"
    checker, patches = Checker(workspace), given.patched()
    with workspace.lock:
        changes = [*checker.changes_in(id, given)]
    changes += [
        Change(name, "", "", "the patch of {}")
        for name in sorted({*patches, *checkpoint.patches})
        if patches.get(name) != checkpoint.patches.get(name)
    ]
    # A result cannot depend on two contents of one data file, so that change cannot be accepted.
    is_data_changed = any(change.subject in stored.files for change in changes)
    if is_data_changed or checker.accepted(changes) is None:
        return f"{describe(changes)} changed"
    return ""


def _complete_dependencies(checkpoint: Checkpoint, given: Given, workspace: Workspace) -> str:
    """Return the id of all that the attempts used, or an empty string if that is in doubt."""
    if not checkpoint.pending:
        return checkpoint.dependencies
    directory = Path(workspace.store.private, "running", checkpoint.pending)
    snapshot = workspace.store.dependencies(checkpoint.dependencies)
    if not (snapshot and (directory / FULL_TRACE).exists()):
        return ""
    try:
        facts = load_facts(directory, given.variables)
        observed = [*read_facts(str(directory), TRACE_SUFFIXES)]
    except Exception:  # damaged, or pickled by another release
        return ""
    if any(_is_replaced_library(fact, snapshot) for fact in observed):
        return ""
    facts.inherited.append(checkpoint.dependencies)
    _, trace = facts.build_traces(observed)
    # The snapshot has these files' digests, so a new status alone is no change.
    digested = {*snapshot.files, *(code.file for code in snapshot.code)}
    written = {a.path for a in trace.accesses if a.action in ("write", "append", "link")}
    trace.accesses = [
        access._replace(status=status_of(access.path))
        if access.path not in written and workspace.project.name(access.path) in digested
        else access
        for access in trace.accesses
    ]
    return facts.derive_dependencies(trace, workspace)


def _is_replaced_library(fact: Fact, snapshot: Dependencies) -> bool:
    """Return whether `fact` read a library, after the last snapshot, that has changed since."""
    if not (isinstance(fact, Access) and fact.action == "read" and site_of(fact.path)):
        return False
    if (library := library_of(fact.path)) and library[0] in snapshot.libraries:
        return False
    then, now = fact.status, status_of(fact.path)
    return bool(then and (not now or (then.size, then.modified) != (now.size, now.modified)))
