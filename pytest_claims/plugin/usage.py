"""What one claim uses: its `@seeded` calls, and its own code and data."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from pytest_claims.cache.checking import Checker
from pytest_claims.cache.dependencies import Dependencies
from pytest_claims.cache.ignore import remove_ignored
from pytest_claims.cache.muting import muted
from pytest_claims.cache.outdated import OutdatedOutputError, find_outdated_inputs
from pytest_claims.cache.project import Project
from pytest_claims.cache.source import parse
from pytest_claims.cache.store import Entry
from pytest_claims.cache.variables import find_expansions, is_never_dependency
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute import hardware
from pytest_claims.compute.forecast import Forecast
from pytest_claims.compute.generators import seed_generators
from pytest_claims.lock.entry import Provenance
from pytest_claims.lock.portable import libraries_of, uses_of
from pytest_claims.lock.uses import Uses
from pytest_claims.plugin import internals
from pytest_claims.plugin.own_dependencies import OwnDependencies, Used

# A test's own draws come from another stream than those of the models that it is given.
_TEST_STREAM = 2**31


class Usage:
    def __init__(
        self,
        item: pytest.Function,
        forecast: Forecast,
        workspace: Workspace,
        own: OwnDependencies | None,
        lasting: dict[Any, Used],
        ignore: Sequence[str],
    ) -> None:
        """`own` is there if the run writes a record. `lasting` is by fixture of a wider scope."""
        self._item, self._forecast, self._workspace = item, forecast, workspace
        self._own, self._lasting = own, lasting
        self._ignore = ignore
        self._fixtures: set[Any] = set()
        self._results: dict[str, str] = {}
        self.used = Used()

    @contextmanager
    def seed(self, seed: int) -> Iterator[dict[str, str]]:
        """Surrounds one seed, and yields a digest of each `@seeded` result that it gets."""
        self._forecast.begin(seed)
        seed_generators(seed + _TEST_STREAM)
        self._results = {}
        yield self._results

    def note_entry(self, entry: Entry) -> None:
        self.used.entries[entry.path] = entry
        self._results[f"{entry.slot.function} {entry.slot.key}"] = entry.header.fingerprint

    def note_fixtures(self) -> None:
        """To be called while a seed's fixtures are set up."""
        self._fixtures.update(internals.active_fixtures(self._item))

    def uses(self) -> Uses:
        """Only the libraries, in a run that writes no record."""
        used, store = self.used, self._workspace.store
        with muted, self._workspace.lock:
            for fixture in self._fixtures & self._lasting.keys():
                used.add(self._lasting[fixture])
            own = self._collect_own_dependencies()
            ids = sorted({entry.header.dependencies for entry in used.entries.values()})
            dependencies = [*filter(None, map(store.dependencies, ids)), *own]
            if not self._own:
                return Uses(libraries=libraries_of(dependencies))
            dependencies += self._find_writers(dependencies)
            options = self._item.config.inipath
            name = self._workspace.project.name(str(options)) if options else ""
            return uses_of(dependencies, self._workspace, self._accepted(), name)

    def _collect_own_dependencies(self) -> list[Dependencies]:
        """Raises `OutdatedOutputError` if the test itself has read an outdated output."""
        if not self._own:
            return []
        project, name = self._workspace.project, self._item.originalname
        self.used.facts += self._own.reads.so_far()
        own = self._own.of(self._item, self._fixtures, self.used)
        own.project_variable_names = _find_set_variables(own, project)
        own.variables = dict.fromkeys(own.project_variable_names, "set")
        own = remove_ignored(own, self._ignore, project)
        # A file that a result names has been compared with what that call left.
        served = (
            self._workspace.store.dependencies(e.header.dependencies)
            for e in self.used.entries.values()
        )
        own.inputs = [name for each in served if each for name in each.inputs]
        if reasons := find_outdated_inputs(own, name, None, Checker(self._workspace)):
            file, reason = min(reasons.items())
            raise OutdatedOutputError(
                f"{name}() reads the outdated output {file}: {reason}. Delete it, call the "
                f"function that writes it first, or exempt it with ignore=[{file!r}]"
            )
        return [own]

    def _find_writers(self, readers: list[Dependencies]) -> list[Dependencies]:
        """Return the dependencies that the outputs which `readers` read carry, at any depth."""
        checker, written = Checker(self._workspace), self._workspace.outputs.written
        pending, writers = [*readers], dict[str, Dependencies]()
        while pending:
            reader = pending.pop()
            for name in sorted(checker.find_outputs_read(reader)):
                ids = (id for id in (reader.writers.get(name), written[name].writer) if id)
                current = (
                    id for id in ids if id in writers or not checker.find_writer_changes(id, None)
                )
                if (
                    (id := next(current, None))
                    and id not in writers
                    and (writer := self._workspace.store.dependencies(id))
                ):
                    pending.append(writers.setdefault(id, writer))
        return [*writers.values()]

    def provenance(self) -> Provenance:
        """All but the commit and the date."""
        costs = {
            key: cost for entry in self.used.entries.values() for key, cost in entry.costs.items()
        }
        with muted:
            machines = {machine for _, machine in costs.values()} or {hardware.processor()}
        return Provenance(
            hardware=sorted(machines),
            compute_seconds=round(sum(seconds for seconds, _ in costs.values()), 1),
            accepted=self._accepted(),
            attempts=max((e.header.attempts for e in self.used.entries.values()), default=1),
        )

    def _accepted(self) -> list[str]:
        return sorted({name for entry in self.used.entries.values() for name in entry.accepted})


def _find_set_variables(own: Dependencies, project: Project) -> list[str]:
    """Return the variables that are set, and that the test's code may read.

    The pytest process is not patched, so they are found among the strings of its source.
    """
    names: set[str] = set()
    for code in own.code:
        if not os.path.isfile(path := project.path(code.file)):
            continue
        part = parse(path, Path(path).read_bytes(), without_calls=True).part(code.entries)
        words = {word for each in part.statements for chain in each.chains for word in chain}
        if words & {"environ", "getenv", "expandvars"}:
            names |= part.strings | find_expansions("\n".join(part.strings))
    return sorted(name for name in names & os.environ.keys() if not is_never_dependency(name))
