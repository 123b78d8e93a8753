"""What a claim itself rests on, beside its `@seeded` calls: its test, fixtures, hooks and reads.

Its process runs other tests too, so its code is found in the source, and it inherits the reads
behind whatever it shares with them: an import, a lasting fixture, or a value that one has left.
"""

import inspect
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import pytest

from pytest_claims.cache import modules, values
from pytest_claims.cache.accesses import Access, Fact
from pytest_claims.cache.data import Data
from pytest_claims.cache.dependencies import Code, Dependencies
from pytest_claims.cache.deriving import small_texts
from pytest_claims.cache.ignore import make_ignore_filter
from pytest_claims.cache.libraries import PYTHON, is_test_tool, library_of
from pytest_claims.cache.places import owner_of
from pytest_claims.cache.reach import reach
from pytest_claims.cache.source import EVERYTHING, PYTEST, Part, Source, parse
from pytest_claims.cache.store import Entry
from pytest_claims.cache.trace import Trace
from pytest_claims.cache.values import Baseline
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.uncached import Uncached
from pytest_claims.plugin.own_reads import OwnReads

_BY_NAME = {"import_module", "__import__", "sys.modules"}
_OPENS = {"read", "write", "append"}
_LISTING = {"listdir", "scandir", "glob", "iglob", "rglob", "iterdir", "walk", "iter_modules"}
_DOTTED = re.compile(r"\b[A-Za-z_]\w*(?:[.:][A-Za-z_]\w*)+")


@dataclass
class Used:
    """What some code read, and the results that it got."""

    facts: list[Fact] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)

    def add(self, other: Used) -> None:
        self.facts += other.facts
        self.entries |= other.entries


