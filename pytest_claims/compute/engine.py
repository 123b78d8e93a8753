"""Serves `@seeded` calls: from the store if an entry still holds, else through the scheduler."""

import logging
import os
import reprlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pytest_claims.cache import library_config, pickling
from pytest_claims.cache.checking import Checker
from pytest_claims.cache.muting import muted
from pytest_claims.cache.outdated import OutdatedOutputError, require_current_inputs
from pytest_claims.cache.store import Entry
from pytest_claims.cache.variables import difference
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute import modes
from pytest_claims.compute.calls import Call, Request
from pytest_claims.compute.forecast import Forecast
from pytest_claims.compute.function import Seeded
from pytest_claims.compute.given import Given
from pytest_claims.compute.receiving import set_variables
from pytest_claims.compute.results import load_result
lazy from pytest_claims.compute.scheduler import Scheduler

_log = logging.getLogger("pytest_claims")


class Engine:
    def __init__(
        self,
        workspace: Workspace,
        given: Callable[[], Given],
        scheduler: Callable[[Checker], Scheduler],
        *,
        threads: int = 1,
    ) -> None:
        """`scheduler` is asked for at the first miss."""
        self.workspace, self.checker = workspace, Checker(workspace)
        self.forecast: Forecast | None = None
        self.on_entry: Callable[[Entry], None] = lambda entry: None
        """Told of each entry that is served."""
        self.instead_of_computing: Callable[[Call, Request, int], Any] | None = None
        """If set, what it returns is served for a miss."""
        self._given, self._make_scheduler, self._threads = given, scheduler, threads

    @cached_property
    def scheduler(self) -> Scheduler:
        return self._make_scheduler(self.checker)

    def serve(self, function: Seeded[..., Any], seed: int, arguments: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        with muted:
            call = Call(function, arguments, self.workspace.project, self._threads)
            given = self._given()
            entry = self.checker.find(call.slot(seed), given)
            if not entry and self.instead_of_computing:
                return self.instead_of_computing(call, call.request(given.frozen()), seed)
            if entry and self.forecast and "scheduler" in vars(self):
                self.forecast.note_hit(call.key, seed)
                self.scheduler.catch_up(call.slot(function.options.batch_of(seed).start))
                self.scheduler.work_ahead(self.forecast)
            return self._load(entry, call, seed, given)

    def cached(self, function: Seeded[..., Any], arguments: dict[str, Any]) -> dict[int, Any]:
        __tracebackhide__ = True
        with muted:
            call, given = (
                Call(function, arguments, self.workspace.project, self._threads),
                self._given(),
            )
            seeds = {
                entry.slot.seed for entry in self.workspace.store.all_entries(*call.slot(0)[:2])
            }
            entries = {seed: self.checker.find(call.slot(seed), given) for seed in sorted(seeds)}
            outdated = [seed for seed, entry in entries.items() if not entry]
            if outdated or not entries:
                reason = self.checker.reason(call.slot(min(outdated, default=0)), given)
                _log.warning("%s.cached() %s", function.__name__, _left_out(outdated, reason))
            results: dict[int, Any] = {}
            for seed, entry in entries.items():
                try:
                    results |= {seed: self._load(entry, call, seed, given)} if entry else {}
                except OutdatedOutputError as error:
                    _log.warning(
                        "%s.cached() leaves out seed %d: %s", function.__name__, seed, error
                    )
            return results

    @contextmanager
    def forecasting(self, forecast: Forecast | None) -> Iterator[None]:
        """Work ahead by this forecast, and afterwards give up what was begun for it."""
        before, self.forecast = self.forecast, forecast
        try:
            yield
        finally:
            self.forecast = before
            if forecast and "scheduler" in vars(self):
                self.scheduler.cancel_work_ahead()

    def close(self) -> None:
        with muted:
            if "scheduler" in vars(self):
                self.scheduler.cancel_work_ahead()
                self.scheduler.backend.close()
            self.workspace.save_digests()

    def _compute(self, call: Call, seed: int, given: Given) -> Entry:
        __tracebackhide__ = True
        request = call.request(given.frozen())
        if self.forecast:
            self.forecast.note_miss(request, seed, is_plain=call.is_plain)
        try:
            return self.scheduler.entry(request, seed, self.forecast)
        except AssertionError as error:  # a broken model is no evidence against a claim
            raise RuntimeError(f"an assert failed in {request.shown(seed)}: {error}") from error

    def _load(self, entry: Entry | None, call: Call, seed: int, given: Given) -> Any:
        """Unpickling may import modules, which must not change what later calls are given."""
        __tracebackhide__ = True
        loaded, environment = len(sys.modules), os.environ._data.copy()  # type: ignore[attr-defined]
        compute = partial(self._compute, call, seed, given)
        entry, result = load_result(self.workspace.store, entry, compute)
        if len(sys.modules) != loaded:
            old = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
            set_variables(difference(os.environ, old))
            modes.change(modes.current(), call.modes)
            anchors, sent = given.project.anchors, (each for _, each in given.patches.values())
            patches = (pickling.loads_or(each.pickled, anchors, None) for each in sent)
            library_config.restore_options([p for p in patches if type(p) is library_config.Option])
        function = call.function
        paths = [str(item.absolute()) for item in function.depends if isinstance(item, Path)]
        entry = require_current_inputs(entry, function.options.ignore, paths, given, self.checker)
        self.on_entry(entry)
        return result


def _left_out(seeds: list[int], reason: str) -> str:
    what = (
        f"leaves out the seeds {reprlib.repr(seeds)}" if seeds else "has none for these arguments"
    )
    return f"{what}: {reason} changed" if reason else what
