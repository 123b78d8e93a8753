"""One call, in the process that exists for it alone."""

import atexit
import io
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from pytest_claims.cache import modules, pickling, values
from pytest_claims.cache.fingerprint import Fingerprints, Unstorable
from pytest_claims.cache.muting import muted
from pytest_claims.cache.store import Entry, Slot, Store, checksum, unwritable
from pytest_claims.compute import audit, generators, hardware, python_observer, sending
from pytest_claims.compute.calls import Call
from pytest_claims.compute.function import Seeded, servers
from pytest_claims.compute.given import Process
from pytest_claims.compute.messages import Finished, Pickled, Raised, Task
from pytest_claims.compute.python_observer import journal
from pytest_claims.compute.receiving import Receiver, set_variables
from pytest_claims.compute.relay import rebuilt
from pytest_claims.compute.rerun import Reruns
from pytest_claims.compute.results import load_result
from pytest_claims.compute.signal_observer import observe_signals
from pytest_claims.errors import ClaimsError

_MOST_TEXTS = 10_000


class CleanCall:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._served: dict[Slot, Entry] = {}

    def run(self, connection: Connection) -> NoReturn:
        pid = os.getpid()
        try:
            connection.send(pid)
            task: Task = connection.recv()
            self._begin(task, channel := sending.Channel(connection))
            reruns = Reruns(task, self._served)
            with sending.measuring_coverage(task.debugging):
                finished = self._compute(task, channel)
                if os.getpid() == pid:  # and not a fork that came back here
                    run_exit_handlers()
                    if not finished.error:
                        reruns.wait()
            if os.getpid() == pid:
                journal.note(
                    "packages", frozenset(name.partition(".")[0] for name in [*sys.modules])
                )
                channel.send(finished)
        finally:
            os._exit(0)

    def _begin(self, task: Task, channel: sending.Channel) -> None:
        atexit._clear()  # the template's would remove what later calls need
        journal.begin(task.folder)
        observe_signals(task.folder)
        audit.afresh()
        python_observer.found_modules.clear()
        with muted:
            sending.connect(channel, task)

    def _compute(self, task: Task, channel: sending.Channel) -> Finished:
        request, project = task.request, task.request.given.project
        try:
            self._receive(task, channel)
            function, arguments = pickling.loads(request.pickled, project.anchors)
            _read_declared(request.declared_paths)
            generators.seed_generators(task.seeds[0])
            search_path = [*sys.path]
            shared = values.generator_states()
            results = function.run(task.seeds, arguments)
            if sys.path != search_path:
                journal.note("set", "PYTHONPATH")
            notes = tuple(
                f"{request.name}() draws from {project.name(file)}::{name}, which starts in one "
                "state for every seed: make the generator inside the function, from its seed"
                for (file, name), _ in shared.items() - values.generator_states().items()
            )
            imported = [name for name in python_observer.found_modules if name in sys.modules]
            with muted:
                pickled = [_pickle(task, *pair) for pair in zip(task.seeds, results, strict=True)]
                return Finished(pickled, None, imported, hardware.description(), notes)
        except BaseException as error:
            with muted:
                return Finished([], sending.raised(error, project, task.debugging), [])

    def _receive(self, task: Task, channel: sending.Channel) -> None:
        __tracebackhide__ = True
        given, seed = task.request.given, task.seeds[0]
        set_variables(
            {
                **given.variables[-1],
                python_observer.FOLDER: task.folder,
                python_observer.SEED: str(seed),
            }
        )
        sys.argv = python_observer.Argv(given.argv)
        with muted:
            servers.append(_InnerServer(task, channel, self._receiver, self._served))
        self._receiver.receive_call(task)


class _InnerServer:
    """Has the caller serve the `@seeded` calls that this one makes."""

    def __init__(
        self, task: Task, channel: sending.Channel, receiver: Receiver, served: dict[Slot, Entry]
    ) -> None:
        self._served = served
        self._request, self._channel, self._receiver = task.request, channel, receiver
        given = task.request.given
        self._process = Process(given.project, given.setup, given.variables[-1])
        self._store = Store(given.project)
        self._outside, self._pid = servers[-1], os.getpid()

    def serve(self, function: Seeded[..., Any], seed: int, arguments: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        if os.getpid() != self._pid:
            return self._outside.serve(function, seed, arguments)
        outer = self._request
        with muted:
            given = self._process.given().frozen(self._receiver.waiting)
            given.patches.update(outer.given.patches | given.patches)
            request = Call(function, arguments, given.project, outer.threads).request(given)

        def entry() -> Entry:
            __tracebackhide__ = True
            answer = self._channel.ask("inner", request, seed)
            if isinstance(answer, Raised):
                raise rebuilt(answer, given.project)
            self._served[request.slot(seed)] = answer
            return answer  # type: ignore[no-any-return]

        return load_result(self._store, None, entry)[1]

    def cached(self, function: Seeded[..., Any], arguments: dict[str, Any]) -> dict[int, Any]:
        raise ClaimsError(
            f"{function.__name__}.cached() would make this result depend on what happens to be "
            f"stored: call {function.__name__}() with each seed that you need"
        )


def _read_declared(paths: list[str]) -> None:
    """Touch them as the call might, so that they are observed like all else."""
    __tracebackhide__ = True
    for top in paths:
        if not os.path.exists(top):
            raise ClaimsError(f"depends= names {top}, which does not exist: create it or remove it")
        for path in _files_in(top):
            with suppress(OSError):
                os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))


def _files_in(top: str) -> Iterator[str]:
    yield top
    for folder, _, names in os.walk(top):
        yield from (f"{folder}/{name}" for name in names)


def _pickle(task: Task, seed: int, result: object) -> Pickled:
    __tracebackhide__ = True
    project, path = task.request.given.project, f"{task.folder}/{seed}.pickle"
    prints = Fingerprints(project)
    try:
        with open(path, "w+b") as file:
            pickling.dump(result, file, project.anchors)
            found = checksum(file, size := file.tell())
    except OSError as error:
        raise unwritable(project.cache, error) from None
    except Exception as error:
        cause = "it is nested too deeply" if "recursion" in str(error) else error
        raise ClaimsError(
            f"the result of {task.request.shown(seed)} cannot be stored: {cause}. Return what can "
            "be pickled, or save it in output_dir() and return the path"
        ) from None
    fingerprint = str(found)
    with suppress(Unstorable, RecursionError):
        fingerprint = prints.of(result)
    paths = sorted(prints.texts, key=lambda text: "/" not in text and "." not in text)
    return Pickled(path, size, found, fingerprint, set(paths[:_MOST_TEXTS]))


def run_exit_handlers() -> None:
    """As the interpreter would. Processes that the call has left running are killed afterwards."""
    if multiprocessing := sys.modules.get("multiprocessing.process"):
        for child in multiprocessing.active_children():
            child._config["daemon"] = True
    with suppress(BaseException):
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        if utilities := sys.modules.get("multiprocessing.util"):
            utilities._exit_function()
        for module in modules.imported.values():
            for value in [*modules.namespace_of(module).values()]:
                if isinstance(value, io.IOBase) and not value.closed:
                    value.flush()
        logging.shutdown()
        sys.stdout.flush()
