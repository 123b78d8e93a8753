"""Puts together the scheduler of a pytest process, at its first miss."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from pytest_claims.cache.checking import Checker
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.jobs import Backend
from pytest_claims.compute.local import Local
from pytest_claims.compute.relay import Relay
from pytest_claims.compute.scheduler import Scheduler
from pytest_claims.compute.supervisor import Supervisor
from pytest_claims.plugin.journal import Journal
from pytest_claims.plugin.own_reads import lasting_supervisor
from pytest_claims.plugin.settings import Settings
from pytest_claims.plugin.start import START
lazy from pytest_claims.compute.cluster import Cluster


def make_scheduler(
    config: pytest.Config,
    workspace: Workspace,
    checker: Checker,
    journal: Journal,
    environment: Mapping[str, str],
    cleanup: ExitStack,
) -> Scheduler:
    backend: Backend
    if address := Settings.of(config).dask:
        backend = Cluster(address, workspace, checker, journal)
    else:
        supervisor = lasting_supervisor[0] if lasting_supervisor else Supervisor(environment)
        cleanup.callback(supervisor.close, observes_us=bool(lasting_supervisor))
        workers = getattr(config, "workerinput", {}).get("workercount", 1)
        by_kernel = config.stash[START].by_kernel
        backend = Local(
            workspace,
            supervisor,
            journal,
            by_kernel=by_kernel,
            borrow=journal.borrow_room,
            workers=workers,
        )
    shows_locals = config.getoption("usepdb", False) or config.getoption("showlocals", False)
    relay = Relay(keeps_locals=bool(shows_locals), interactive=partial(_uncaptured, config))
    return Scheduler(workspace, checker, backend, journal, relay)


@contextmanager
def _uncaptured(config: pytest.Config) -> Iterator[None]:
    config.hook.pytest_enter_pdb(config=config, pdb=None)  # which calls off any timeout
    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.suspend(in_=True)
    try:
        yield
    finally:
        if capture:
            capture.resume()
