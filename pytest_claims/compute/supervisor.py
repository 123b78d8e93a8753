"""The process above all clean processes: it starts them, observes them, and sees that they end.

It outlives its client, however that ends, for just long enough to kill what is left, after a call
with `resume=True` has had time to write a checkpoint.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any

lazy import psutil

from pytest_claims.cache.accesses import Fact
from pytest_claims.compute import kernel, kernel_observer
from pytest_claims.compute.kernel_observer import Observed
from pytest_claims.compute.native_handlers import WAIT_THIS_THREAD
from pytest_claims.compute.signal_observer import read_signal_log
from pytest_claims.compute.signals import get_interrupt_signals, has_handler
from pytest_claims.errors import ClaimsError

DELIVERY_SECONDS = 0.25
"""How long a signal that a scheduler sends to every process may take to reach a call."""
_GRACE_SECONDS = 0.5
_WAIT_FLAGS = os.WNOHANG | WAIT_THIS_THREAD * (sys.platform == "linux")
_PACKAGE_PARENT = str(Path(__file__).parents[2])


def command(module: str) -> list[str]:
    """Runs the `main` of one of our modules, and leaves the search path as it found it."""
    imports = f"sys.path.append({_PACKAGE_PARENT!r}); import {module}; sys.path.pop()"
    return [sys.executable, "-P", "-u", "-c", f"import sys; {imports}; {module}.main()"]


def inherited_connection() -> Connection:
    """To the process that started this one. It came as standard input, which is left empty."""
    connection = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return connection


class Supervisor:
    """The client's end. Each method is that of `_Server`."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                command(__name__),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                cwd="/",
                start_new_session=True,
            )
        self.pid, self._lock = self._process.pid, threading.Lock()
        os.register_at_fork(after_in_child=self._connection.close)

    def spawn(
        self, connection: int, module: str, environment: Mapping[str, str], cwd: str, log: str
    ) -> int:
        return self._ask("spawn", module, environment, cwd, log, descriptor=connection)  # type: ignore[no-any-return]

    def listen(self, listener: int, group: int) -> None:
        self._ask("listen", group, descriptor=listener)

    def begin(
        self,
        group: int,
        directory: str = "",
        *,
        grace_seconds: float | None = None,
        has_native_handler: bool = False,
    ) -> None:
        self._ask("begin", group, directory, grace_seconds, has_native_handler)

    def interrupt(self, group: int, signum: int, grace_seconds: float) -> None:
        self._ask("interrupt", group, signum, grace_seconds)

    def is_handling(self, group: int) -> bool:
        return self._ask("is_handling", group)  # type: ignore[no-any-return]

    def take(self, group: int, *, afresh: bool = False) -> list[Fact]:
        return self._ask("take", group, afresh)  # type: ignore[no-any-return]

    def end(self, group: int) -> tuple[list[Fact], int | None]:
        return self._ask("end", group)  # type: ignore[no-any-return]

    def close(self, *, observes_us: bool) -> None:
        """End all that it has started. It stays for as long as it has to answer for this
        process.
        """
        with suppress(ClaimsError):
            self._ask("end_all")
        if not observes_us:
            self._connection.close()
            self._process.wait()

    def _ask(self, *message: object, descriptor: int | None = None) -> Any:
        try:
            with self._lock:
                self._connection.send((descriptor is not None, *message))
                if descriptor is not None:
                    send_handle(self._connection, descriptor, self.pid)
                answer = self._connection.recv()
        except EOFError, OSError:
            raise ClaimsError(
                "the process that observes @seeded calls was killed: run again"
            ) from None
        if isinstance(answer, OSError):
            raise ClaimsError(f"cannot start a process for a @seeded call: {answer}")
        return answer


