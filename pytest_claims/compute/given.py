"""What a call gets from its caller besides its arguments. Each part is sent, or refused by name."""

import os
import reprlib
import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from pytest_claims.cache import library_config, modules, pickling, values
from pytest_claims.cache.digests import UNKNOWN, combined
from pytest_claims.cache.fingerprint import Fingerprints, Unstorable
from pytest_claims.cache.project import Project
from pytest_claims.cache.source import read_source
from pytest_claims.cache.variables import THREADS, Changes, difference
from pytest_claims.compute.patches import Patch, Patchers


class Sent(NamedTuple):
    fingerprint: str
    pickled: bytes = b""
    obstacle: str = ""
    """Why it cannot be sent."""


SentValues = dict[str, dict[str, Sent]]
"""By file and name, the edits to a value."""


@dataclass(frozen=True)
class Setup:
    """How the caller's process came to be as it was before it imported any test."""

    environment: dict[str, str]
    cwd: str
    argv: list[str]
    conftests: tuple[tuple[str, str], ...] = ()
    """Their module names and files."""
    variables: Changes = field(default_factory=dict)
    """What was changed after the conftests were imported, as by `pytest_configure`."""
    values: SentValues = field(default_factory=dict)
    """Likewise."""
    lazy_imports: Literal["all", "normal"] = "all" if sys.flags.lazy_imports == 1 else "normal"  # type: ignore[attr-defined]
    """The mode that the interpreter was started in."""


@dataclass(frozen=True)
class Given:
    """A caller's state at one moment. It is a `Caller`."""

    setup: Setup
    variables: list[Changes]
    """At the start, the changes during set-up, and those since."""
    search_path: tuple[str, ...]
    cwd: str
    argv: list[str]
    conftests: tuple[str, ...] | None
    patches: dict[str, tuple[str, Sent]]
    """By name, with the module that each waits for."""
    project: Project
    values: SentValues | None = None
    """None while they can still be looked up in this process."""

    def changed_values(self, file: str, names: Collection[str] | None) -> dict[str, str]:
        if self.values is None:
            now = _sent_values(file, names, self.project, pickle=False)
        else:
            now = self.values.get(file, {})
        if not (early := self.setup.values.get(file, {})) and not now:
            return {}
        return {
            name: combined(
                dict.fromkeys(each[name].fingerprint for each in (early, now) if name in each)
            )
            for name in {*early, *now}
            if names is None or name in names
        }

    def patched(self) -> dict[str, str]:
        return {name: sent.fingerprint for name, (_, sent) in self.patches.items()}

    def declared(self, function: str) -> str:
        module, file, name = function.split("::")
        try:
            found = pickling.find(module, self.project.path(file), name)
            return Fingerprints(self.project).of(found.declared())
        except Exception:  # the call itself will say what is wrong
            return UNKNOWN + " now"

    def frozen(self, inherited: SentValues | None = None) -> Given:
        """With the values as they are now. `inherited` are for modules that are not imported."""
        return replace(self, values=(inherited or {}) | all_values(self.project))


class Process:
    """Reads off this process what a call would be given."""

    def __init__(
        self,
        project: Project,
        setup: Setup,
        variables: Changes | None = None,
        own_argv: list[str] | None = None,
    ) -> None:
        """`variables` are changes that came after the set-up, and are in force already.

        While the command line is still `own_argv`, a call gets that of the set-up in its place.
        """
        self.project, self.setup = project, setup
        self._start = dict(os.environ), dict(variables or {})
        self._own_argv = own_argv
        self._patchers = Patchers()
        self._options: tuple[object, dict[str, tuple[str, Sent]]] = None, {}
        self._environment: tuple[object, list[Changes]] = None, []
        self._search_path: tuple[object, tuple[str, ...]] = None, ()
        self._acting: dict[tuple[tuple[str, str], ...], tuple[str, ...]] = {}

    def given(self, setup: Setup | None = None) -> Given:
        setup, cwd = setup or self.setup, os.getcwd()
        if self._search_path[0] != (cwd, sys.path):
            self._search_path = (
                (cwd, sys.path[:]),
                tuple(dict.fromkeys(map(os.path.abspath, sys.path))),
            )
        patches = {p.name: (p.module, self._sent_patch(p)) for p in self._patchers.active()}
        patches |= self._get_sent_options()
        argv = list.copy(sys.argv)
        argv = setup.argv if argv == self._own_argv else argv
        return Given(
            setup,
            self._variables(),
            self._search_path[1],
            cwd,
            argv,
            self._conftests(setup),
            patches,
            self.project,
        )

    def _variables(self) -> list[Changes]:
        if self._environment[0] != (raw := os.environ._data):  # type: ignore[attr-defined]
            later = self._start[1] | difference(self._start[0], os.environ)
            later = {name: value for name, value in later.items() if name not in THREADS}
            self._environment = dict(raw), [self.setup.environment, self.setup.variables, later]
        return self._environment[1]

    def _conftests(self, setup: Setup) -> tuple[str, ...]:
        """One that only defines fixtures makes no difference to a call."""
        if setup.conftests not in self._acting:
            files = (file for _, file in setup.conftests if read_source(file).acts_beyond_importing)
            self._acting[setup.conftests] = tuple(sorted(map(self.project.name, files)))
        return self._acting[setup.conftests]

    def _get_sent_options(self) -> dict[str, tuple[str, Sent]]:
        """Return the changed options of libraries, in the form of `Given.patches`."""
        options = library_config.get_changed_options()
        is_immutable = all(isinstance(each.value, str | int | float | None) for each in options)
        if not is_immutable or options != self._options[0]:
            self._options = options, {o.name: (o.module, self._sent_patch(o)) for o in options}
        return self._options[1]

    def _sent_patch(self, patch: Patch | library_config.Option) -> Sent:
        return _sent(patch, self.project, pickle=True)


def all_values(project: Project) -> SentValues:
    found = {file: _sent_values(file, None, project, pickle=True) for file in [*modules.imported]}
    return {file: names for file, names in found.items() if names}


def _sent_values(
    file: str, names: Collection[str] | None, project: Project, *, pickle: bool
) -> dict[str, Sent]:
    def is_sendable(value: Any) -> bool:
        return not _sent(value, project, pickle=False).obstacle

    edits = values.at_import.edits(file, names, is_sendable)
    return {name: _sent(each, project, pickle=pickle) for name, each in edits.items()}


def _sent(value: object, project: Project, *, pickle: bool) -> Sent:
    try:
        return Sent(
            Fingerprints(project).of(value),
            pickling.dumps(value, project.anchors) if pickle else b"",
        )
    except Unstorable as error:
        return Sent(UNKNOWN, obstacle=f"{reprlib.repr(error.args[0])} cannot be pickled")
    except Exception as error:
        return Sent(UNKNOWN, obstacle=f"{type(error).__name__}: {error}")
