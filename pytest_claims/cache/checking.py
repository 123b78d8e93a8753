"""Whether a result's dependencies still hold, and if not, what has changed."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_claims.cache import variables
from pytest_claims.cache.dependencies import Caller, Code, Dependencies
from pytest_claims.cache.digests import (
    ABSENT,
    Status,
    bytes_digest,
    combined,
    listing,
    outline,
    status_of,
)
from pytest_claims.cache.modules import look_up
from pytest_claims.cache.options_digest import hash_without_options
from pytest_claims.cache.outputs import Output
from pytest_claims.cache.places import is_environment_program, is_in_user_cache, owner_of
from pytest_claims.cache.project import Project
from pytest_claims.cache.source import read_source
from pytest_claims.cache.store import Entry, Slot
from pytest_claims.cache.watching import Watcher
from pytest_claims.cache.workspace import Workspace

_LIBRARY = "a library"
_MANY_FILES = 200
_WORDING = {
    "variables": "${}",
    "values": "the value of {}",
    "patches": "the patch of {}",
    "modules": "where {} is imported from",
    "declared": "the depends= of {}",
    "conftests": "the set of conftests",
    "cwd": "the working directory",
    "argv": "the command line",
}
CALLERS_FIELDS = _WORDING.keys()
# These describe where a test lies. They do not outdate an output that a test elsewhere reads.
_LOCATION_WORDINGS = {_WORDING[field] for field in ("modules", "conftests", "cwd")}


class Change(NamedTuple):
    subject: str
    old: str
    new: str
    wording: str = "{}"

    @property
    def is_variable(self) -> bool:
        return self.wording == _WORDING["variables"]

    def __str__(self) -> str:
        return self.wording.replace("{}", self.subject)


def describe(changes: Iterable[Change]) -> str:
    shown = list(dict.fromkeys(map(str, changes)))
    return ", ".join(shown[:3]) + (f" and {len(shown) - 3} more" if len(shown) > 3 else "")


class Checker:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._project = workspace, workspace.project
        self._memo: dict[tuple[str, str], tuple[object, list[Change]]] = {}
        self._watcher = Watcher()

    def find(self, slot: Slot, caller: Caller) -> Entry | None:
        """The entry of a call that holds for this caller."""
        for entry in self.workspace.store.entries(slot):
            with self.workspace.lock:
                if (accepted := self.accepted(self.changes(entry, caller))) is not None:
                    return entry._replace(accepted=accepted) if accepted else entry
        return None

    def accepted(self, changes: Iterable[Change]) -> tuple[str, ...] | None:
        """The subjects of the changes, if the user has accepted them all."""
        subjects = []
        for change in changes:
            if change[:3] not in self.workspace.accepted:
                return None
            subjects.append(change.subject)
        return tuple(subjects)

    def changes(self, entry: Entry, caller: Caller | None) -> Iterator[Change]:
        """Without a caller, only those on disk."""
        yield from self.changes_in(entry.header.dependencies, caller)
        stored = self.workspace.store.dependencies(entry.header.dependencies)
        for name in stored.outdated if stored else ():
            is_present = self.workspace.outputs.get(name)
            if not (is_present and self.explain_outdated(name, str(entry.slot), caller)):
                yield Change(name, "outdated", ABSENT)
        for name, digest in entry.header.kept.items():
            if (
                now := self.workspace.digests.of(f"{self.workspace.store.outputs}/{name}")
            ) != digest:
                yield Change(name.partition("/")[2], digest, now, "{} in its output_dir()")

    def explain_outdated(
        self,
        name: str,
        reader: str,
        caller: Caller | None,
        output: Output | None = None,
        visited: frozenset[str] = frozenset(),
    ) -> str:
        """Return why the output `name` is outdated for the call in the slot `reader`, or "".

        `output` replaces the present record of the file. `visited` holds the ids of the writers
        downstream of it.
        """
        outputs = self.workspace.outputs
        if not (output := output or outputs.get(name)) or output.kind == "external":
            return ""
        if output.writer in visited:
            return ""
        is_same_function = output.call.partition("/")[0] == reader.partition("/")[0]
        if output.kind == "checkpoint" and is_same_function and output.call != reader:
            return "it is the checkpoint of a call with another seed or other arguments"
        if (writer := self.workspace.store.dependencies(output.writer)) is None:
            return "the dependencies of the call that wrote it are unknown"
        if writer.outdated:
            return writer.outdated.get(
                name, f"it was made from the outdated {min(writer.outdated)}"
            )
        if changes := self.find_writer_changes(output.writer, caller):
            return f"{describe(changes)} changed after a call wrote it"
        for upstream in sorted(self.find_outputs_read(writer)):
            if self.explain_outdated(
                upstream, output.call, caller, None, visited | {output.writer}
            ):
                return f"it was made from the outdated {upstream}"
        return ""

    def find_writer_changes(self, id: str, caller: Caller | None) -> list[Change]:
        """Return the changes to the dependencies `id` that outdate the outputs of that call."""
        outputs, stored = self.workspace.outputs, self.workspace.store.dependencies(id)
        own = {*stored.outputs, *stored.updated, *stored.inputs} if stored else set()
        # A file that is added to a directory that the call made does not outdate the others.
        listed = outputs.written.keys() & stored.folders.keys() if stored else set()
        own_directories = {name for name in listed if outputs.written[name].writer == id}
        return [
            change
            for change in self.changes_in(id, caller)
            if change.wording not in _LOCATION_WORDINGS
            and change.subject not in own_directories
            and change[:3] not in self.workspace.accepted
            and not (
                change.subject in own and (change.new == ABSENT or outputs.get(change.subject))
            )
        ]

    def find_outputs_read(self, stored: Dependencies) -> set[str]:
        """Return the names of the files in `stored` that carry another call's dependencies."""
        if not stored.files:
            return set()
        written = self.workspace.outputs.written
        names = (written.keys() & stored.files.keys()).difference(stored.inputs)
        return {name for name in names if written[name].kind != "external"}

    def reason(self, slot: Slot, caller: Caller) -> str:
        """What has changed since a call was last computed; empty if it never was."""
        store = self.workspace.store
        with self.workspace.lock:
            if entry := next(store.entries(slot), None):
                return describe(self.changes(entry, caller))
            # An edited default makes a new key, so look at the function's other entries too.
            latest = store.latest(slot.function)
            stored = latest and store.dependencies(latest.header.dependencies)
            changes = (self._code_changes(code, stored) for code in stored.code) if stored else ()
            return describe(change for each in changes for change in each)

    def library_changes(self, id: str, search_path: tuple[str, ...]) -> Iterator[Change]:
        if stored := self.workspace.store.dependencies(id):
            sites = (*map(self._project.path, stored.sites), *search_path)
            for name, then in stored.libraries.items():
                now = self.workspace.libraries.version(name, sites)
                if now != then and not (now == ABSENT and name in stored.indirect):
                    yield Change(name, then, now)

    def changes_in(self, id: str, caller: Caller | None) -> Iterator[Change]:
        if (stored := self.workspace.store.dependencies(id)) is None:
            yield Change("a damaged record of its dependencies", id, ABSENT)
            return
        for change in self._on_disk(id, stored):
            if change.new == ABSENT and is_in_user_cache(self._project.path(change.subject)):
                continue
            # Another call's output may be cleared away while that call would write the same again.
            writer = stored.writers.get(change.subject) if change.new == ABSENT else None
            if not writer or any(self.changes_in(writer, None)):
                yield change
        if caller:
            folders = (*caller.search_path, *map(self._project.path, stored.sites))
            state = folders, [*map(status_of, folders)]
            yield from self._remembered(
                id, "libraries", state, self.library_changes(id, caller.search_path)
            )
            lasting = self._of_caller(stored, caller, ("modules", "variables"))
            yield from self._remembered(id, "environment", (state, caller.variables), lasting)
            yield from self._of_caller(
                stored, caller, ("values", "patches", "declared", "conftests", "cwd", "argv")
            )

    def _remembered(
        self, id: str, part: str, state: object, changes: Iterator[Change]
    ) -> list[Change]:
        if (id, part) not in self._memo or self._memo[id, part][0] != state:
            self._memo[id, part] = state, list(changes)
        return self._memo[id, part][1]

    def _on_disk(self, id: str, stored: Dependencies) -> Iterator[Change]:
        for code in stored.code:
            yield from self._code_changes(code, stored)
        folders = [self._path(folder, stored) for folder in stored.imports]
        yield from self._remembered(
            id, "imports", [*map(status_of, folders)], self._imports(stored)
        )
        is_watchable = not self.workspace.digests.mapped_paths
        if is_watchable and len(stored.files) + len(stored.probes) > _MANY_FILES:
            paths = (self._path(name, stored) for name in (*stored.files, *stored.probes))
            yield from self._remembered(
                id, "files", self._watcher.state(id, paths), self._files(stored)
            )
        elif stored.files or stored.probes:
            yield from self._files(stored)
        for name, target in stored.links.items():
            now = os.readlink(path) if os.path.islink(path := self._path(name, stored)) else ABSENT
            if now != target:
                yield Change(name, target, now, "the link {}")
        for name, then in stored.programs.items():
            if (now := program(name, self._project)) != then:
                yield Change(name, then, now, "the program {}")
        for name, then in stored.environment_programs.items():
            if (now := hash_environment_program(name)) != then:
                yield Change(name, then, now, "the program {}")
        for name, modified in stored.modification_times.items():
            if (status := status_of(self._path(name, stored))) and status.modified != modified:
                yield Change(
                    name, str(modified), str(status.modified), "the modification time of {}"
                )
        if stored.folders or stored.updated or stored.outputs or stored.unobserved is not None:
            yield from self._among_outputs(stored)

    def _files(self, stored: Dependencies) -> Iterator[Change]:
        paths = {self._path(name, stored): name for name in stored.files}
        for path, digest in self.workspace.digests.of_all(paths).items():
            if digest != stored.files[name := paths[path]]:
                yield Change(name, stored.files[name], digest)
        for name, then in stored.probes.items():
            if (now := outline(status_of(self._path(name, stored)))) != then:
                outputs = self.workspace.outputs
                was_output = then != ABSENT and (name in stored.writers or name in outputs.written)
                if not (was_output and (now == ABSENT or outputs.is_output(name))):
                    yield Change(name, then, now)

    def _among_outputs(self, stored: Dependencies) -> Iterator[Change]:
        """The dependencies that what calls write must not disturb."""
        outputs, digest = self.workspace.outputs, self.workspace.digests.of
        for name, then in stored.folders.items():
            names = listing(path := self._path(name, stored))
            if name not in stored.output_folders and names != then:
                then, names = outputs.others_in(name, then), outputs.others_in(name, names)
            if names != then:
                new = combined(names) if os.path.isdir(path) else ABSENT
                yield Change(name, combined(then), new, "the files in {}")
        for name, origin in stored.updated.items():
            if (now := outputs.origin(name, digest(self._path(name, stored)))) != origin:
                yield Change(name, origin, now)
        for name, before in stored.outputs.items():
            if (now := digest(self._path(name, stored))) not in (
                ABSENT,
                before,
            ) and not outputs.get(name):
                yield Change(name, before, now)
        if stored.unobserved is not None:
            paths = self._project.possible_inputs(code=stored.unobserved_code)
            present = {
                self._project.name(p): d for p, d in self.workspace.digests.of_all(paths).items()
            }
            seen = {*(code.file for code in stored.code), *stored.updated}
            for change in _differences(stored.unobserved, present):
                name = change.subject
                is_ignored = any(
                    fnmatchcase(name, glob) for p in stored.ignored for glob in (p, f"{p}/*")
                )
                is_output = name in outputs.written and (change.new == ABSENT or outputs.get(name))
                if not (name in seen or is_ignored or is_output):
                    yield change

    def _imports(self, stored: Dependencies) -> Iterator[Change]:
        for folder, then in stored.imports.items():
            now = look_up(self._path(folder, stored), then)
            for change in _differences(then, now):
                file = os.path.normpath(
                    f"{folder}/{now[change.subject].strip('/') or change.subject}"
                )
                yield change._replace(subject=file)

    def _code_changes(self, code: Code, stored: Dependencies) -> list[Change]:
        path = self._path(code.file, stored)
        if (content := self.workspace.digests.of(path)) == code.content:
            return []
        if (expected := stored.code_without_options.get(f"{code.file} {code.digest}")) and (
            hash_without_options(path, code.entries) == expected
        ):
            return []
        return self._remembered(
            code.file, f"{code.digest} {code.entries}", content, _parsed_changes(code, path)
        )

    def _of_caller(
        self, stored: Dependencies, caller: Caller, fields: tuple[str, ...]
    ) -> Iterator[Change]:
        for field, now in of_caller(stored, caller, self._project, fields):
            if (then := getattr(stored, field)) == now:
                continue
            changes = (
                _differences(then, now)
                if isinstance(now, dict)
                else [Change("", f"{then}", f"{now}")]
            )
            yield from (change._replace(wording=_WORDING[field]) for change in changes)

    def _path(self, name: str, stored: Dependencies) -> str:
        """In a checkout at another place, what lay beside the project may have moved with it."""
        path = self._project.path(name)
        if stored.root != self._project.root and name.startswith(("/", "~/")):
            beside = os.path.normpath(f"{self._project.root}/{os.path.relpath(path, stored.root)}")
            return beside if os.path.exists(beside) else path
        return path


