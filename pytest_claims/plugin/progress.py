"""What is being computed: a status line on a terminal, and now and then a plain line in a log."""

import os
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import pytest
lazy import psutil

from pytest_claims.cache.muting import muted
from pytest_claims.compute.durations import duration
from pytest_claims.plugin.bill import Bill
from pytest_claims.plugin.journal import JournalReader
from pytest_claims.plugin.start import rehearsal_option
lazy from pytest_claims.compute import forwarding, jobs, signals

_TICK_SECONDS = 0.25
_FIRST_LINE_SECONDS = 2
_LINE_SECONDS = 15
_LONG_SECONDS = 2
_MOST_NOTES = 10
_MOST_CALLS = 4

# The status stands on the row below the cursor, which stays where pytest left it.
_DRAW = "\x1bD\x1bM\x1b7\x1b[B\r\x1b[2m{}\x1b[0m\x1b[K\x1b8"
_ERASE = "\x1b[J"


@dataclass
class _Running:
    call: str
    since: float
    estimate: float | None
    outer: int | None
    where: str = ""

    def __str__(self) -> str:
        if (elapsed := time.monotonic() - self.since) < _LONG_SECONDS:
            return self.call
        expected = f" of about {duration(self.estimate)}" if self.estimate else ""
        return (
            f"{self.call} [{', '.join(filter(None, [duration(elapsed) + expected, self.where]))}]"
        )


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        self.run = tempfile.mkdtemp(prefix="pytest-claims-")
        """The folder of the run's journals."""
        self._bill = Bill()
        config.add_cleanup(lambda: shutil.rmtree(self.run, ignore_errors=True))
        self._journals = JournalReader(self.run)
        self._notes: dict[str, None] = {}
        self._computed: Counter[str] = Counter()
        self._running: dict[tuple[str, int], _Running] = {}
        self._output = threading.RLock()
        self._terminal = -1
        self._drawn = False

    @property
    def notes(self) -> list[str]:
        return list(self._notes)[:_MOST_NOTES]

    def summary(self) -> list[str]:
        counts = ", ".join(f"{name} × {count}" for name, count in sorted(self._computed.items()))
        return [*self.notes, f"computed: {counts or 'nothing'}"]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        # Output is captured while a test runs, so keep a way to the real one.
        self._terminal, over = os.dup(1), threading.Event()
        thread = threading.Thread(target=self._follow, args=(over,), daemon=True)
        config = session.config
        if config.pluginmanager.has_plugin("terminalreporter") and not config.getoption(
            "usepdb", 0
        ):
            thread.start()
        try:
            with (
                self._forwarding_to_workers()
                if config.pluginmanager.has_plugin("dsession")
                else nullcontext()
            ):
                return (yield)
        finally:
            over.set()
            with self._hidden():
                self._catch_up()
            if thread.is_alive():
                thread.join()
            os.close(self._terminal)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logstart(self) -> Generator[None]:
        with self._hidden():
            return (yield)

    pytest_runtest_logreport = pytest_runtest_logstart

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        """A run that judges nothing has no other summary."""
        if option := rehearsal_option(config):
            terminalreporter.section("claims")
            is_verbose = config.get_verbosity() > 0
            for line in (
                self._bill.lines(verbose=is_verbose) if option == "plan" else self.summary()
            ):
                terminalreporter.line(line)

    def pytest_enter_pdb(self) -> None:
        with self._hidden():
            self._catch_up()
            self._running.clear()

    @contextmanager
    def _forwarding_to_workers(self) -> Iterator[None]:
        """In xdist's controller, which must not kill a worker whose call writes a checkpoint."""

        def forward(signum: int) -> None:
            for worker in psutil.Process().children():
                with suppress(psutil.Error):
                    if signals.has_handler(worker.pid, signum):  # only while it has a call
                        worker.send_signal(signum)

        (forwarder := forwarding.SignalForwarder(forward)).install()
        try:
            yield
        except KeyboardInterrupt:
            self._wait_for_stopping_calls()
            raise
        finally:
            forwarder.uninstall()

    def _wait_for_stopping_calls(self) -> None:
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < signals.get_grace_seconds() + _LONG_SECONDS:
            with self._output:
                self._catch_up()
                statuses = [each.where for each in self._running.values()]
            if not statuses or (elapsed > _LONG_SECONDS and jobs.STOPPING not in statuses):
                return
            time.sleep(_TICK_SECONDS / 5)

    @contextmanager
    def _hidden(self) -> Iterator[None]:
        """Keep out of the way while pytest writes."""
        with self._output:
            if self._drawn:
                self._write(_ERASE)
                self._drawn = False
            yield

    def _follow(self, over: threading.Event) -> None:
        start, next_line, told = time.monotonic(), float(_FIRST_LINE_SECONDS), 0
        while not over.wait(_TICK_SECONDS):
            with muted, self._output:
                self._catch_up()
                waiting = {(process, each.outer) for (process, _), each in self._running.items()}
                now = [str(each) for key, each in self._running.items() if key not in waiting]
                if over.is_set() or not now:
                    continue
                elapsed, more = time.monotonic() - start, len(now) - _MOST_CALLS
                status = f"claims: {duration(elapsed)}, {self._computed.total()} computed, now "
                status += ", ".join(now[:_MOST_CALLS]) + f" and {more} more" * (more > 0)
                news = [f"claims: {note}" for note in self.notes[told:]]
                if os.isatty(self._terminal):
                    if news:
                        self._write(_ERASE + "\n" + "\n".join(news) + "\n")
                        told += len(news)
                    self._write(_DRAW.format(status[: shutil.get_terminal_size().columns - 1]))
                    self._drawn = True
                elif elapsed >= next_line or (news and elapsed >= _FIRST_LINE_SECONDS):
                    self._write("\n" + "\n".join([*news, status]) + " ")
                    next_line = elapsed + max(elapsed / 10, min(2 * elapsed, _LINE_SECONDS))
                    told += len(news)

    def _catch_up(self) -> None:
        for process, event in self._journals.news():
            match event:
                case ["started", job, call, estimate, outer]:
                    self._running[process, job] = _Running(call, time.monotonic(), estimate, outer)
                case ["placed", job, where] if (process, job) in self._running:
                    self._running[process, job].where = where
                case ["stopped", job, computed]:
                    self._running.pop((process, job), None)
                    self._computed.update([computed] if computed else [])
                case ["note", text]:
                    self._notes[text] = None
                case ["planned", *particulars]:
                    self._bill.add(*particulars)

    def _write(self, text: str) -> None:
        with suppress(OSError):  # a closed pipe is for pytest to notice
            os.write(self._terminal, text.encode(errors="replace"))
