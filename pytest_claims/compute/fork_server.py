"""Starts a call's `multiprocessing` fork server as a fork of the call's template.

The standard server is a new interpreter, whose workers repeat the imports of every call. The
template has those imports, and none of the in-memory changes of the call or the test. It is forked
only when a call starts its first worker. The server then runs the standard library's own loop.
"""

import os
import socket
import sys
import traceback
import warnings
from contextlib import suppress
from multiprocessing import connection, forkserver, resource_tracker
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, NoReturn

from pytest_claims.cache.muting import muted
from pytest_claims.cache.variables import difference
from pytest_claims.compute import audit, generators, python_observer
from pytest_claims.compute.python_observer import journal
from pytest_claims.compute.receiving import set_variables
from pytest_claims.compute.signal_observer import observe_signals

_AUTHKEY_BYTES = 32
_DESCRIPTOR_COUNT = 5


class _Settings(NamedTuple):
    """What a server that is a child of the call would inherit from it."""

    process_group: int
    environment: dict[str, str]
    cwd: str
    search_path: list[str]
    umask: int
    cpus: set[int]
    preload: list[str]
    on_preload_error: str


class ForkServerLauncher:
    """Lives in a template, and is inherited by its calls."""

    def __init__(self, *, are_imports_current: bool) -> None:
        """`are_imports_current` is False if the test has changed a variable that they read."""
        self._are_imports_current = are_imports_current
        self.requests, self._client = socket.socketpair(type=socket.SOCK_DGRAM)
        self._server_pids: list[int] = []

    def install_client(self) -> None:
        """In a call's process, make `multiprocessing` request its server from the template."""
        self.requests.close()
        server: Any = forkserver._forkserver
        ensure_standard_server, call_pid = server.ensure_running, os.getpid()
        is_from_template: bool | None = None

        def ensure_running() -> None:
            nonlocal is_from_template
            resource_tracker.ensure_running()
            with server._lock:
                if is_from_template is None:
                    is_first = server._forkserver_pid is None and os.getpid() == call_pid
                    is_from_template = is_first and self._request_server(server)
            if not is_from_template:
                ensure_standard_server()

        server.ensure_running = ensure_running

    def launch(self, caller: Connection, *, can_fork: bool) -> None:
        """In the template, answer one of `requests`. The server closes the connection `caller`."""
        self._server_pids = [pid for pid in self._server_pids if not os.waitpid(pid, os.WNOHANG)[0]]
        descriptors = socket.recv_fds(self.requests, 1, _DESCRIPTOR_COUNT)[1]
        with suppress(EOFError, OSError), Connection(descriptors.pop()) as call:
            settings: _Settings = call.recv()
            if is_granted := can_fork and self._are_imports_current and _has_same_imports(settings):
                with warnings.catch_warnings(action="ignore"):  # of the threads that are safe
                    pid = os.fork()
                if not pid:
                    for channel in (caller, call, self.requests, self._client):
                        channel.close()
                    _run_server(settings, descriptors)
                self._server_pids.append(pid)
                with muted:  # it is now observed, signalled and killed as part of the call
                    os.setpgid(pid, settings.process_group)
            call.send(is_granted)
        for descriptor in descriptors:
            os.close(descriptor)

    def _request_server(self, server: Any) -> bool:
        """Return False if the template declines. Otherwise point `server` at the new process."""
        address = connection.arbitrary_address("AF_UNIX")  # type: ignore[attr-defined]
        alive_reader, alive_writer = os.pipe()
        ours, theirs = Pipe()
        os.umask(umask := os.umask(0o077))
        with muted, ours, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen()
            with theirs:
                descriptors = [listener.fileno(), alive_reader, 1, 2, theirs.fileno()]
                socket.send_fds(self._client, [b"\0"], descriptors)
            os.close(alive_reader)
            inherited = dict(os.environ), os.getcwd(), sys.path, umask, os.sched_getaffinity(0)
            preload = server._preload_modules, server._preload_on_error
            ours.send(_Settings(os.getpgrp(), *inherited, *preload))
            # The server reads its key from the pipe whose end of file later stops it.
            os.write(alive_writer, authkey := os.urandom(_AUTHKEY_BYTES))
            if not ours.recv():
                os.close(alive_writer)
                return False
        server._forkserver_address, server._forkserver_authkey = address, authkey
        server._forkserver_alive_fd = alive_writer
        return True


def _has_same_imports(settings: _Settings) -> bool:
    """Whether a new interpreter with `settings` would import what this process has imported."""
    with muted:
        return (settings.cwd, settings.search_path) == (os.getcwd(), sys.path) and (
            not python_observer.affects_imports(difference(os.environ, settings.environment))
        )


def _run_server(settings: _Settings, descriptors: list[int]) -> NoReturn:
    try:
        listener, alive_reader, *streams = descriptors
        for number, stream in enumerate(streams, 1):
            os.dup2(stream, number)
            os.close(stream)
        os.umask(settings.umask)
        os.sched_setaffinity(0, settings.cpus)
        with muted:
            set_variables(difference(os.environ, settings.environment))
        journal.begin(directory := settings.environment[python_observer.FOLDER])
        observe_signals(directory)
        audit.afresh()
        generators.seed_generators(int(settings.environment[python_observer.SEED]))
        generators.seed_forks()
        options: Any = {"authkey_r": os.dup(alive_reader), "on_error": settings.on_preload_error}
        forkserver.main(listener, alive_reader, settings.preload, **options)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