class _Server:
    def __init__(self) -> None:
        self._groups: dict[int, Observed] = {}
        self._children: dict[int, subprocess.Popen[bytes]] = {}

    def spawn(
        self, connection: int, module: str, environment: dict[str, str], cwd: str, log: str
    ) -> int:
        """Start a process in a group of its own."""
        with open(connection, "rb") as stdin, open(log, "ab") as output:
            child = subprocess.Popen(
                command(module),
                stdin=stdin,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=cwd,
                process_group=0,
            )
        self._children[child.pid] = child
        self.begin(child.pid)
        return child.pid

    def listen(self, listener: int, group: int) -> None:
        os.set_inheritable(listener, False)
        kernel_observer.listen(
            listener, self._groups.setdefault(group, Observed(group)), self._groups
        )

    def begin(
        self,
        group: int,
        directory: str = "",
        grace_seconds: float | None = None,
        has_native_handler: bool = False,
    ) -> None:
        """Keep what a process group does from now on apart from all else.

        A call has a `directory`. A resumable one has `grace_seconds`, for which it may outlive
        the client.
        """
        observed = Observed(group, directory, is_resumable=grace_seconds is not None)
        self._groups[group], observed.grace_seconds = observed, grace_seconds or 0.0
        if has_native_handler:
            observed.note_native_handler()

    def interrupt(self, group: int, signum: int, grace_seconds: float) -> None:
        """Send `signum` to a call, and to its processes that handle it, unless they have had it.

        The workers of a process that handles the signal are spared: it needs them to finish its
        step. SIGINT goes to all, as from a terminal.
        """
        observed = self._groups[group]
        observed.signum, observed.grace_seconds = signum, grace_seconds
        logged = {abs(pid) for each, pid in read_signal_log(observed.directory) if each == signum}
        processes = self._list_processes(group)
        handling = {process.pid for process in processes if has_handler(process.pid, signum)}
        recipients = []
        for process in processes:
            with suppress(psutil.Error):
                if (
                    process.pid == group
                    or signum == signal.SIGINT
                    or (process.pid in handling and not _is_worker_of(process, handling, group))
                ):
                    recipients.append(process.pid)
        for pid in set(recipients) - logged:
            with suppress(OSError):
                os.kill(pid, signum)

    def is_handling(self, group: int) -> bool:
        """Return whether an interrupted call, or a process of it that handles the signal, runs."""
        signum = self._groups[group].signum or signal.SIGTERM
        return any(
            process.pid == group or has_handler(process.pid, signum)
            for process in self._list_processes(group)
        )

    def wait_for_checkpoints(self) -> None:
        """After the client has died, interrupt the calls that have a grace period, and wait."""
        start = time.monotonic()
        calls = {each for each in list(self._groups.values()) if each.grace_seconds}
        for call in calls:
            if not call.signum:
                time.sleep(DELIVERY_SECONDS)
                self.interrupt(call.pid, signal.SIGTERM, call.grace_seconds)
        for call in calls:
            while time.monotonic() - start < call.grace_seconds and self.is_handling(call.pid):
                time.sleep(0.05)

    def _list_groups(self, group: int) -> set[int]:
        observed = self._groups.get(group)
        return {group, *(each for each, other in list(self._groups.items()) if other is observed)}

    def _list_processes(self, group: int) -> list[psutil.Process]:
        groups = self._list_groups(group)
        return _list_descendants(lambda pid: pid == group or os.getpgid(pid) in groups)

    def take(self, group: int, afresh: bool) -> list[Fact]:
        return self._groups[group].take(afresh=afresh)

    def end(self, group: int) -> tuple[list[Fact], int | None]:
        """Kill a group and what it has started: their facts, and the exit status of our own
        child.
        """
        observed = self._groups.get(group) or Observed()
        groups = self._list_groups(group)
        if any(map(_exists, groups)):
            _kill(lambda pid: pid == group or os.getpgid(pid) in groups)
        for each in groups:
            self._groups.pop(each, None)
        status = self._children.pop(group).wait() if group in self._children else None
        self._reap()
        observed.close()
        return observed.take(afresh=False), status

    def end_all(self) -> None:
        if self._children or self._reap():
            _kill(lambda pid: True)
        self._reap()
        self._children.clear()

    def _reap(self) -> bool:
        """Collect the orphans that have ended, and tell whether any child is left."""
        with suppress(ChildProcessError):
            while (found := os.waitpid(-1, _WAIT_FLAGS))[0]:
                if child := self._children.get(found[0]):
                    child.returncode = os.waitstatus_to_exitcode(found[1])
            return True
        return False


def _exists(group: int) -> bool:
    with suppress(OSError):
        os.killpg(group, 0)
        return True
    return False


def _list_descendants(is_meant: Callable[[int], bool]) -> list[psutil.Process]:
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            if is_meant(process.pid) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def _is_worker_of(process: psutil.Process, pids: set[int], call_pid: int) -> bool:
    """Return whether `process` is a fork or a `multiprocessing` child of one of `pids`.

    The workers of a call's fork server descend from the template, and count as the call's.
    """
    command_line = process.cmdline()
    is_spawned = any(
        word.startswith(("--multiprocessing", "from multiprocessing.")) or ".forkserver" in word
        for word in command_line
    )
    owners = {call_pid, *(parent.pid for parent in process.parents())} & pids
    return any(is_spawned or psutil.Process(pid).cmdline() == command_line for pid in owners)


def _kill(is_meant: Callable[[int], bool]) -> None:
    """Ask the descendants that are meant to end, so that they can tidy up, and then make them."""
    start, asked = time.monotonic(), set()
    while (pids := [each.pid for each in _list_descendants(is_meant)]) and (
        waited := time.monotonic() - start
    ) < 20 * _GRACE_SECONDS:
        for pid in pids:
            with suppress(OSError):
                if waited > _GRACE_SECONDS:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    os.kill(pid, signal.SIGTERM)
        asked.update(pids)
        time.sleep(0.005)


def main() -> None:
    connection, server = inherited_connection(), _Server()
    kernel.adopt_orphans()
    for signum in get_interrupt_signals():
        signal.signal(signum, lambda *_: None)  # its client decides when it is over
    try:
        while True:
            has_descriptor, method, *arguments = connection.recv()
            if has_descriptor:
                arguments.insert(0, recv_handle(connection))
            try:
                answer = getattr(server, method)(*arguments)
            except OSError as error:
                answer = error
            connection.send(answer)
    except EOFError, OSError:
        server.wait_for_checkpoints()
    finally:
        server.end_all()