class OwnDependencies:
    def __init__(self, reads: OwnReads, workspace: Workspace) -> None:
        self.reads, self._workspace = reads, workspace
        self._source = cache(partial(self._read_source, without_calls=True))
        self._whole_source = cache(partial(self._read_source, without_calls=False))
        self._find = cache(_files_along)
        self._is_ignored = make_ignore_filter(["claims.lock.json"], workspace.project)
        self._before_tests: list[Fact] | None = None
        self._behind: dict[tuple[str, str], Used] = defaultdict(Used)
        self._loaded_by_name: set[str] = set()
        self._baseline, self._noted = Baseline(), set[str]()
        self._memo_sizes: dict[tuple[str, str], int] = {}

    def catch_up(self, entries: dict[str, Entry]) -> None:
        """Take in what has happened between claims, in which ordinary tests got `entries`."""
        # pytest itself lists and probes all over the project, and reads the tests.
        facts = [
            fact
            for fact in self.reads.outside()
            if fact[0] == "name"
            or (
                isinstance(fact, Access) and fact.action in _OPENS and not fact.path.endswith(".py")
            )
        ]
        if self._before_tests is None:
            self._before_tests, facts = facts, []
        self.note_leftovers(Used(facts, entries))

    def note_leftovers(self, used: Used) -> None:
        """Credit what some code used to each module-level value or memo that it has changed."""
        changed = {
            (f, name)
            for f in self._noted
            for name in self._baseline.edits(f, None, lambda value: True)
        }
        sizes: Counter[tuple[str, str]] = Counter()
        for symbol, memo in values.memos():
            sizes[symbol] += memo.cache_info().misses
        sizes = +sizes
        for symbol in changed | {symbol for symbol, _ in sizes.items() - self._memo_sizes.items()}:
            self._behind[symbol].add(used)
        self._memo_sizes = sizes
        if changed:
            self._baseline, self._noted = Baseline(), set()
        for file in modules.imported.keys() - self._noted:
            self._baseline.note(file)
            self._noted.add(file)

    def of(self, item: pytest.Function, fixtures: Iterable[Any], used: Used) -> Dependencies:
        """`used` is the claim's own, and gains what it inherits."""
        project, trace = self._workspace.project, Trace(used.facts)
        entries = _entries(item, fixtures, project.root)
        scripts = {
            a.path
            for a in trace.accesses
            if a.action == "read" and a.status and a.path.endswith(".py")
        }
        texts = small_texts([a.path for a in trace.accesses if a.action == "read" and a.status])
        reached = self._reach(entries, scripts | self._loaded_by_name, texts)
        self._loaded_by_name |= trace.sources.keys() - reached.keys()
        parts = [self._source(file).part(names) for file, names in reached.items()]
        by_name = set(self._loaded_by_name)
        chains = {chain for part in parts for each in part.statements for chain in each.chains}
        mentions = {name for chain in chains for name in (*chain, ".".join(chain[:2]))}
        if mentions & _BY_NAME:
            by_name |= {file for file in modules.imported if not _is_test_file(file)}
        if by_name:
            reached = self._reach(entries | reached, scripts | by_name, ())
        reached = self._add_introspected(reached, used.facts)

        found = Dependencies(root=project.root)
        inherited = Used([*(self._before_tests or ())])
        for file, names in reached.items():
            part = self._source(file).part(names)
            digest = self._whole_source(file).part(names).digest
            found.code.append(Code(project.name(file), tuple(names), digest, "", {}))
            on_import = self.reads.on_import.get(file, ())
            inherited.facts += (f for f in on_import if isinstance(f, Access) and f.path != file)
            for (its, name), behind in self._behind.items():
                if its == file and part.names & {name, EVERYTHING}:
                    inherited.add(behind)
            self._add_imports(file, part, found)
        used.entries |= inherited.entries
        trace = trace.after(Trace(inherited.facts))
        data = Data(
            trace.by_path(),
            self._workspace,
            lambda path: self._is_ignored(path) or path.endswith(".py"),
        )
        data.sort_into(found, os.get_exec_path())
        found.files = {
            project.name(path): digest for path, digest in data.digests_of_read().items()
        }
        found.updated, found.outputs = {}, {}
        if mentions.isdisjoint(_LISTING):  # then it was Python, looking for modules
            for folder in map(os.path.abspath, sys.path):
                found.folders.pop(project.name(folder), None)
        if not self.reads.by_kernel or "unobserved" in trace.events:
            paths = (
                p
                for p in project.possible_inputs(
                    code=bool(trace.events - {"connected", "listened"})
                )
                if not data.is_output(p)
            )
            found.unobserved = {
                project.name(p): d for p, d in self._workspace.digests.of_all(paths).items()
            }
        return found

    def _add_introspected(
        self, reached: dict[str, frozenset[str]], facts: list[Fact]
    ) -> dict[str, frozenset[str]]:
        """Extend `reached` by the names that were introspected, in `facts` or in shared code."""
        seen: set[Fact] = set()
        while True:
            shared = [
                facts,
                self._before_tests or [],
                *(self.reads.on_import.get(file, []) for file in reached),
                *(used.facts for (file, _), used in self._behind.items() if file in reached),
            ]
            names = {f for each in shared for f in each if f[0] == "name" and f[1] in reached}
            if names <= seen:
                return reached
            seen |= names
            entries = {file: set(known) for file, known in reached.items()}
            for file, name in Trace(names).names:
                entries[file].add(name)
            reached = self._reach(entries, set(), ())

    def _reach(
        self, entries: dict[str, Any], whole: set[str], texts: Iterable[str]
    ) -> dict[str, frozenset[str]]:
        start = entries | {file: {EVERYTHING, *entries.get(file, ())} for file in whole}
        reached = reach(start, self._source, loads=self._loads)
        strings = (
            text
            for file, names in reached.items()
            for text in self._source(file).part(names).strings
        )
        mentioned = {
            tuple(re.split("[.:]", word))
            for text in (*texts, *strings)
            for word in _DOTTED.findall(text)
        }
        named = {file for chain in mentioned for file in self._find(tuple(sys.path), chain)}
        start = {
            file: reached.get(file, ())
            for file in reached.keys() | (named & modules.imported.keys())
        }
        return reach(start, self._source, loads=self._loads, mentioned=mentioned)

    def _loads(self, file: str, part: Part) -> Iterator[str]:
        for each in part.imports:
            folders = (
                (str(Path(file).parents[each.level - 1]),)
                if each.level
                else (os.path.dirname(file), *sys.path)
            )
            yield from self._find(folders, each.path)

    def _add_imports(self, file: str, part: Part, found: Dependencies) -> None:
        """The libraries that it imports, and the modules that it would import if they were
        there.
        """
        project, versions = self._workspace.project, self._workspace.libraries
        found.libraries[PYTHON] = versions.version(PYTHON, ())
        for name in {each.path[0] for each in part.imports if not each.level}:
            found.modules[name] = name
            for folder in {project.root, os.path.dirname(file)}:
                found.imports.setdefault(project.name(folder), {}).update(_look_up(folder, name))
        loading = (s for s in part.statements if s.acts or getattr(s.node, "is_lazy", False))
        at_top = (each for statement in loading for each in statement.imports if not each.level)
        for name in {each.path[0] for each in at_top}:
            path = getattr(sys.modules.get(name), "__file__", None)
            if path and (library := library_of(path)) and not is_test_tool(library[0]):
                found.libraries[library[0]] = versions.version(library[0], library[1:])

    def _read_source(self, file: str, *, without_calls: bool) -> Source:
        content = self.reads.sources.get(file)
        if content is None:
            content = Path(file).read_bytes() if os.path.isfile(file) else b""
        return parse(file, content, without_calls=without_calls and not Uncached.has_computed)


