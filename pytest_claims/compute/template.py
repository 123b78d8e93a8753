"""A process that imports what a function needs, runs nothing else, and is forked for each call."""

import gc
import importlib
import os
import signal
import sys
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path

from pytest_claims.cache.muting import muted
from pytest_claims.cache.places import owner_of
from pytest_claims.compute import generators, kernel, python_observer, sending
from pytest_claims.compute.clean_call import CleanCall
from pytest_claims.compute.fork_server import ForkServerLauncher
from pytest_claims.compute.function import servers
from pytest_claims.compute.messages import Start
from pytest_claims.compute.receiving import Receiver, set_variables
from pytest_claims.compute.supervisor import inherited_connection
from pytest_claims.compute.uncached import Uncached

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/accel")
# The allocator of Arrow, and so of pandas, which prepares itself for a fork.
_SAFE_THREADS = {"jemalloc_bg_thd"}
# Imports make many objects and little garbage: collecting rarely saves a tenth of torch's import.
_IMPORT_GC_THRESHOLD = 200_000


def main() -> None:
    connection, threshold = inherited_connection(), gc.get_threshold()
    gc.set_threshold(_IMPORT_GC_THRESHOLD)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with suppress(EOFError, ConnectionError):
        start: Start = connection.recv()
        _import_tools(start)
        listener = kernel.install_filter(start.observer) if start.observer else None
        connection.send(listener is not None)
        if listener is not None:
            send_handle(connection, listener, os.getppid())
            os.close(listener)
        connection.recv()
        python_observer.observe(start.folder, by_kernel=listener is not None)
        try:
            receiver = _prepare(start, by_kernel=listener is not None)
        except BaseException as error:
            connection.send(sending.raised(error, start.request.given.project, start.debugging))
        else:
            if gc.get_threshold()[0] == _IMPORT_GC_THRESHOLD:
                gc.set_threshold(*threshold)
            connection.send(_obstacle_to_forking())
            _serve(connection, receiver)
    os._exit(0)


def _import_tools(start: Start) -> None:
    """Before anything is observed, so that no result depends on them."""
    given = start.request.given
    sys.path[:] = [folder for folder in given.search_path if owner_of(folder) != "user"] + sys.path
    with suppress(ImportError):
        if given.setup.conftests or start.request.home:
            importlib.import_module("pytest")
    sys.path[:] = given.search_path


def _prepare(start: Start, *, by_kernel: bool) -> Receiver:
    __tracebackhide__ = True
    request, given = start.request, start.request.given
    search = os.pathsep.join(
        filter(None, (python_observer.SITE, given.setup.environment.get("PYTHONPATH")))
    )
    set_variables(
        {
            "PYTHONPATH": search,
            "PYTHON_LAZY_IMPORTS": given.setup.environment.get("PYTHON_LAZY_IMPORTS"),
            python_observer.FOLDER: start.folder,
            python_observer.BY_KERNEL: "1" if by_kernel else None,
        }
    )
    sys.argv = python_observer.Argv(given.setup.argv)
    servers.append(Uncached())
    receiver = Receiver(given.project)
    with sending.measuring_coverage(start.debugging):
        receiver.receive_imports(request)
    return receiver


def _serve(connection: Connection, receiver: Receiver) -> None:
    call = CleanCall(receiver)
    launcher = ForkServerLauncher(are_imports_current=receiver.are_imports_current)
    while True:
        gc.freeze()  # or a call's collections would copy the pages that it shares
        if connection not in wait([connection, launcher.requests]):
            launcher.launch(connection, can_fork=_obstacle_to_forking() is None)
            continue
        match connection.recv():
            case ("preload", names):
                connection.send(_preload(names) and _obstacle_to_forking() is None)
            case ("run",):
                call.run(Connection(recv_handle(connection)))
            case ("fork",):
                with Connection(recv_handle(connection)) as theirs:
                    with warnings.catch_warnings(action="ignore"):  # of the safe threads
                        child = os.fork()
                    if not child:
                        connection.close()
                        os.setpgid(0, 0)
                        launcher.install_client()
                        call.run(theirs)
                connection.send(child)
            case ("wait", child):
                connection.send(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _preload(names: list[str]) -> bool:
    """Import what an earlier call did. False if that draws, and so would shift a call's draws."""
    generators.seed_generators(0)
    with warnings.catch_warnings(action="ignore"):
        for name in names:
            with suppress(Exception):
                importlib.import_module(name)
    after = generators.draws()
    generators.seed_generators(0)
    return after == generators.draws()


def _obstacle_to_forking() -> str | None:
    """A fork has only one thread, and cannot use a GPU that was opened before it."""
    if sys.platform != "linux":
        return ""
    with muted:
        opened = [os.path.realpath(path) for path in Path("/proc/self/fd").glob("*")]
        threads = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
    if any(path.startswith(_GPU_DEVICES) for path in opened):
        return "open a GPU"
    return None if sum(name not in _SAFE_THREADS for name in threads) == 1 else "start a thread"
