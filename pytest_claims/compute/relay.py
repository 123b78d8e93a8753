"""In the caller: shows what a clean process sends, as if the call had run here."""

import logging
import os
import re
import shutil
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from types import TracebackType
from typing import Any

from pytest_claims.cache import pickling
from pytest_claims.cache.project import Project
from pytest_claims.compute.messages import Debugging, Raised


class Relay:
    def __init__(
        self,
        *,
        keeps_locals: bool = False,
        interactive: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """Inside `interactive`, the standard streams are the user's terminal."""
        self._keeps_locals, self._interactive = keeps_locals, interactive

    def debugging(self) -> Debugging:
        loggers = {"": logging.root, **logging.root.manager.loggerDict}
        return Debugging(
            log_levels={
                name: level
                for name, each in loggers.items()
                if (level := getattr(each, "level", 0))
            },
            warning_filters=[
                (
                    action,
                    _pattern(message),
                    (kind.__module__, kind.__qualname__),
                    _pattern(module),
                    line,
                )
                for action, message, kind, module, line in warnings.filters
                if isinstance(kind, type)
            ],
            keeps_locals=self._keeps_locals,
            terminal_width=shutil.get_terminal_size().columns if sys.stderr.isatty() else None,
            coverage=_coverage(),
        )

    def show(self, message: tuple[Any, ...]) -> None:
        match message:
            case ("stdout" | "stderr" as stream, text):
                with suppress(OSError, ValueError):
                    print(text, end="", file=getattr(sys, stream), flush=True)
            case ("log", fields, is_handled):
                _log(logging.makeLogRecord(fields), is_handled)
            case ("warning", text, categories, file, line):
                found = (
                    getattr(sys.modules.get(module), name, None) for module, name in categories
                )
                category = next(filter(None, found))
                warnings.showwarning(
                    category(text) if category.__init__ is Warning.__init__ else text,
                    category,
                    file,
                    line,
                )
            case ("prompt", text, answer):
                with self._interactive():
                    print(text, end="", flush=True)
                    answer(sys.stdin.readline())


def rebuilt(raised: Raised, project: Project) -> BaseException:
    """The exception, with a traceback through the frames that it had."""
    error: BaseException = RuntimeError(
        f"a @seeded call raised an exception that cannot be pickled:\n{raised.text}"
    )
    with suppress(Exception):
        if isinstance(loaded := pickling.loads(raised.pickled, project.anchors), BaseException):
            error = _without_columns(loaded)
    if raised.note:
        error.add_note(raised.note)
    return error


def _without_columns(error: BaseException) -> BaseException:
    """Rebuilt frames run stand-in code, whose columns would have the wrong words underlined."""
    chain: list[BaseException] = []
    each: BaseException | None = error
    while each and each not in chain:
        chain.append(each)
        entries, each.__traceback__ = [*traceback.walk_tb(each.__traceback__)], None
        for frame, line in reversed(entries):
            each.__traceback__ = TracebackType(each.__traceback__, frame, -1, line)
        each = each.__cause__ or each.__context__
    return error


def _log(record: logging.LogRecord, is_handled: bool) -> None:
    """If the call has handlers of its own, ours from the same imports would repeat the line."""
    handlers = [
        h
        for h in logging.root.handlers
        if not (is_handled and type(h).__module__.startswith("logging"))
    ]
    for handler in handlers or filter(None, [] if is_handled else [logging.lastResort]):
        if record.levelno >= handler.level:
            handler.handle(record)


def _pattern(expression: re.Pattern[str] | str | None) -> str:
    return expression.pattern if isinstance(expression, re.Pattern) else re.escape(expression or "")


def _coverage() -> dict[str, Any] | None:
    if not ((coverage := sys.modules.get("coverage")) and (current := coverage.Coverage.current())):
        return None
    config = current.config
    return {
        "data_file": os.path.abspath(config.data_file),
        "config_file": config.config_file or False,
        "source": config.source,
        "branch": config.branch,
    }
