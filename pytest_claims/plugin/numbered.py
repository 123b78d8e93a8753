"""Parameters that pytest can only number, so that an id does not say what it stands for."""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping
from numbers import Number

import pytest

_DEPTH = 6
_PARAM = type(pytest.param())


def numbered_parameters(item: pytest.Function) -> dict[str, str]:
    """For each parameter with an id such as `config0`, a digest of the value behind it."""
    callspec = getattr(item, "callspec", None)
    if callspec is None:
        return {}
    ids = set(callspec.id.split("-"))
    numbered = {
        name: (value, found)
        for name, value in callspec.params.items()
        if not isinstance(value, str | Number)
        and (found := {id for id in ids if re.fullmatch(rf"{re.escape(name)}\d+", id)})
    }
    return {
        name: hashlib.sha256(repr(_outline(value, _DEPTH)).encode()).hexdigest()[:8]
        for name, (value, found) in numbered.items()
        if found.isdisjoint(_typed_ids(item))
    }


def _typed_ids(item: pytest.Function) -> Iterator[object]:
    """The ids that the test's `parametrize` marks spell out."""
    for mark in item.iter_markers("parametrize"):
        for given in (*mark.args, *mark.kwargs.values()):
            if isinstance(given, list | tuple):
                yield from (each.id for each in given if isinstance(each, _PARAM))
        if isinstance(ids := mark.kwargs.get("ids"), list | tuple):
            yield from ids


def _outline(value: object, depth: int) -> object:
    """What of a value is the same in every process: its plain data, and the names of the rest."""
    if value is None or isinstance(value, str | bytes | Number):
        return str(value)
    if depth and dataclasses.is_dataclass(value):
        value = {
            field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)
        }
    if depth and isinstance(value, Mapping):
        return sorted(repr(_outline(pair, depth - 1)) for pair in value.items())
    if depth and isinstance(value, list | tuple):
        return [_outline(each, depth - 1) for each in value]
    return getattr(value, "__name__", type(value).__name__)