def of_caller(
    stored: Dependencies, caller: Caller, project: Project, fields: Iterable[str]
) -> Iterator[tuple[str, Any]]:
    """What a caller gives, of all that a call was seen to use, by the field that holds it."""
    for field in fields:
        match field:
            case "variables":
                layers = variables.without_presets(caller.variables, stored.presets)
                counted = variables.hash_variables(
                    stored.variable_names, stored.project_variable_names, layers
                )
                yield (
                    field,
                    {
                        n: d
                        for n, d in counted.items()
                        if not any(fnmatchcase(n, p) for p in stored.ignored)
                    },
                )
            case "values":
                yield (
                    field,
                    {
                        f"{file}::{name}": fingerprint
                        for file, names in stored.value_names.items()
                        for name, fingerprint in caller.changed_values(
                            project.path(file), names
                        ).items()
                    },
                )
            case "patches":
                patched = caller.patched().items()
                yield field, {n: f for n, f in patched if n.partition(".")[0] in stored.packages}
            case "modules":
                yield field, _locate(stored.modules, caller.search_path, project)
            case "declared":
                yield field, {function: caller.declared(function) for function in stored.declared}
            case "conftests" if caller.conftests is not None:
                yield field, list(caller.conftests)
            case "cwd" if stored.cwd is not None:
                yield field, project.name(caller.cwd)
            case "argv" if stored.argv is not None:
                yield field, caller.argv[1:]


