"""What tests have replaced in libraries, through `monkeypatch` or `unittest.mock`.

A patch of the user's own code shows in its values. Libraries are too large to search in that way,
so the patchers are found and asked instead.
"""

import gc
import inspect
import operator
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakSet

from pytest_claims.cache.modules import namespace_of
from pytest_claims.cache.pickling import Home, home_of, replaced

_PATCHERS = (
    ("_pytest.monkeypatch", "MonkeyPatch"),
    ("unittest.mock", "_patch"),
    ("unittest.mock", "_patch_dict"),
)
_DELETED = ("deleted",)


class Patch(NamedTuple):
    module: str
    holder: str
    """The dotted name of what is patched, within the module."""
    key: Any
    is_item: bool
    value: Any

    @property
    def name(self) -> str:
        holder = ".".join(filter(None, (self.module, self.holder)))
        return f"{holder}[{self.key!r}]" if self.is_item else f"{holder}.{self.key}"

    @property
    def home(self) -> Home:
        return Home(self.module, None, f"{self.holder}.{self.key}".lstrip("."))

    def apply(self) -> None:
        names = filter(None, self.holder.split("."))
        holder: Any = reduce(getattr, names, sys.modules[self.module])
        if not self.is_item and callable(old := _attribute(holder, self.key)):
            replaced.setdefault(self.home, old)
        if type(self.value) is tuple and self.value == _DELETED:
            with suppress(AttributeError, KeyError):
                (operator.delitem if self.is_item else delattr)(holder, self.key)
        else:
            (operator.setitem if self.is_item else setattr)(holder, self.key, self.value)


class Patchers:
    """Finds patchers among all objects, when the count of references to their class has changed."""

    def __init__(self) -> None:
        self._known: dict[type, WeakSet[Any]] = {}
        self._other_references: dict[type, int] = {}
        self._originals: dict[Home, object] = {}
        self._names: dict[int, tuple[object, tuple[str, str] | None]] = {}

    def active(self) -> list[Patch]:
        found, originals = {}, {}
        for patcher in self._patchers():
            for holder, key, is_item, old in _targets(patcher):
                if home := self._home(holder):
                    value = holder.get(key, _DELETED) if is_item else _attribute(holder, key)
                    patch = Patch(*home, key, is_item, value)
                    found[patch.name] = patch
                    if callable(old) and not is_item and patch.home not in originals:
                        originals[patch.home] = old
        for gone in self._originals.keys() - originals.keys():
            replaced.pop(gone, None)
        replaced.update(originals)
        self._originals = originals
        return [found[name] for name in sorted(found)]

    def _patchers(self) -> Iterator[Any]:
        for module, name in _PATCHERS:
            if kind := getattr(sys.modules.get(module), name, None):
                known = self._known.setdefault(kind, WeakSet())
                for generation in (0, 1, 2, None):
                    others = sys.getrefcount(kind) - len(known)
                    if others == self._other_references.get(kind):
                        break
                    if generation is None:
                        self._other_references[kind] = others
                    else:
                        known |= _instances(kind, generation)
                yield from known

    def _home(self, holder: Any) -> tuple[str, str] | None:
        if id(holder) not in self._names:
            self._names[id(holder)] = holder, _library_name(holder)
            if len(self._names) > 100:
                del self._names[next(iter(self._names))]
        return self._names[id(holder)][1]


def _instances(kind: type, generation: int) -> list[Any]:
    candidates = gc.get_objects(generation) if generation < 2 else gc.get_referrers(kind)
    return [each for each in candidates if type(each) is kind]


def _targets(patcher: Any) -> Iterator[tuple[Any, Any, bool, Any]]:
    """What it has patched: the holder, the key, whether that is an item's, and the old value."""
    state = vars(patcher)
    yield from ((holder, name, False, old) for holder, name, old in state.get("_setattr", ()))
    yield from ((holder, key, True, old) for holder, key, old in state.get("_setitem", ()))
    if "target" in state and "is_local" in state:
        yield patcher.target, patcher.attribute, False, patcher.temp_original
    if (before := state.get("_original")) is not None:
        for key in {*patcher.values, *(before if patcher.clear else ())}:
            yield patcher.in_dict, key, True, None


def _attribute(holder: Any, name: str) -> Any:
    get: Any = inspect.getattr_static if isinstance(holder, type) else getattr
    return get(holder, name, _DELETED)


def _library_name(holder: Any) -> tuple[str, str] | None:
    """None for what is the user's or pytest's, travels otherwise, or has no name."""
    if holder is os.environ or type(holder).__module__.startswith("_pytest"):
        return None
    if home := home_of(holder):
        is_library = not home.file and home.module.partition(".")[0] not in ("_pytest", "pytest")
        return (home.module, home.name) if is_library else None
    for name, module in sorted(sys.modules.copy().items(), key=lambda item: len(item[0])):
        if isinstance(module, ModuleType) and (home := home_of(module)) and not home.file:
            for attribute, value in namespace_of(module).items():
                if value is holder:
                    return name, attribute
    return None
