"""Refuses a result that was computed from an outdated output, until the user resolves that.

A file that a call wrote carries that call's dependencies. A call that reads it after those have
changed may have resumed from the checkpoint of other code.
"""

import os
import shutil
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from pytest_claims.cache.checking import Checker
from pytest_claims.cache.dependencies import Caller, Dependencies
from pytest_claims.cache.digests import content_digest
from pytest_claims.cache.ignore import make_ignore_filter, remove_ignored
from pytest_claims.cache.source import read_source
from pytest_claims.cache.store import Entry
from pytest_claims.cache.workspace import Workspace
from pytest_claims.errors import ClaimsError

_MAX_LISTED_FILES = 3


class OutdatedOutputError(ClaimsError):
    """A result depends on a file that a call wrote under other dependencies."""


def format_outdated(reader: str, reasons: Mapping[str, str]) -> str:
    """Return the message for the function `reader`, given the reason for each outdated file."""
    names = sorted(reasons)
    first, remaining = names[0], len(names) - _MAX_LISTED_FILES
    listed = ", ".join(names[:_MAX_LISTED_FILES]) + f" and {remaining} more" * (remaining > 0)
    return (
        f"{reader}() reads the outdated output {listed}: {reasons[first]}. Delete it to compute "
        f"from the start, declare it an input with depends=[Path({first!r})], or exempt it with "
        f"ignore=[{first!r}]"
    )


def find_outdated_inputs(
    stored: Dependencies, reader: str, caller: Caller | None, checker: Checker
) -> dict[str, str]:
    """Return, by name, why each output that the call in the slot `reader` read is outdated now."""
    reasons = dict(stored.outdated)
    for name in checker.find_outputs_read(stored) - reasons.keys():
        # After an edit is undone, the writer that this call saw is current again.
        writer = stored.writers.get(name)
        if (reason := checker.explain_outdated(name, reader, caller)) and (
            not writer or checker.find_writer_changes(writer, caller)
        ):
            reasons[name] = reason
    return reasons


def require_current_inputs(
    entry: Entry,
    ignore: Sequence[str],
    declared_paths: Sequence[str],
    caller: Caller,
    checker: Checker,
) -> Entry:
    """Return the entry to serve in place of `entry`, given the function's present options.

    Raises `OutdatedOutputError` if the call read an outdated output that neither the patterns
    `ignore` nor `declared_paths` cover.
    """
    workspace = checker.workspace
    stored = workspace.store.dependencies(entry.header.dependencies)
    if stored is None or not (stored.files or stored.outdated):
        return entry
    with workspace.lock:
        if not (reasons := find_outdated_inputs(stored, str(entry.slot), caller, checker)):
            return entry
        # An earlier pattern that was removed could have hidden any dependency.
        patterns = [*ignore, *declared_paths] if set(stored.ignored) <= set(ignore) else []
        is_exempt = make_ignore_filter(patterns, workspace.project)
        unresolved = {n: r for n, r in reasons.items() if not is_exempt(workspace.project.path(n))}
        if unresolved:
            raise OutdatedOutputError(
                f"{format_outdated(entry.slot.function, unresolved)}. The result is kept, and is "
                "served after the second or the third"
            )
        if not stored.outdated:
            return entry
        dependencies = _apply_options(stored, ignore, declared_paths, workspace)
        return _replace_dependencies(entry, dependencies, workspace)


def _apply_options(
    stored: Dependencies, ignore: Sequence[str], declared_paths: Sequence[str], workspace: Workspace
) -> Dependencies:
    """Return the dependencies that the call would have had with these options in its source."""
    project = workspace.project
    code, value_names = [], dict(stored.value_names)
    for old in stored.code:
        part = read_source(path := project.path(old.file)).part(old.entries)
        content = content_digest(path)
        code.append(replace(old, digest=part.digest, content=content, definitions=part.definitions))
        if (names := value_names.get(old.file)) is not None:
            value_names[old.file] = sorted({*names, *part.names})
    paths = [p for top in declared_paths for p in (top, *project.files(top)) if os.path.isfile(p)]
    declared = {project.name(p): digest for p, digest in workspace.digests.of_all(paths).items()}
    result = replace(
        stored,
        code=code,
        value_names=value_names,
        files=stored.files | {n: d for n, d in declared.items() if n not in stored.updated},
        inputs=sorted({*stored.inputs, *declared}),
        writers={name: id for name, id in stored.writers.items() if name not in declared},
        outdated={},
        code_without_options={},
    )
    return remove_ignored(result, ignore, project)


def _replace_dependencies(entry: Entry, dependencies: Dependencies, workspace: Workspace) -> Entry:
    store, old_id = workspace.store, entry.header.dependencies
    new_id = store.save_dependencies(dependencies)
    directory = store.new_folder()
    with store.writing():
        os.truncate(shutil.copyfile(entry.path, directory / "result"), entry.header.size)
        header = replace(entry.header, dependencies=new_id)
        new_entry = store.save(entry.slot, header, directory / "result")
        directory.rmdir()
    written = workspace.outputs.written.items()
    workspace.note_outputs({n: o._replace(writer=new_id) for n, o in written if o.writer == old_id})
    return new_entry._replace(accepted=entry.accepted)
