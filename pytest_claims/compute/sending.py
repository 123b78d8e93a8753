"""In a clean process: sends the caller what it would have seen of a call made in its own."""

import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from multiprocessing.connection import Connection
from types import FrameType
from typing import Any

from tblib import pickling_support

from pytest_claims.cache import pickling
from pytest_claims.cache.modules import ImportHook
from pytest_claims.cache.muting import muted
from pytest_claims.cache.project import Project
from pytest_claims.compute.messages import Debugging, Raised, Task
from pytest_claims.compute.python_observer import journal

_LARGEST_LOCAL_BYTES = 100_000_000
_PLAIN = (str, int, float, bool, type(None))
_PACKAGE = os.path.dirname(os.path.dirname(__file__))


class Channel:
    """To the caller. A fork of the call does not have it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending, self._asking = threading.RLock(), threading.Lock()
        os.register_at_fork(after_in_child=connection.close)

    def send(self, message: object) -> None:
        if not self._connection.closed:
            with self._sending:
                self._connection.send(message)

    def ask(self, *message: object) -> Any:
        with self._asking:
            self.send(message)
            return self._connection.recv()


def connect(channel: Channel, task: Task) -> None:
    debugging = task.debugging
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        with open(f"{task.folder}/{name}", "ab") as file:
            os.dup2(file.fileno(), descriptor)
        if debugging.terminal_width:  # so that progress bars draw themselves
            getattr(sys, name).isatty = lambda: True
            os.environ["COLUMNS"] = str(debugging.terminal_width)

    for name, level in debugging.log_levels.items():
        logging.getLogger(name).setLevel(level)
    logging.root.addHandler(_LogSender(channel))

    def show(message: object, category: type[Warning], file: str, line: int, *_: object) -> None:
        channel.send(("warning", str(message), _names(category), file, line))

    warnings.showwarning = show  # type: ignore[assignment]
    for action, message, (module, name), where, line in reversed(debugging.warning_filters):
        with suppress(KeyError, AttributeError):  # a category that is not imported is not raised
            category: Any = reduce(getattr, name.split("."), sys.modules[module])
            warnings.filterwarnings(action, message, category, where, line)

    def set_trace(*_: object, **__: object) -> None:
        journal.note("debugged")
        console = _Console(channel)
        debugger = sys.modules["pdb"].Pdb(stdin=console, stdout=console, nosigint=True)
        debugger.set_trace(sys._getframe(1))

    @contextmanager
    def patch_debugger(module: Any) -> Iterator[None]:
        yield
        module.set_trace = set_trace

    if "pdb" in sys.modules:
        vars(sys.modules["pdb"])["set_trace"] = set_trace
    else:  # it is slow to import
        ImportHook(lambda spec: spec.name == "pdb", patch_debugger).install()


def raised(error: BaseException, project: Project, debugging: Debugging) -> Raised:
    def variables(frame: FrameType) -> dict[str, object]:
        names = frame.f_globals.keys() & frame.f_code.co_names
        found = {name: frame.f_globals[name] for name in names} | dict(frame.f_locals)
        if frame.f_code.co_filename.startswith(_PACKAGE) or not debugging.keeps_locals:
            hidden = found.get("__tracebackhide__") is True or frame.f_code.co_filename.startswith(
                _PACKAGE
            )
            return {"__tracebackhide__": hidden}
        return {name: _Variable(value, project) for name, value in found.items()}

    text = "".join(traceback.format_exception(error))
    with suppress(Exception):
        pickling_support.install(error, get_locals=variables)
        return Raised(pickling.dumps(error, project.anchors), text)
    return Raised(b"", text)


@contextmanager
def measuring_coverage(debugging: Debugging) -> Iterator[None]:
    """Leaves a data file beside the caller's, which combines them."""
    if debugging.coverage is None:
        yield
        return
    with muted:
        import coverage

        measurement = coverage.Coverage(data_suffix=True, **debugging.coverage)
        measurement.set_option(
            "run:disable_warnings",
            ["no-data-collected", "module-not-imported", "module-not-measured"],
        )
        measurement.start()
    try:
        yield
    finally:
        with muted:
            measurement.stop()
            measurement.save()


class _Variable:
    """Arrives as its value if that can be pickled, and else as its `repr`."""

    def __init__(self, value: object, project: Project) -> None:
        self._pickled, self._shown, self._anchors = b"", object.__repr__(value), project.anchors
        with suppress(Exception):
            self._shown = repr(value)[:10_000]
            if len(pickled := pickling.dumps(value, project.anchors)) < _LARGEST_LOCAL_BYTES:
                self._pickled = pickled

    def __reduce__(self) -> Any:
        return pickling.loads_or, (self._pickled, self._anchors, self._shown)


class _LogSender(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(Exception):
            self.format(record)  # which puts the message and any traceback in it as text
            fields = {name: value for name, value in vars(record).items() if type(value) in _PLAIN}
            fields |= {"msg": record.message, "args": None, "exc_info": None}
            self._channel.send(("log", fields, len(logging.root.handlers) > 1))


class _Console:
    """The caller's terminal, as a debugger's input and output."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._unsent = channel, ""

    def write(self, text: str) -> None:
        self._unsent += text

    def flush(self) -> None: ...

    def readline(self) -> str:
        prompt, self._unsent = self._unsent, ""
        return self._channel.ask("prompt", prompt)  # type: ignore[no-any-return]


def _names(category: type) -> list[tuple[str, str]]:
    return [(each.__module__, each.__qualname__) for each in category.__mro__]
