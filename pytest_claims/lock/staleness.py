"""Whether what a locked result rests on is still as it was. Nothing of the user's is imported.

    code:FILE::NAMES      the statements of a Python file that count, given these names
    file:FILE             a file's content, with CRLF read as LF unless it is binary
    tree:FOLDER::ENDINGS  the names and contents of all files below a folder that end so
    names:FOLDER          the names of all files and folders below a folder
    folder:FOLDER         the names in a folder, apart from the outputs of `@seeded` calls
    exists:PATH           whether there is a folder, or nothing
    link:PATH             where a symbolic link points
    output:FILE           a file that calls read and write: only another's change counts
    outputs:FOLDER        the files below a folder that calls made, which are not as calls left them
    absent:FOLDER::NAMES  modules that were looked for there in vain
    modules:FOLDER::NAMES the files from which modules were imported there
    options:FILE          the settings in pytest's configuration

A digest may list alternatives, separated by `|`.
"""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from pytest_claims.cache.configuration import Configuration
from pytest_claims.cache.digests import ABSENT, combined, is_tool_file, listing, outline, status_of
from pytest_claims.cache.modules import look_up
from pytest_claims.cache.source import read_source
from pytest_claims.cache.workspace import Workspace
from pytest_claims.lock import format1, format2
from pytest_claims.lock.uses import Uses, printable, split_key

# These of pytest's settings select tests, present results or say where work is done.
_IRRELEVANT_SETTING = re.compile(
    r"(log|junit|verbosity|truncation|console|tmp_path|faulthandler|python|timeout|strict)(_.*)?"
    r"|markers|testpaths|norecursedirs|minversion|required_plugins|cache_dir|filterwarnings"
    r"|claims_(cache|dask|json|update|observer|plan|fill)"
)


class Checkout:
    """A project's files as they are now. Each is read once."""

    def __init__(self, root: Path, workspace: Workspace | None = None) -> None:
        self._root, self._given = root, workspace
        self.digest = cache(self._digest)
        self._holds = cache(self._check)
        self._format1_source = cache(self._read_format1_source)
        self._format1_data = cache(self._read_format1_data)

    def changed(self, uses: Uses) -> list[str]:
        """The files and folders that are no longer what a result used."""
        found = [
            path
            for path, used in uses.code.items()
            if self._format1_source(path).digest(used.names) != used.digest
        ]
        found += [path for path, digest in uses.data.items() if self._format1_data(path) != digest]
        for key, digest in uses.digests.items():
            if not self._holds(key, digest):
                kind, name, _ = split_key(key)
                found.append(
                    os.path.normpath(f"{name}/{self.digest(key)}") if kind == "absent" else name
                )
        self._workspace.save_digests()
        return list(dict.fromkeys(map(printable, found)))

    @cached_property
    def _configuration(self) -> Configuration:
        return Configuration(self._root)

    @cached_property
    def _workspace(self) -> Workspace:
        return self._given or Workspace(self._configuration.project)

    def _check(self, key: str, digest: str) -> bool:
        kind, name, _ = split_key(key)
        if self.digest(key) in digest.split("|"):
            return True
        return kind.removesuffix(format2.SUFFIX) == "output" and bool(
            self._workspace.outputs.get(name)
        )

    def _digest(self, key: str) -> str:
        kind, name, names = split_key(key)
        workspace = self._workspace
        path = workspace.project.path(name)
        match kind:
            case "code":
                return read_source(path).part(names).digest
            case "file" | "output":
                return workspace.text_digests.of(path)
            case "file@2" | "output@2":
                return format2.load_digests(workspace).of(path)
            case "tree":
                files = (p for p in walk(path) if ending(p) in names and not os.path.isdir(p))
                return self._hash_tree(workspace.text_digests.of_all(files))
            case "tree@2":
                files = (p for p in workspace.project.files(path) if ending(p) in names)
                return self._hash_tree(format2.load_digests(workspace).of_all(files))
            case "names":
                below, outputs = map(workspace.project.name, walk(path)), workspace.outputs
                return combined(sorted(name for name in below if not outputs.is_output(name)))
            case "folder":
                return combined(workspace.outputs.others_in(name, listing(path)))
            case "folder@2":
                return combined(workspace.outputs.others_in(name, format2.list_visible(path)))
            case "outputs":
                if name not in (outputs := workspace.outputs).written:
                    return ""  # this checkout's cache has no record of the directory
                files = (workspace.project.name(p) for p in walk(path) if not os.path.isdir(p))
                return combined(sorted(file for file in files if not outputs.get(file)))
            case "exists":
                return outline(status_of(path))
            case "link":
                return combined([os.readlink(path)]) if os.path.islink(path) else ABSENT
            case "absent":
                return next(filter(None, look_up(path, names).values()), "")
            case "modules":
                return combined(look_up(path, names).values())
            case "options":
                settings = self._configuration.get_setting_names()
                return combined(
                    repr((name, self._configuration.words(name)))
                    for name in sorted(settings)
                    if not _IRRELEVANT_SETTING.fullmatch(name)
                )
            case "options@2":
                addopts, search_path = map(self._configuration.words, format2.SETTINGS)
                return combined((*addopts, "", *search_path))
        return f"no digest of kind {kind}"

    def _hash_tree(self, digests: dict[str, str]) -> str:
        outputs, get_name = self._workspace.outputs, self._workspace.project.name
        named = ((get_name(path), digest) for path, digest in digests.items())
        return combined(sorted(f"{n} {d}" for n, d in named if not outputs.is_output(n)))

    def _read_format1_source(self, name: str) -> format1.Source:
        return format1.Source(file.read_bytes() if (file := self._root / name).is_file() else b"")

    def _read_format1_data(self, name: str) -> str:
        path = str(self._root / name)
        return (
            combined(format2.list_visible(path))
            if os.path.isdir(path)
            else format2.load_digests(self._workspace).of(path)
        )


def walk(top: str) -> Iterator[str]:
    """Yield each path below the directory `top`, through links too, apart from environments."""
    visited = set()
    for directory, subdirectories, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(directory)) in visited or "pyvenv.cfg" in files:
            subdirectories.clear()
            continue
        visited.add(real)
        subdirectories[:] = sorted(name for name in subdirectories if not is_tool_file(name))
        yield from (f"{directory}/{n}" for n in (*subdirectories, *files) if not is_tool_file(n))


def ending(path: str) -> str:
    """A file's suffix, or a dot if it has none."""
    suffix = os.path.splitext(path)[1]
    return suffix if suffix[1:].isalnum() else "."
