"""The caller's side of templates: one for each function, while it holds and is in use."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any

from pytest_claims.cache.accesses import Fact
from pytest_claims.cache.digests import bytes_digest, status_of
from pytest_claims.cache.modules import look_up
from pytest_claims.cache.trace import Trace
from pytest_claims.cache.variables import THREADS, is_never_dependency, is_numerical
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.devices import device_variables, with_devices
from pytest_claims.compute.jobs import POLL_SECONDS, CallFailed, Cancelled, Job
from pytest_claims.compute.messages import Raised, Start
from pytest_claims.compute.python_observer import read_facts
from pytest_claims.compute.signals import format_signal
from pytest_claims.compute.supervisor import Supervisor
from pytest_claims.errors import ClaimsError

_MOST_IDLE = 8
_TEMPLATE = "pytest_claims.compute.template"


class Template:
    def __init__(self, job: Job, supervisor: Supervisor, workspace: Workspace) -> None:
        request, setup = job.request, job.request.given.setup
        self._supervisor, self._workspace = supervisor, workspace
        self.users, self.can_fork, self.by_kernel = 0, True, False
        self.obstacle: str | None = None
        """What its imports do that rules out a fork."""
        self.seconds = 0.0
        self.preloaded: set[str] = set()
        self.read_by_preloads: set[str] = set()
        self.trace = Trace()
        self.lock = threading.RLock()
        self._folder = workspace.store.new_folder()
        self._unreaped: list[int] = []
        self._kernel_facts: list[Fact] = []
        environment = setup.environment | dict.fromkeys(THREADS, str(request.threads))
        environment |= {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1", **device_variables(job)}
        environment.pop("PYTHON_LAZY_IMPORTS", None)  # which is for the user's modules only
        self._connection, theirs = Pipe()
        with theirs:
            cwd = setup.cwd if os.path.isdir(setup.cwd) else request.given.cwd
            self.pid = supervisor.spawn(
                theirs.fileno(), _TEMPLATE, environment, cwd, f"{self._folder}/log"
            )

    def prepare(self, job: Job, *, by_kernel: bool) -> None:
        start = time.monotonic()
        observer = self._supervisor.pid if by_kernel else None
        self.by_kernel = self._ask(
            job, Start(with_devices(job), str(self._folder), observer, job.debugging)
        )
        if self.by_kernel:
            with open(recv_handle(self._connection), "rb") as listener:
                self._supervisor.listen(listener.fileno(), self.pid)
        if isinstance(answer := self._ask(job, "begin"), Raised):
            job.messages.put(("stderr", self._log()))
            raise CallFailed(answer)
        self.obstacle, self.can_fork, self.seconds = (
            answer,
            answer is None,
            time.monotonic() - start,
        )
        self._catch_up()

    def preload(self, job: Job, names: list[str]) -> bool:
        """False if that has spoilt it."""
        before = set(self.trace.variables)
        is_fit = self._ask(job, ("preload", names))
        self._catch_up()
        self.preloaded.update(names)
        self.read_by_preloads |= self.trace.variables - before
        return bool(is_fit)

    def was_preloaded_too_soon(self, call: Trace) -> bool:
        """Whether a call set something that a library, imported after it, would have looked at."""
        return bool(self.preloaded) and any(
            name == "PYTHONPATH" or is_numerical(name) or name in self.read_by_preloads
            for name in call.variables_set
        )

    def start_call(self, job: Job) -> tuple[Connection, int]:
        """The connection to a clean process, and its id."""
        ours, theirs = Pipe()
        with self.lock, theirs:
            while self._unreaped:
                self.status_of(self._unreaped.pop())
            self._connection.send(("fork" if self.can_fork else "run",))
            send_handle(self._connection, theirs.fileno(), self.pid)
            if self.can_fork:
                self._connection.recv()
        return ours, ours.recv()

    def status_of(self, call: int) -> int | None:
        with self.lock, suppress(EOFError, OSError):
            self._connection.send(("wait", call))
            return self._connection.recv()  # type: ignore[no-any-return]
        return None

    def forget(self, call: int) -> None:
        self._unreaped.append(call)

    def holds(self) -> bool:
        """Whether a new one would read what this one did."""
        written = {a.path for a in self.trace.accesses if a.action in ("write", "append")}
        inputs = (a for a in self.trace.accesses if a.path not in written)
        with self._workspace.lock:
            digests = self._workspace.digests.of_all(self.trace.sources)
        return (
            not self._connection.poll()  # it says nothing unasked, so it has died
            and all(
                digests[path] == bytes_digest(content)
                for path, content in self.trace.sources.items()
            )
            and all(
                status_of(a.path) == a.status
                for a in inputs
                if a.action in ("read", "list") or not a.status
            )
            and all(self._lookups_hold())
        )

    def close(self) -> None:
        self._connection.close()
        with suppress(ClaimsError):
            self._supervisor.end(self.pid)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _lookups_hold(self) -> Iterator[bool]:
        for folder in {folder for folder, _ in self.trace.lookups}:
            then = {
                name: found for (each, name), found in self.trace.lookups.items() if each == folder
            }
            yield look_up(folder, then) == then

    def _catch_up(self) -> None:
        self._kernel_facts += self._supervisor.take(self.pid)
        self.trace = Trace([*self._kernel_facts, *read_facts(str(self._folder))])

    def _ask(self, job: Job, message: object) -> Any:
        try:
            self._connection.send(message)
            while not self._connection.poll(POLL_SECONDS):
                if job.cancelled.is_set():
                    raise Cancelled
            return self._connection.recv()
        except EOFError, OSError:
            how = ending(self._supervisor.end(self.pid)[1])
            raise ClaimsError(
                f"importing what {job.request.name}() needs {how}:\n{self._log()}"
            ) from None

    def _log(self) -> str:
        return Path(self._folder, "log").read_text(errors="replace")[-10_000:]


class Templates:
    def __init__(self, supervisor: Supervisor, workspace: Workspace, *, by_kernel: bool) -> None:
        self._supervisor, self._workspace, self._by_kernel = supervisor, workspace, by_kernel
        self._templates: dict[str, Template] = {}
        self._preloads: dict[str, list[str] | None] = {}
        """None where preloading turned out to change things."""
        self._locks: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()

    @contextmanager
    def template(self, job: Job) -> Iterator[Template]:
        key = _key(job)
        with self._locks.setdefault(key, threading.Lock()):
            template = self._ready(job, key)
        try:
            yield template
        finally:
            self._leave(template)

    def learn(self, job: Job, imported: list[str]) -> None:
        """Have later calls find these modules imported."""
        if (known := self._preloads.setdefault(_key(job), [])) is not None:
            known += [name for name in imported if name not in known]

    def stop_preloading(self, job: Job) -> None:
        self._preloads[key := _key(job)] = None
        with self._lock:
            self._templates.pop(key, None)

    def close(self) -> None:
        while self._templates:
            self._templates.popitem()[1].close()

    def _ready(self, job: Job, key: str) -> Template:
        while True:
            with self._lock:
                old = self._templates.pop(key, None)
                template = old or Template(job, self._supervisor, self._workspace)
                template.users += 1
            try:
                if self._is_ready(template, job, key, is_new=not old):
                    with self._lock:
                        self._templates.update({key: template} if template.can_fork else {})
                    return template
            except BaseException:
                self._leave(template)
                raise
            self._leave(template)

    def _is_ready(self, template: Template, job: Job, key: str, *, is_new: bool) -> bool:
        with template.lock:
            if is_new:
                template.prepare(job, by_kernel=self._by_kernel)
            elif not template.holds():
                return False
            names = [
                name for name in self._preloads.get(key) or () if name not in template.preloaded
            ]
            if names and template.can_fork and not template.preload(job, names):
                self._preloads[key] = None
                return False
        return True

    def _leave(self, template: Template) -> None:
        with self._lock:
            template.users -= 1
            idle = [key for key, each in self._templates.items() if not each.users]
            done = [self._templates.pop(key) for key in idle[:-_MOST_IDLE]]
            if not template.users and template not in (*self._templates.values(), *done):
                done.append(template)
        for each in done:
            each.close()


def ending(status: int | None) -> str:
    """How a process ended, for a message."""
    if status is None or status >= 0:
        return "ended its process" + (f" with status {status}" if status else "")
    hint = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
    return f"was killed by {format_signal(-status)}{hint}"


def _key(job: Job) -> str:
    request, given = job.request, job.request.given
    layers = [
        sorted(
            (n, v)
            for n, v in layer.items()
            if not is_never_dependency(n) and n != "PYTEST_CURRENT_TEST"
        )
        for layer in given.variables
    ]
    early = sorted(
        (f, n, sent.fingerprint)
        for f, each in given.setup.values.items()
        for n, sent in each.items()
    )
    function = request.home or request.name, request.imports, request.threads, job.devices
    imports = given.setup.conftests, given.setup.lazy_imports, given.search_path
    return repr((function, layers, early, imports, given.cwd))
