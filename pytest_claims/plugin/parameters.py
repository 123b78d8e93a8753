"""A parametrised test's parameters, as the user typed them."""

from numbers import Number

import pytest

from pytest_claims.declare.claims import as_typed
from pytest_claims.plugin import internals

_NO_ESCAPES = "disable_test_id_escaping_and_forfeit_all_rights_to_community_support"


def id_suffix(item: pytest.Function) -> str:
    """The `[param]` that follows the id of a parametrised claim."""
    return _unescaped(item.name.removeprefix(item.originalname), item)


def parameters(item: pytest.Function) -> dict[str, str]:
    """Each parameter's id. Of several that share one id, a text or a number shows as itself."""
    if not hasattr(item, "callspec"):
        return {}
    values, groups = item.callspec.params, _groups(item)
    ids = [_unescaped(id, item) for id in internals.parametrisation_ids(item)]
    if len(ids) != len(groups):  # a hook has parametrised several names at once, or hidden an id
        groups, ids = [list(values)], ["-".join(ids)]
    shown = {}
    for names, id in zip(groups, ids, strict=True):
        for name in names:
            plain = len(names) > 1 and isinstance(values[name], str | Number | None)
            shown[name] = str(values[name]) if plain else id
    return shown


def _groups(item: pytest.Function) -> list[list[str]]:
    """The names that were parametrised together, in the order of their ids."""
    together: dict[str, tuple[str, ...]] = {}
    for mark in item.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        names = names.replace(",", " ").split() if isinstance(names, str) else names
        together |= dict.fromkeys(names, tuple(names))
    groups = dict.fromkeys(together.get(name, (name,)) for name in item.callspec.params)
    return list(map(list, groups))


def _unescaped(id: str, item: pytest.Function) -> str:
    return id if item.config.getini(_NO_ESCAPES) else as_typed(id)
