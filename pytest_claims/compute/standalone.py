"""Serves `@seeded` calls outside a pytest run: in a script or a notebook."""

import atexit
import inspect
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_claims.cache.checking import Checker
from pytest_claims.cache.configuration import Configuration
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.engine import Engine
from pytest_claims.compute.function import Seeded, servers
from pytest_claims.compute.given import Process, Setup
from pytest_claims.compute.uncached import Uncached
lazy from pytest_claims.compute.jobs import Job
lazy from pytest_claims.compute.local import Local
lazy from pytest_claims.compute.relay import Relay
lazy from pytest_claims.compute.scheduler import Scheduler
lazy from pytest_claims.compute.supervisor import Supervisor


class Printer:
    """Tells standard error what is being computed."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def started(self, job: Job, estimate: float | None) -> None:
        if estimate and estimate > 10:
            self.note(
                f"computing {job.request.shown(job.seed)}, which took {estimate:.0f} s before"
            )

    def placed(self, job: Job, where: str) -> None: ...

    def stopped(self, job: Job, *, computed: bool) -> None: ...

    def computed(self, name: str) -> None: ...

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            print(f"pytest-claims: {text}", file=sys.stderr)


def start(function: Seeded[..., Any]) -> None:
    """Serve this process from the project around the working directory, or else the function."""
    if "PYTEST_CLAIMS_TRACE" in os.environ:
        servers.append(Uncached())
        return
    file = inspect.unwrap(function).__globals__.get("__file__")
    configuration = Configuration.nearest(
        Path.cwd(), *([Path(file).absolute().parent] if file else [])
    )
    workspace = Workspace(configuration.project)
    conftests = tuple(("conftest", str(path)) for path in configuration.conftests)
    process = Process(
        workspace.project, Setup(dict(os.environ), os.getcwd(), sys.argv[:], conftests)
    )
    folders = [*(str(path.parent) for path in configuration.conftests), *configuration.search_path]

    def given() -> Any:
        now = process.given()
        search_path = tuple(dict.fromkeys((*now.search_path, *folders)))
        return replace(now, search_path=search_path)

    def scheduler(checker: Checker) -> Scheduler:
        supervisor, events = Supervisor(process.setup.environment), Printer()
        atexit.register(supervisor.close, observes_us=False)
        atexit.register(engine.close)
        backend = Local(workspace, supervisor, events, by_kernel=configuration.by_kernel)
        return Scheduler(workspace, checker, backend, events, Relay())

    servers.append(engine := Engine(workspace, given, scheduler, threads=configuration.threads))
    atexit.register(workspace.save_digests)
