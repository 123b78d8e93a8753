"""The hooks of a process that runs tests: the only one, or an xdist worker."""

from collections.abc import Generator
from functools import partial

import msgspec
import pytest

from pytest_claims.errors import ClaimsError
from pytest_claims.lock.gate import Gate
from pytest_claims.plugin import internals
from pytest_claims.plugin.claim_run import ClaimRun, is_stopped
from pytest_claims.plugin.computing import Computing
from pytest_claims.plugin.deleted import Deleted, deleted_items
from pytest_claims.plugin.plans import make_plans
from pytest_claims.plugin.refusals import refusals
from pytest_claims.plugin.reporter import Result
from pytest_claims.plugin.sample import Sample
from pytest_claims.plugin.seed_runner import SeedRunner
from pytest_claims.plugin.settings import Settings

_RESULT = pytest.StashKey[Result]()


class Runner:
    """Runs each claim in place of its test, and sends the result along with its report."""

    def __init__(self, session: pytest.Session, run: str, items: list[pytest.Item]) -> None:
        self._config = config = session.config
        self._settings = settings = Settings.of(config)
        self._locked = settings.locked()
        self._gate = Gate(self._locked or {}, root=config.rootpath)
        self._plans = make_plans(session, items, settings, self._locked or {})
        self._computing = Computing(config, settings, run, list(self._plans))
        self._seeds: SeedRunner | None = None
        self._take_over(session, items)

    def seed(self) -> int:
        """The value of the `seed` fixture."""
        __tracebackhide__ = True
        if self._seeds is None:
            replay = self._settings.replay
            return self._settings.first_seed if replay is None else replay
        if self._seeds.plan.claim.is_exact:
            raise ClaimsError("an exact claim cannot use `seed`: give it a statistic")
        if self._seeds.plan.claim.seedless:
            raise ClaimsError(
                "it asks for `seed` only as it runs: make `seed` a parameter of the test"
            )
        return self._seeds.seed

    def _take_over(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        for item, plan in self._plans.items():
            item.extra_keyword_matches.add(plan.claim.id)  # for -k
        present = {plan.claim.id for plan in self._plans.values()}
        items += deleted_items(session, self._locked or {}, present, accepted=self._settings.update)
        if self._config.getoption("setuponly", False):
            return
        for item in self._plans:
            # Fixtures wait for the call phase, where each seed gets its own.
            internals.replace_phases(item, partial(self._runtest, item))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item, reason in refusals(self._plans, set(session.items), self._settings):
            report = pytest.CollectReport(item.nodeid, "failed", reason, [])
            self._config.hook.pytest_collectreport(report=report)
            session.items[:] = (each for each in session.items if each is not item)
        if session.testsfailed and not self._config.option.continue_on_collection_errors:
            session.items.clear()  # a serial run stops by itself; xdist would go on to train

    def _runtest(self, item: pytest.Function) -> None:
        __tracebackhide__ = True
        plan = self._plans[item]
        with self._computing.claim(item, plan) as usage:
            self._seeds = SeedRunner(item, plan, usage)
            run = ClaimRun(self._seeds)
            try:
                if self._computing.planner:
                    self._computing.planner.go_through(self._seeds)
                elif self._settings.replay is None:
                    self._computing.look_ahead(self._seeds)
                    self._judge(run)
                else:
                    run.replay(self._settings.replay)
            finally:
                item.stash[_RESULT] = Result(run.entry, run.comparison, replayed=run.replayed)
                self._seeds = None

    def _judge(self, run: ClaimRun) -> None:
        __tracebackhide__ = True
        try:
            run.judge()
        finally:
            if run.entry and self._locked is not None:
                run.comparison = self._gate.compare(run.entry)
        run.conclude(update=self._settings.update)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        __tracebackhide__ = True
        if self._seeds is None:
            return None
        self._seeds.returned = pyfuncitem.obj(**internals.arguments(pyfuncitem))
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        result = None
        if isinstance(item, Deleted) and report.when == "call" and self._locked:
            result = Result(comparison=self._gate.deleted(item.name))
        elif isinstance(item, pytest.Function) and item in self._plans:
            if report.when == "setup" and self._settings.replay is None:
                sample = Sample(self._plans[item], item.nodeid)
                result = Result(fallback=sample.error("its set-up failed, or its worker died"))
            elif report.when == "call" and _RESULT in item.stash:
                result = item.stash[_RESULT]
                del item.stash[_RESULT]
        stopped = result and is_stopped(result.comparison, update=self._settings.update)
        if stopped and hasattr(report, "wasxfail"):
            report.outcome = "failed"  # an xfail mark does not excuse a regression
            del report.wasxfail
        if result:
            report.claim = msgspec.json.encode(result).decode()  # type: ignore[attr-defined]
        return report
