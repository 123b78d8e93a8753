"""Decides what `cache prune` and `cache clear` remove, and removes it. Nothing is unpickled."""

import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_claims.cache.checking import Change, Checker, describe
from pytest_claims.cache.checkpoints import Checkpoint, has_content, list_checkpoints
from pytest_claims.cache.locks import try_lock
from pytest_claims.cache.project import is_in_repository
from pytest_claims.cache.store import Entry, is_running
from pytest_claims.cache.workspace import Workspace

_DAY_SECONDS = 86_400

Kind = Literal["entries", "checkpoints", "leftovers"]


class Removal(NamedTuple):
    kind: Kind
    function: str
    reason: str
    paths: list[Path]


class Pruner:
    """Collects `removals`, and counts in `kept` the outdated things that stay, by the reason."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._store = workspace, workspace.store
        self._checker, self._now = Checker(workspace), time.time()
        self.entries = [*self._store.all_entries()]
        self._checkpoints = [*list_checkpoints(self._store)]
        self.removals: list[Removal] = []
        self.kept: list[tuple[Kind, str]] = []

    def select_unneeded(
        self, locked_paths: Collection[str], keep_days: float, unused_days: float | None
    ) -> None:
        """Select what is outdated and unused for `keep_days`, or just unused for `unused_days`.

        The entries at `locked_paths` stay, as does all whose data is merely unreachable, and each
        checkpoint that can resume.
        """
        keep_days = keep_days if unused_days is None else min(keep_days, unused_days)
        recent = f"used in the last {keep_days:g} days"
        selected_entries, selected_checkpoints = {}, {}
        for entry in self.entries:
            age_days, changes = self._get_age_days(entry.path), self._find_changes(entry)
            if not changes and (unused_days is None or age_days <= unused_days):
                continue
            if entry.path in locked_paths:
                self.kept.append(("entries", "needed by a lock"))
            elif changes and self._is_unreachable(changes, entry.header.dependencies):
                self.kept.append(("entries", "data unreachable"))
            elif age_days <= keep_days:
                self.kept.append(("entries", recent))
            else:
                selected_entries[entry.path] = (
                    f"{describe(changes)} changed"
                    if changes
                    else f"unused for {unused_days:g} days"
                )
        for checkpoint in self._checkpoints:
            if not (reason := self._explain_unresumable(checkpoint)):
                self.kept.append(("checkpoints", "can resume"))
            elif self._get_age_days(self._store.private / checkpoint.name) <= keep_days:
                self.kept.append(("checkpoints", recent))
            else:
                selected_checkpoints[checkpoint.name] = reason
        self._select(selected_entries, selected_checkpoints)
        # Without `flock` between nodes, only its age tells that a directory is not in use.
        self._select_leftovers(max(keep_days, 1))

    def select_all(self, function: str | None) -> None:
        """Select the entries and checkpoints of `function`, or else all that is not in use."""
        self._select(
            {e.path: "cleared" for e in self.entries if function in (None, e.slot.function)},
            {c.name: "cleared" for c in self._checkpoints if function in (None, c.function)},
        )
        if function is None:
            self._select_leftovers(0)

    def remove_selected(self) -> None:
        for path in (path for removal in self.removals for path in removal.paths):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
            if not {"results", "checkpoints"}.isdisjoint(path.parts[-5:-4]):
                with suppress(OSError):
                    path.parent.rmdir()
                    path.parent.parent.rmdir()
        for path in self._store.private.glob("locks/*"):  # one for each call that was ever made
            if path.is_file() and (release := try_lock(path)):
                path.unlink(missing_ok=True)
                release()
        self._remove_unused_dependencies()
        self._workspace.forget_absent_files()
        self._workspace.save_digests()

    def _select(self, entries: dict[str, str], checkpoints: dict[str, str]) -> None:
        """Both map a name to a reason. An output directory goes with the last that refers to it."""
        store, removed_entries = self._store, [e for e in self.entries if e.path in entries]
        removed_checkpoints = [
            each
            for each in self._checkpoints
            if each.name in checkpoints
            if not (each.pending and is_running(store.private / "running" / each.pending))
        ]
        self.entries = [entry for entry in self.entries if entry.path not in entries]
        self._checkpoints = [each for each in self._checkpoints if each not in removed_checkpoints]
        excluded_ids = self._get_needed_output_ids()

        def take_outputs(ids: set[str]) -> list[Path]:
            paths = [store.outputs / id for id in ids - excluded_ids]
            excluded_ids.update(ids)
            return paths

        for entry in removed_entries:
            paths = [Path(entry.path), *take_outputs(_get_output_ids([entry]))]
            self.removals.append(
                Removal("entries", entry.slot.function, entries[entry.path], paths)
            )
        for each in removed_checkpoints:
            paths = [store.private / each.name, *take_outputs({each.id})]
            self.removals.append(
                Removal("checkpoints", each.function, checkpoints[each.name], paths)
            )

    def _select_leftovers(self, keep_days: float) -> None:
        """Select damaged entries, and the directories of killed calls, that nothing refers to."""
        store = self._store
        known = {path for removal in self.removals for path in removal.paths}
        known |= {Path(entry.path) for entry in self.entries}
        known |= {store.outputs / id for id in self._get_needed_output_ids()}
        known |= {store.private / "running" / each.pending for each in self._checkpoints}
        running = {path for path in store.private.glob("running/*") if is_running(path)}
        known |= running | {store.outputs / path.name for path in running}
        for pattern, reason in (
            ("results/*/*/*/*", "damaged"),
            ("outputs/*", "the output of a killed call, or of a replaced entry"),
            ("running/*", "the logs of a killed call"),
        ):
            # A template's directory is not locked, and is in use if any call runs.
            for path in set(store.private.glob(pattern)) - known:
                if self._get_age_days(path) > keep_days and not (
                    running and (path / "log").exists()
                ):
                    self.removals.append(Removal("leftovers", "", reason, [path]))

    def _get_needed_output_ids(self) -> set[str]:
        return _get_output_ids(self.entries) | {each.id for each in self._checkpoints}

    def _get_age_days(self, path: Path | str) -> float:
        times = [status.st_mtime for status in list_statuses(Path(path))]
        return max(self._now - max(times, default=self._now), 1e-9) / _DAY_SECONDS

    def _find_changes(self, entry: Entry) -> list[Change]:
        changes = [*self._checker.changes(entry, None)]
        return [] if self._checker.accepted(changes) is not None else changes

    def _explain_unresumable(self, checkpoint: Checkpoint) -> str:
        stored = self._store.dependencies(checkpoint.dependencies)
        if not (stored and checkpoint.is_resumable):
            return "it cannot resume"
        if not has_content(self._store.outputs / checkpoint.id):
            return "it is empty"
        # A killed attempt's own outputs may still look like changes to a directory.
        inputs = {*stored.files, *(code.file for code in stored.code)}
        changes = self._checker.changes_in(checkpoint.dependencies, None)
        relevant = [change for change in changes if change.subject in inputs]
        if self._checker.accepted(relevant) is not None:
            return ""
        is_unreachable = self._is_unreachable(relevant, checkpoint.dependencies)
        return "" if is_unreachable else f"{describe(relevant)} changed"

    def _is_unreachable(self, changes: list[Change], id: str) -> bool:
        """Return whether all `changes` could come from a disk that is not mounted."""
        if not (stored := self._store.dependencies(id)):
            return False
        own_code = {code.file for code in stored.code if is_in_repository(code.file)}
        for change in changes:
            path = self._workspace.project.path(change.subject)
            is_missing = not os.access(path, os.R_OK) or (
                os.path.isdir(path) and not has_content(Path(path))
            )
            if not is_missing or change.subject in own_code or "output_dir()" in change.wording:
                return False
        return True

    def _remove_unused_dependencies(self) -> None:
        """Those of the calls that wrote the project's files stay, or the files become outdated."""
        store = self._store
        pending = [entry.header.dependencies for entry in store.all_entries()]
        pending += [checkpoint.dependencies for checkpoint in list_checkpoints(store)]
        pending += [output.writer for output in self._workspace.outputs.written.values()]
        needed: set[str] = set()
        while pending:
            if (id := pending.pop()) not in needed:
                needed.add(id)
                pending += stored.writers.values() if (stored := store.dependencies(id)) else ()
        has_calls = has_content(store.private / "running")
        for path in store.private.glob("dependencies/*"):
            if path.name not in needed and not (has_calls and self._get_age_days(path) < 7):
                path.unlink(missing_ok=True)


def list_statuses(path: Path) -> Iterator[os.stat_result]:
    """Yield the status of `path` and of all below it. Links are not followed."""
    names = (
        f"{top}/{name}"
        for top, directories, files in os.walk(path)
        for name in (*directories, *files)
    )
    for name in (str(path), *names):
        with suppress(OSError):
            yield os.lstat(name)


def _get_output_ids(entries: Iterable[Entry]) -> set[str]:
    return {name.partition("/")[0] for entry in entries for name in entry.header.kept}
