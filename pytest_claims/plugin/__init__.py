"""The entry point: options, the `seed` fixture, and a look at whether the run has claims at all.

Every pytest run imports this module, so the rest loads only when it is needed.
"""

import os
import sys
from collections.abc import Callable, Generator
from itertools import pairwise
from typing import Any

import pytest

from pytest_claims.cache import values
from pytest_claims.plugin.start import COLLECTED, START, Start, check_platform, rehearsal_option

_OPTIONS = {
    "json": ("PATH", "write this run's record to PATH"),
    "update": (None, "write this run's record to claims.lock.json"),
    "max-seeds": ("N", "give up on a claim after N seeds (default: 100)"),
    "min-seeds": ("N", "use at least N seeds, for tighter intervals"),
    "first-seed": ("N", "replicate on the fresh seeds N, N+1, ..."),
    "seed": ("N", "replay seed N to debug it; gives no verdict"),
    "cache": ("DIR", "keep @seeded results in DIR (default: .claims_cache)"),
    "threads": ("N", "let numerical libraries use N threads (default: 1)"),
    "observer": ("python", "do not have the kernel observe files, which set-uid programs need"),
    "plan": (None, "compute nothing, and say what a run would compute, why, and for how long"),
    "fill": (None, "compute the missing results that nobody else is computing, and judge nothing"),
    "dask": ("ADDRESS", "compute @seeded results on the Dask cluster at ADDRESS"),
}

seed_sources: list[Callable[[], int]] = []
"""The last is the current run's. Going through `request` would double the cost of a seed."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("claims", "claims judged across seeds")
    for name, (metavar, help) in _OPTIONS.items():
        kind: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true"}
        kind |= {"choices": ["kernel", "python"]} if name == "observer" else {}
        group.addoption(f"--claims-{name}", help=help, **kind)
        setting = "claims_" + name.replace("-", "_")
        if metavar == "N":
            parser.addini(setting, help, str | int, default="")
        else:
            parser.addini(setting, help, str if metavar else bool)


@pytest.fixture
def seed() -> int:
    """The claim's current seed: 0, 1, 2, ... An ordinary test gets the first one."""
    return seed_sources[-1]() if seed_sources else 0


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    if _rejoined(early_config):
        early_config.known_args_namespace.noconftest = True
        return (yield)
    early_config.stash[START] = start = Start(
        early_config, *parser.parse_known_and_unknown_args(args)
    )
    yield
    start.note_conftests()
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if arguments := _rejoined(config):
        return pytest.main(arguments, list(config.invocation_params.plugins or ()))
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "claim: set by @pytest_claims.claim")
    config.stash[COLLECTED] = {}
    if START not in config.stash:  # a conftest has loaded this plugin
        config.stash[START] = Start(config, config.option)
    if config.getoption("claims_json") or config.getoption("claims_update"):
        _report(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    from pytest_claims.plugin.settings import share_lock

    node.workerinput["claims_run"] = _report(node.config)
    node.workerinput["claims_variables"] = node.config.stash[START].for_workers()
    share_lock(node)


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    session.config.stash[START].note_configured(session.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if isinstance(collector, pytest.Module):
        collector.config.stash[COLLECTED][collector.path] = report.passed
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    config = session.config
    used = {"pytest_claims.declare.claims", "pytest_claims.compute.seeded"} & sys.modules.keys()
    worker = getattr(config, "workerinput", {})
    if not (used or worker.get("claims_lock") or (config.rootpath / "claims.lock.json").exists()):
        values.stop_watching()
        return
    check_platform()
    from pytest_claims.plugin.runner import Runner

    run = worker["claims_run"] if worker else _report(config)
    runner = Runner(session, run, items)
    config.pluginmanager.register(runner, "claims-runner")
    seed_sources.append(runner.seed)
    config.add_cleanup(lambda: seed_sources.remove(runner.seed))


def _report(config: pytest.Config) -> Any:
    """The plugin that gathers results, in the one process that is not a worker."""
    check_platform()
    from pytest_claims.plugin.progress import Progress
    from pytest_claims.plugin.reporter import Reporter
    from pytest_claims.plugin.settings import Settings

    if not (config.pluginmanager.has_plugin("claims-progress") or hasattr(config, "workerinput")):
        config.pluginmanager.register(progress := Progress(config), "claims-progress")
        if not rehearsal_option(config):
            config.pluginmanager.register(Reporter(config, progress), "claims-reporter")
        if (address := Settings.of(config).dask) and not rehearsal_option(config):
            _check_cluster(address)
    return getattr(config.pluginmanager.get_plugin("claims-progress"), "run", None)


def _check_cluster(address: str) -> None:
    from pytest_claims.compute.cluster import connect
    from pytest_claims.errors import ClaimsError

    try:
        connect(address).close()
    except ClaimsError as error:
        raise pytest.UsageError(str(error)) from None


def _rejoined(config: pytest.Config) -> list[str] | None:
    """The arguments to start over with, if pytest may have looked for its root in the wrong place.

    It chooses the root before it knows our options, and so takes the `DIR` of `--claims-cache DIR`
    for a test path. It would then miss the project's configuration and lock file.
    """
    arguments = list(map(str, config.invocation_params.args))
    here = os.path.join(config.invocation_params.dir, "")
    for i, (option, path) in enumerate(pairwise(arguments)):
        takes_path = option in ("--claims-cache", "--claims-json")
        if takes_path and not os.path.abspath(path).startswith(here):
            return [*arguments[:i], f"{option}={path}", *arguments[i + 2 :]]
    return None
