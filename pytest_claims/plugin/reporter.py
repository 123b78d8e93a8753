"""The hooks of the process that gathers results: it writes the record and the summary."""

from typing import Any

import msgspec
import pytest

from pytest_claims.declare.claims import Claim
from pytest_claims.errors import ClaimsError
from pytest_claims.lock import lockfile
from pytest_claims.lock.comparison import Comparison
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.gate import Gate
from pytest_claims.lock.origin import Origin
from pytest_claims.lock.update import update_file
from pytest_claims.plugin import summary
from pytest_claims.plugin.progress import Progress
from pytest_claims.plugin.settings import Settings

_KNOWN_WITHOUT_RUNNING = (
    *Claim.__struct_fields__,
    "test",
    "parameters",
    "numbered_parameters",
    "position",
)


class Result(msgspec.Struct, frozen=True):
    """What a report about a claim carries, as JSON in its `claim` attribute."""

    entry: Entry | None = None
    comparison: Comparison | None = None
    fallback: Entry | None = None
    """Sent ahead, to stand if the claim fails and sends nothing more."""
    replayed: str | None = None


class Reporter:
    """Gathers each claim's entry and comparison from the reports, wherever the claim ran."""

    def __init__(self, config: pytest.Config, progress: Progress) -> None:
        self._config = config
        self._settings = Settings.of(config)
        locked = self._settings.locked()  # a damaged one is refused before anything runs
        self._locked = locked or {}
        self._gate = None if locked is None else Gate(locked, config.rootpath)
        self._origin = Origin(config.rootpath)
        self._progress = progress
        self._fallbacks: dict[str, Entry] = {}
        self._entries: dict[str, Entry] = {}
        self._comparisons: dict[str, Comparison] = {}
        self._closing: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:  # a whole file or folder, as by `importorskip`
            inside = (f"{report.nodeid}::", f"{report.nodeid}/")
            for entry in self._locked.values():
                if entry.test.startswith(inside):
                    self._keep(_skipped(entry, report))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = msgspec.json.decode(getattr(report, "claim", "{}"), type=Result)
        if result.fallback:
            self._fallbacks[report.nodeid] = result.fallback
        if report.when == "call" or not report.passed:
            fallback = self._fallbacks.pop(report.nodeid, None)
            if result.entry:
                self._keep(result.entry, result.comparison)
            elif fallback and not report.passed:
                self._keep(fallback if report.failed else _skipped(fallback, report))
            elif result.comparison:
                self._comparisons[result.comparison.id] = result.comparison
        if result.replayed:
            self._closing.append(f"{result.replayed} (a replay, so no verdict)")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        settings = self._settings
        if settings.replay is not None or self._config.option.collectonly:
            return
        writers = [(settings.json, self._write_json), (settings.update, self._update_lock)]
        for write in (write for wanted, write in writers if wanted):
            try:
                write()
            except ClaimsError as error:
                self._closing.append(f"ERROR: {error}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._entries or self._comparisons or self._closing or self._progress.notes:
            terminalreporter.section("claims")
            summary.write(terminalreporter, self._entries, self._comparisons)
            cache = self._progress.summary() if self._entries or self._progress.notes else []
            for line in (*cache, *self._closing):
                terminalreporter.line(line)

    def _keep(self, entry: Entry, comparison: Comparison | None = None) -> None:
        self._entries[entry.id] = entry
        if self._gate:
            self._comparisons[entry.id] = comparison or self._gate.compare(entry)

    def _write_json(self) -> None:
        assert self._settings.json is not None
        stamped = {id: self._origin.stamp(entry) for id, entry in self._entries.items()}
        lockfile.write(self._settings.json, stamped)

    def _update_lock(self) -> None:
        path = self._settings.lock
        deleted = {id for id, each in self._comparisons.items() if each.status == "deleted"}
        if not self._entries and not deleted:
            self._closing.append(f"no claim finished, so {path.name} is unchanged")
        elif changed := update_file(path, self._entries, deleted, self._origin.stamp):
            self._closing.append(f"updated {changed} claim{'s' * (changed > 1)} in {path.name}")
        else:
            self._closing.append(f"no claim in {path.name} changed")


def _skipped(entry: Entry, report: pytest.CollectReport | pytest.TestReport) -> Entry:
    """The entry of a claim that `report` skips, or gives up on with an xfail."""
    reason = getattr(report, "wasxfail", "")
    if isinstance(report.longrepr, tuple | list):
        reason = report.longrepr[2].removeprefix("Skipped: ")
    declared = {name: getattr(entry, name) for name in _KNOWN_WITHOUT_RUNNING}
    return Entry(
        **declared,
        verdict="skipped",
        message=reason,
        estimate=None,
        interval=None,
        seeds=0,
        values=[],
    )