def _entries(item: pytest.Function, fixtures: Iterable[Any], root: str) -> dict[str, set[str]]:
    """A name that a file does not define counts too: a new fixture or hook there would act."""
    functions = [item.function, item.cls, *(getattr(each, "func", None) for each in fixtures)]
    defined = [home for each in functions if (home := _definition(each))]
    own = {name for _, name in defined} & set(item.fixturenames)
    folders = {
        root,
        *(str(node.path) for node in item.listchain() if isinstance(node, pytest.Directory)),
    }
    conftests = (
        f"{folder}/conftest.py" for folder in folders if (folder + "/").startswith(root + "/")
    )
    entries = defaultdict(set, {file: {PYTEST, *own} for file in (str(item.path), *conftests)})
    for plugin in item.config.pluginmanager.get_plugins():
        file = modules.file_of(plugin) if inspect.ismodule(plugin) else ""
        if file in modules.imported and not file.endswith("/conftest.py"):
            entries[file].add(PYTEST)
    for file, name in defined:
        entries[file].add(name)
    return dict(entries)


def _definition(value: Any) -> tuple[str, str] | None:
    """The file of a user's function or class, and the top-level name that it stands under."""
    with suppress(TypeError, ValueError, OSError):
        value = inspect.unwrap(getattr(value, "__func__", value))
        if owner_of(file := os.path.abspath(inspect.getfile(value))) == "user":
            name = value.__qualname__.partition(".")[0]
            return file, name if name.isidentifier() else EVERYTHING
    return None


def _files_along(folders: tuple[str, ...], path: tuple[str, ...]) -> list[str]:
    """The user's modules that importing a dotted name would run."""
    for folder in map(os.path.abspath, folders):
        if owner_of(f"{folder}/{path[0]}") == "user" and (
            found := _look_up(folder, path[0])[path[0]]
        ):
            files = [f"{folder}/{found}"] * found.endswith(".py")
            inside = (
                _files_along((f"{folder}/{path[0]}",), path[1:])
                if path[1:] and "/" in found
                else []
            )
            if files or inside:
                return files + inside
    return []


def _look_up(folder: str, name: str) -> dict[str, str]:
    return _cached_look_up(folder, name, os.path.isdir(folder) and os.stat(folder).st_mtime_ns)


@cache
def _cached_look_up(folder: str, name: str, modified: int) -> dict[str, str]:
    return modules.look_up(folder, [name])


def _is_test_file(file: str) -> bool:
    return os.path.basename(file).startswith(("test_", "conftest.")) or file.endswith("_test.py")
