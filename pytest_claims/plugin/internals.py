"""Every use of pytest's private parts, so that a new pytest can break only this file."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest


def collected_tests(session: pytest.Session) -> list[pytest.Item]:
    """During collection, every test made so far, in that order, whether it was asked for or not."""
    nodes = (node for report in session._collection_cache.values() for node in report.result)
    return [node for node in nodes if isinstance(node, pytest.Item)]


def active_fixtures(item: pytest.Function) -> list[pytest.FixtureDef[Any]]:
    """The fixtures that are set up for `item` now, those asked for at run time included."""
    return list(item._request._fixture_defs.values())


def fixture_definitions(item: pytest.Function) -> Mapping[str, Sequence[pytest.FixtureDef[Any]]]:
    """By name, the definitions of each fixture that `item` declares. The last one is in force."""
    return item._fixtureinfo.name2fixturedefs


def arguments(item: pytest.Function) -> dict[str, object]:
    """What the test function is called with, once its fixtures are set up."""
    return {name: item.funcargs[name] for name in item._fixtureinfo.argnames}


def parametrisation_ids(item: pytest.Function) -> Sequence[str]:
    """The parts of the id in brackets: one for each time that the test was parametrised."""
    return item.callspec._idlist


def replace_phases(item: pytest.Function, runtest: Callable[[], None]) -> None:
    """Have `runtest` stand for both the set-up and the call of `item`."""
    item.setup = lambda: None  # type: ignore[method-assign]
    item.runtest = runtest  # type: ignore[method-assign]


def set_up(item: pytest.Function) -> None:
    """Set up the fixtures of an item whose phases were replaced."""
    __tracebackhide__ = True
    item.session._setupstate.setup(item)
    pytest.Function.setup(item)


def tear_down(item: pytest.Function) -> None:
    """Leave `item` as it was before `set_up`, so that it can be set up again."""
    __tracebackhide__ = True
    if caplog := item.funcargs.get("caplog"):
        caplog.clear()  # type: ignore[attr-defined]
    stashed = dict(item.stash._storage)  # tmp_path's teardown removes what it needs next time
    try:
        item.session._setupstate.teardown_exact(item.parent)  # type: ignore[arg-type]
    finally:
        item.stash._storage.update(stashed)
        item._initrequest()
        if item.instance is not None:
            del item._instance
            item.obj = None