def program(name: str, project: Project) -> str:
    """Where `PATH` leads, if that is to a program of the user's or of the virtual environment."""
    if not (path := shutil.which(name)):
        return ""
    if is_environment_program(path := os.path.abspath(path)):
        return "the environment"
    return project.name(path) if owner_of(path) == "user" else ""


def hash_environment_program(name: str) -> str:
    """Return a digest of the program `name` in the virtual environment's `bin/`, or ABSENT."""
    path = os.path.join(sys.prefix, "bin", name)
    return _hash_program(path, status_of(path))


@lru_cache(maxsize=64)
def _hash_program(path: str, status: Status | None) -> str:
    with suppress(OSError):  # a script's shebang line holds the environment's location
        return bytes_digest(Path(path).read_bytes().replace(os.fsencode(sys.prefix), b""))
    return ABSENT


def _locate(
    modules: Mapping[str, str], search_path: Iterable[str], project: Project
) -> dict[str, str]:
    """A name that is not empty in `modules` is one that the user imports, so it matters if
    absent.
    """
    found: dict[str, str] = {}
    for folder in search_path:
        if (owner := owner_of(folder)) != "system":
            for name, result in look_up(folder, modules.keys() - found.keys()).items():
                if result.strip("/"):
                    found[name] = (
                        project.name(folder) if owner == "user" else _LIBRARY * bool(modules[name])
                    )
    return {name: found.get(name, ABSENT * bool(then)) for name, then in modules.items()}


def _parsed_changes(code: Code, path: str) -> Iterator[Change]:
    part = read_source(path).part(code.entries)
    if not os.path.isfile(path):
        yield Change(code.file, code.digest, ABSENT)
    elif part.digest != code.digest:
        names = [change.subject for change in _differences(code.definitions, part.definitions)]
        yield Change(
            code.file, code.digest, part.digest, "{}" + "::" * bool(names) + ", ".join(names[:3])
        )


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    changes = (
        Change(key, old.get(key, ABSENT), new.get(key, ABSENT)) for key in sorted({*old, *new})
    )
    return [change for change in changes if change.old != change.new]
