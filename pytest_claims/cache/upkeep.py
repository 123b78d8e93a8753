"""Reports the cache's size, and accepts changes. Nothing here unpickles an entry."""

import os
import sys
from collections import Counter
from typing import NamedTuple

from pytest_claims.cache.checking import Checker
from pytest_claims.cache.checkpoints import list_checkpoints
from pytest_claims.cache.libraries import canonical_name
from pytest_claims.cache.store import Entry, Store
from pytest_claims.cache.workspace import Workspace


class Size(NamedTuple):
    entries: int
    bytes: int


def sizes(store: Store) -> dict[str, Size]:
    """By function, with their output folders."""
    counts, lengths, counted = Counter[str](), Counter[str](), set[str]()
    for entry in store.all_entries():
        kept = (os.path.realpath(store.outputs / name) for name in entry.header.kept)
        paths = {entry.path, *kept} - counted
        counted |= paths
        counts[entry.slot.function] += 1
        lengths[entry.slot.function] += sum(map(os.path.getsize, filter(os.path.isfile, paths)))
    return {name: Size(count, lengths[name]) for name, count in sorted(counts.items())}


def current_entries(workspace: Workspace) -> list[Entry]:
    """Return the entries whose code and data are unchanged, and that read no outdated output."""
    checker, store = Checker(workspace), workspace.store
    return [
        entry
        for entry in store.all_entries()
        if checker.accepted(checker.changes(entry, None)) is not None
        if not getattr(store.dependencies(entry.header.dependencies), "outdated", None)
    ]


def accept(workspace: Workspace, name: str) -> int:
    """Excuse the present change of a library, file or folder; return how many it concerns."""
    checker, path = Checker(workspace), workspace.project.name(os.path.realpath(name))
    acceptances, concerned = set(), 0
    store = workspace.store
    subjects = [(e.header.dependencies, checker.changes(e, None)) for e in store.all_entries()]
    subjects += [
        (c.dependencies, checker.changes_in(c.dependencies, None)) for c in list_checkpoints(store)
    ]
    for id, disk_changes in subjects:
        libraries = checker.library_changes(id, tuple(sys.path))
        changes = [change for change in libraries if change.subject == canonical_name(name)]
        changes += [c for c in disk_changes if (c.subject + "/").startswith(path + "/")]
        acceptances |= {change[:3] for change in changes}
        concerned += bool(changes)
    workspace.accept(sorted(acceptances))
    return concerned
