"""What must be noted as a pytest process starts, before anyone knows whether it has claims."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_claims.cache import modules, values
from pytest_claims.cache.muting import muted
from pytest_claims.compute.function import servers
from pytest_claims.compute.uncached import Uncached
from pytest_claims.errors import unsupported_platform
lazy from pytest_claims.cache.project import Project
lazy from pytest_claims.cache.variables import difference
lazy from pytest_claims.compute.given import Process, Setup, all_values
lazy from pytest_claims.plugin.own_reads import OwnReads


class Start:
    """A clean process goes through the same steps: conftests, configuration, and a test module."""

    def __init__(self, config: pytest.Config, options: Any, unknown: Collection[str] = ()) -> None:
        """`unknown` are the options that neither pytest nor a plugin has, and so are the user's."""
        self._unknown = unknown
        self._environment, self._cwd = dict(os.environ), os.getcwd()
        self._after_conftests: dict[str, str] = self._environment
        self._configured: dict[str, str] | None = None
        self._values: Any = {}
        self._argv = sys.argv[:]
        self.by_kernel = (options.claims_observer or config.getini("claims_observer")) != "python"
        self.own_reads: OwnReads | None = None
        wanted = ("claims_update", "claims_json")
        if any(getattr(options, name) or config.getini(name) for name in wanted) and _runs_tests(
            options
        ):
            check_platform()
            self.own_reads = OwnReads(self._environment, by_kernel=self.by_kernel)
        values.stop_watching()
        values.watch(self._importing, lambda: muted)
        config.add_cleanup(values.stop_watching)
        servers.append(on_import := Uncached())
        config.add_cleanup(lambda: servers.remove(on_import))

    def note_conftests(self) -> None:
        self._after_conftests = dict(os.environ)

    def note_configured(self, config: pytest.Config) -> None:
        """Just before any test module is imported."""
        self._configured = dict(os.environ)
        if any(values.at_import.edits(file, None, bool) for file in [*modules.imported]):
            with muted:
                self._values = all_values(Project(config.rootpath))

    def for_workers(self) -> list[dict[str, str | None]]:
        """How to undo what a worker inherits from this process, and what of it is configuration."""
        return [
            difference(os.environ, self._environment),
            difference(self._after_conftests, os.environ),
        ]

    def process(self, config: pytest.Config, project: Project) -> Process:
        undo, configured = getattr(config, "workerinput", {}).get("claims_variables", ({}, {}))
        environment = {n: v for n, v in (self._environment | undo).items() if v is not None}
        now = self._configured or self._after_conftests
        variables = configured | difference(self._after_conftests, now)
        # pytest's own options would make a call that reads the command line differ between runs.
        users = [
            word
            for before, word in pairwise(["", *map(str, config.invocation_params.args)])
            if word in self._unknown
            or (before in self._unknown and "=" not in before and word[:1] != "-")
        ]
        setup = Setup(environment, self._cwd, ["pytest", *users], (), variables, self._values)
        return Process(project, setup, difference(now, os.environ), self._argv)

    @contextmanager
    def _importing(self, module: ModuleType) -> Iterator[None]:
        with self.own_reads.importing(module) if self.own_reads else nullcontext():
            yield


START = pytest.StashKey[Start]()
COLLECTED = pytest.StashKey[dict[Path, bool]]()
"""For each test file, whether it was collected without an error or a skip."""


def check_platform() -> None:
    """Before the rest of the package is imported. A run without claims works anywhere."""
    if reason := unsupported_platform():
        raise pytest.UsageError(reason)


def rehearsal_option(config: pytest.Config) -> str | None:
    """Which of the options that go through the claims without judging them is given."""
    given = (
        n
        for n in ("plan", "fill")
        if config.getoption(f"claims_{n}") or config.getini(f"claims_{n}")
    )
    return next(given, None)


def _runs_tests(options: Any) -> bool:
    """False for a rehearsal, and for xdist's controller, whose filter its workers would inherit."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "__channelexec__":
        frame = frame.f_back
    distributes = getattr(options, "numprocesses", 0) or getattr(options, "tx", ())
    if options.claims_plan or options.claims_fill:
        return False
    return bool(frame or not distributes or getattr(options, "usepdb", False))
