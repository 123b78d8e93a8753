"""Sorts the paths that a call touched into its inputs and its outputs."""

import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator

from pytest_claims.cache.accesses import Access
from pytest_claims.cache.dependencies import Dependencies
from pytest_claims.cache.digests import (
    ABSENT,
    FOLDER,
    UNKNOWN,
    Status,
    bytes_digest,
    outline,
    status_of,
)
from pytest_claims.cache.external_files import drop_tracking_store_reads
from pytest_claims.cache.places import owner_of
from pytest_claims.cache.project import is_in_repository
from pytest_claims.cache.workspace import Workspace

_WRITES = {"write", "append", "link"}
_READS = {"read", "run"}


class Data:
    def __init__(
        self,
        accesses: dict[str, list[Access]],
        workspace: Workspace,
        is_ignored: Callable[[str], bool],
    ) -> None:
        self._workspace, self._name = workspace, workspace.project.name
        self._accesses = {
            path: seen
            for path, seen in drop_tracking_store_reads(accesses).items()
            if not is_ignored(path) and (seen[-1].action != "run" or owner_of(path) == "user")
        }
        self._is_ignored = is_ignored
        self.uses_cwd = False
        self.read: dict[str, Status] = {}
        """The files that it only read, and their status at the time."""
        self.preexisting: set[str] = set()
        """The files whose content from before the call it used, even if it then changed them."""
        self.written: dict[str, str] = {}
        """What it changed, with the digest that it had before any call updated it, if that counts.
        """
        self._touched = {p for p, seen in self._accesses.items() if _actions(seen) & _WRITES}
        self._created = {p for p in self._touched if self._is_created(self._accesses[p])}
        self._written_in = set(_parents(self._touched))
        self._root_paths: set[str] = set()

    def sort_into(self, found: Dependencies, search_folders: Iterable[str]) -> None:
        """`search_folders` are those of `PATH`, where a miss says nothing."""
        project, outputs = self._workspace.project, self._workspace.outputs
        roots = [project.root, project.cache, project.path("~/"), tempfile.gettempdir()]
        roots += [*sys.path, sys.prefix, sys.base_prefix, sys.executable]
        roots += [*map(os.path.realpath, roots)]
        inside = (f"{path.rstrip('/')}/x" for path in roots)
        self._root_paths = {*_parents(inside), *self._written_in}
        # That these exist says nothing: they are on the way elsewhere, or would have been made.
        passed = {*self._touched, *self._root_paths, *_parents(self._accesses)}
        searched = set(search_folders) - {project.root}
        read_in = set(_parents(p for p, seen in self._accesses.items() if _actions(seen) & _READS))
        for path, seen in self._accesses.items():
            name, first = self._name(path), seen[0]
            if self._was_written(path, seen):
                self._sort_output(path, seen, found)
                if path in self.written and path in read_in and "list" in _actions(seen):
                    found.folders[name] = []  # all its entries are outputs, as of a download
                continue
            # The earliest of each, so that a change between two reads shows.
            done = {access.action: access for access in reversed(seen)}
            status = next((a.status for a in seen if a.action in _READS and a.status), None)
            if (link := done.get("probe link")) and link.content:
                is_ours = is_in_repository(name) or path not in passed
                if is_ours and self._name(str(link.content)) != name:  # not to the root's alias
                    found.links[name] = str(link.content)
            if listed := done.get("list"):
                names = listed.content if isinstance(listed.content, list) else []
                own = (n for n in names if f"{path}/{n}" not in self._created)
                found.folders[name] = list(own)
            elif status and stat.S_ISREG(status.mode):
                self.read[path] = status
                self.preexisting.add(path)
            elif path in passed if first.status else os.path.dirname(path) in searched:
                continue
            else:
                found.probes[name] = outline(first.status)
            self.uses_cwd = self.uses_cwd or any(access.is_relative for access in seen)
            if (output := outputs.written.get(name)) and outputs.is_output(name):
                found.writers[name] = output.writer
        for path in self._created:  # a folder that was renamed brings its files along
            for folder, subfolders, files in os.walk(path):
                for each in (*subfolders, *files):
                    if self._name(inner := f"{folder}/{each}") not in outputs.written:
                        self.written.setdefault(inner, "")
        consumed = set(_parents(p for p in map(project.path, found.writers) if p in self.read))
        for name in found.folders:
            if (path := project.path(name)) in consumed and path not in self._written_in:
                found.output_folders.append(name)

    def digests_of_read(self) -> dict[str, str]:
        """Return the digest of each file in `read`, or UNKNOWN if it changed during the call."""
        digests = self._workspace.digests
        result = digests.of_all(self.read, self.read)
        for path in [path for path, digest in result.items() if digest == UNKNOWN]:
            contents = self._get_captured_contents(path)
            original = {c if isinstance(c, str) else bytes_digest(c) for c in contents}
            if not original and (known := digests.known.get(path)) and known[0] == self.read[path]:
                original = {known[1]}
            if original == {digests.of(path)}:  # only its status changed
                result[path] = original.pop()
        return result

    def get_script_source(self, path: str) -> bytes | None:
        """Return the content that the Python file `path` had at every read, if it was captured."""
        match [*self._get_captured_contents(path)]:
            case [bytes(source)]:
                return source
        return None

    def get_modification_times(self) -> dict[str, int]:
        """Return, by name, the modification times that the call may have compared.

        These are of the data files that it probed, and of the directories that it found by listing.
        Source files and their directories are excluded: saving a comment or bytecode changes those.
        """
        sources = {path for path in self._accesses if path.endswith(".py")}
        excluded = {*self._root_paths, *sources, *map(os.path.dirname, sources)}
        return {
            self._name(path): status.modified
            for path, seen in self._accesses.items()
            if (status := seen[0].status) and _actions(seen) & {"probe", "probe link"}
            if path not in excluded and not self.is_output(path)
            if stat.S_ISREG(status.mode) or "list" in self.get_actions(os.path.dirname(path))
        }

    def get_actions(self, path: str) -> set[str]:
        return _actions(self._accesses.get(path, ()))

    def was_searched_for(self, path: str) -> bool:
        """Return whether the call could have found a file at `path` before it wrote one."""
        first_action = self._accesses[path][0].action if path in self._accesses else "write"
        return first_action not in _WRITES or any(
            "list" in self.get_actions(parent) for parent in _parents([path])
        )

    def _get_captured_contents(self, path: str) -> set[str | bytes]:
        reads = (access for access in self._accesses[path] if access.action == "read")
        return {access.content for access in reads if isinstance(access.content, str | bytes)}

    def named_by(self, texts: Iterable[str], cwd: str) -> set[str]:
        """The outputs whose path, or whose folder's, is among a result's strings."""
        named = {os.path.normpath(os.path.join(cwd, text)) for text in texts if text.strip("./")}
        named.discard(cwd)
        logs = {p for p in self.written if "write" not in _actions(self._accesses.get(p, ()))}
        inside = {
            p
            for p in self.written.keys() - (logs & self._accesses.keys())
            if named.intersection(_parents([p]))
        }
        known = {
            p
            for p in named
            if p in self.written or self._name(p) in self._workspace.outputs.written
        }
        return {
            path for path in inside | known if os.path.isfile(path) and not self._is_ignored(path)
        }

    def is_output(self, path: str) -> bool:
        return path in self.written or path in self._created

    def _is_created(self, seen: list[Access]) -> bool:
        return seen[0].status is None and "link" not in _actions(seen)

    def _was_written(self, path: str, seen: list[Access]) -> bool:
        if path in self._touched:
            before, now = seen[0].status, status_of(path)
            stays_folder = outline(before) == outline(now) == FOLDER
            return before is None or (now != before and not stays_folder)
        return bool(self._created) and not self._created.isdisjoint(_parents([path]))

    def _sort_output(self, path: str, seen: list[Access], found: Dependencies) -> None:
        name, first, actions = self._name(path), seen[0], _actions(seen)
        now = outline(status_of(path))
        if now == ABSENT and (first.status is None or path not in self._touched):
            return  # it was temporary
        self.written[path] = ""
        if FOLDER in (now, outline(first.status)):
            return
        write = next((a for a in seen if a.action in _WRITES), first)
        before = (
            ABSENT
            if first.status is None
            else write.content
            if isinstance(write.content, str)
            else UNKNOWN
        )
        if (
            first.status
            and path in self._touched
            and any(a.action in _READS for a in seen[: seen.index(write)])
        ):
            origin = self._workspace.outputs.origin(name, before)
            self.written[path] = found.updated[name] = origin
            self.preexisting.update([] if "replace" in actions else [path])
        elif actions & _READS or ("write" in actions and write is not first):
            self.written[path] = ABSENT if first.status is None else ""
            found.outputs[name] = before if name not in self._workspace.outputs.written else ABSENT
            if write is not first and actions & _READS:
                found.reusable.append(name)
        else:
            return
        self.uses_cwd |= any(access.is_relative for access in seen)


def _actions(seen: Iterable[Access]) -> set[str]:
    return {access.action for access in seen}


def _parents(paths: Iterable[str]) -> Iterator[str]:
    """Each folder above the paths, once."""
    given: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in given:
            given.add(path)
            yield path
    yield "/"
