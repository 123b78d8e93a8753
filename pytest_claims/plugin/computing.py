"""Joins the cache to a process that runs tests."""

import inspect
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import pytest

from pytest_claims.cache import modules
from pytest_claims.cache.checking import Checker
from pytest_claims.cache.muting import muted
from pytest_claims.cache.project import Project
from pytest_claims.cache.store import Entry
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute import generators
from pytest_claims.compute.engine import Engine
from pytest_claims.compute.forecast import Forecast
from pytest_claims.compute.function import servers
from pytest_claims.compute.given import Setup
from pytest_claims.compute.rehearsal import rehearsing
from pytest_claims.compute.threads import fixed_threads
from pytest_claims.plugin.journal import Journal
from pytest_claims.plugin.own_dependencies import OwnDependencies, Used
from pytest_claims.plugin.planning import Planner
from pytest_claims.plugin.plans import Plan
from pytest_claims.plugin.seed_runner import SeedRunner
from pytest_claims.plugin.settings import Settings
from pytest_claims.plugin.start import START, rehearsal_option
from pytest_claims.plugin.usage import Usage
lazy from pytest_claims.compute.scheduler import Scheduler
lazy from pytest_claims.plugin.scheduling import make_scheduler


class Computing:
    def __init__(
        self, config: pytest.Config, settings: Settings, run: str, claims: list[pytest.Function]
    ) -> None:
        self._config, self._settings, self._start = config, settings, config.stash[START]
        self._journal = Journal(run, getattr(config, "workerinput", {}).get("workerid", ""))
        self._workspace = Workspace(Project(config.rootpath, settings.cache))
        self._process = self._start.process(config, self._workspace.project)
        self._setup, self._setup_in = self._process.setup, cache(self._setup_for)
        self.engine = Engine(
            self._workspace,
            lambda: self._process.given(self._setup),
            self._scheduler,
            threads=settings.threads,
        )
        self.engine.on_entry = self._note_entry
        reads = self._start.own_reads
        self._own = OwnDependencies(reads, self._workspace) if reads else None
        self._usage: Usage | None = None
        self._used = [Used()]
        """What ordinary tests have used, and above that each fixture that is being set up."""
        self._lasting: dict[Any, Used] = {}
        self._fixture_names = {name for item in claims for name in item.fixturenames}
        self._checked_for_network: set[str] = set()
        self._cleanup = ExitStack()
        self._cleanup.callback(generators.hook.remove)
        config.add_cleanup(self._cleanup.close)
        config.pluginmanager.register(self, "claims-computing")
        self.planner: Planner | None = None
        if option := rehearsal_option(config):
            self.planner = Planner(self.engine, self._journal, fills=option == "fill")
            config.pluginmanager.register(self.planner, "claims-planner")

    def look_ahead(self, seeds: SeedRunner) -> None:
        """For a cluster, learn all the calls of a seed at once, so that none waits for another."""
        forecast, first = self.engine.forecast, seeds.plan.seeds[0]
        if not (self._settings.dask and forecast):
            return
        with (
            suppress(Exception, pytest.skip.Exception, pytest.fail.Exception),
            rehearsing(self.engine) as rehearsal,
        ):
            seeds.observe(first)
        for request, seed, is_plain in rehearsal.misses:
            forecast.note_miss(request, seed, is_plain=is_plain)

    @contextmanager
    def claim(self, item: pytest.Function, plan: Plan) -> Iterator[Usage]:
        """Surrounds all the seeds of a claim."""
        __tracebackhide__ = True
        forecast = Forecast(plan.seeds, plan.floor)
        works_ahead = self._settings.replay is None and not item.get_closest_marker("xdist_group")
        with ExitStack() as stack:
            with muted:
                stack.enter_context(fixed_threads(self._settings.threads))
                if self._own:
                    self._own.catch_up(self._used[0].entries)
                    self._used[0] = Used()
            stack.enter_context(self._own.reads.window() if self._own else nullcontext())
            stack.enter_context(self.engine.forecasting(forecast if works_ahead else None))
            self._usage = usage = Usage(
                item, forecast, self._workspace, self._own, self._lasting, plan.claim.ignore
            )
            try:
                yield usage
            finally:
                self._usage = None
                if self._own:
                    with muted:
                        self._own.note_leftovers(Used(self._own.reads.so_far(), usage.used.entries))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        servers.append(self.engine)
        self._cleanup.callback(servers.remove, self.engine)
        if self._own:
            with muted:
                self._own.catch_up({})
        try:
            return (yield)
        finally:
            self.engine.close()
            self._journal.offer_room()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._setup = self._setup_in(item.path.parent)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        """A fixture that outlives a seed must not depend on which seed, or test, came first."""
        __tracebackhide__ = True
        if fixturedef.scope == "function" or not (
            self._usage or fixturedef.argname in self._fixture_names
        ):
            return (yield)
        stream, used = zlib.crc32(fixturedef.argname.encode()), Used()
        with ExitStack() as stack:
            stack.enter_context(self.engine.forecasting(None))
            if not self.planner:  # it would keep a stand-in for good
                stack.callback(
                    setattr, self.engine, "instead_of_computing", self.engine.instead_of_computing
                )
                self.engine.instead_of_computing = None
            if self._usage:
                stack.enter_context(generators.own_generators(stream))
            else:
                generators.seed_generators(stream)
            if self._own:
                used.facts = stack.enter_context(self._own.reads.window())
            self._lasting[fixturedef] = used
            self._used.append(used)
            stack.callback(self._used.pop)
            return (yield)

    def _note_entry(self, entry: Entry) -> None:
        if self._usage and len(self._used) == 1:
            self._usage.note_entry(entry)
        else:
            self._used[-1].entries[entry.path] = entry
        if (id := entry.header.dependencies) not in self._checked_for_network:
            self._checked_for_network.add(id)
            for name in getattr(self._workspace.store.dependencies(id), "network", ()):
                self._journal.note(
                    f"{name}() used the network, and a change there would go unseen: "
                    "name the version that it gets in depends="
                )

    def _setup_for(self, folder: Any) -> Setup:
        """With the conftests that apply to a folder's tests, the outermost first."""
        plugins = (
            each for each in self._config.pluginmanager.get_plugins() if inspect.ismodule(each)
        )
        files = {modules.file_of(each): each.__name__ for each in plugins}
        found = (
            (name, file)
            for file, name in sorted(files.items(), key=lambda item: (item[0].count("/"), item[0]))
            if file in modules.imported
            if not file.endswith("/conftest.py")
            or folder.is_relative_to(file.removesuffix("conftest.py"))
        )
        return replace(self._process.setup, conftests=tuple(found))

    def _scheduler(self, checker: Checker) -> Scheduler:
        environment = self._process.setup.environment
        return make_scheduler(
            self._config, self._workspace, checker, self._journal, environment, self._cleanup
        )
