"""What an object held at one moment, and the edits that would repeat what has happened since.

Taking a snapshot runs none of the object's code, and compares members by identity.
"""

import gc
import io
import logging
import operator
import os
import pickle
import random
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePath
from types import CellType, FunctionType, LazyImportType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from pytest_claims.cache.modules import file_of, imported

_SCALARS = {type(None), bool, int, float, complex, str, bytes, range, sentinel, LazyImportType}
# These belong to a process, not to a model.
_MACHINERY = (ModuleType, logging.Logger, logging.Handler, io.IOBase, type(os.environ))
_MACHINERY_MODULES = ("_pytest", "unittest.mock", "typing", "abc", "_abc", "weakref")
_DEEPEST = 50


class Attribute(NamedTuple):
    """A key that is an attribute's name, not a mapping's key."""

    name: str


class Edit(NamedTuple):
    path: tuple[Any, ...]
    """The keys that lead to a member."""
    value: Any = None
    in_place: bool = False
    deleted: bool = False


class Snapshot:
    def __init__(self, value: Any, module: str, taken: dict[int, Snapshot], depth: int = 0) -> None:
        """Functions and classes are entered only if `module` defines them."""
        self.value, taken[id(value)] = value, self
        self._members, self._checksum = members(value), _checksum(value)
        self._children = {
            key: child
            for key, member in (self._members.items() if depth < _DEEPEST else ())
            if (child := snapshot_of(member, module, taken, depth + 1))
        }

    def is_current(self, seen: set[int]) -> bool:
        if id(self) in seen:
            return True
        seen.add(id(self))
        now, then = members(self.value), self._members
        return (
            now.keys() == then.keys()
            and all(map(operator.is_, now.values(), then.values(), strict=False))
            and _checksum(self.value) == self._checksum
            and all(child.is_current(seen) for child in self._children.values())
        )

    def edits(
        self, path: tuple[Any, ...], is_sendable: Callable[[Any], bool], seen: set[int]
    ) -> Iterator[Edit]:
        if self.is_current(set(seen)):
            return
        seen.add(id(self))
        value, then = self.value, self._members
        is_plain = isinstance(
            value, dict | frozendict | type | FunctionType | CellType
        ) or _is_users(type(value))
        if (
            (not is_plain and is_sendable(value))
            or isinstance(value, list | set | deque)
            or self._checksum
        ):
            yield Edit(path, value, in_place=True)
            return
        now = members(value)
        yield from (Edit((*path, key), deleted=True) for key in then if key not in now)
        for key, member in now.items():
            if key in then and then[key] is member:
                if child := self._children.get(key):
                    inner = child.edits((*path, key), is_sendable, seen)
                    # What a library's object has merely gained, and cannot pass on, is its cache.
                    yield from (e for e in inner if is_plain or is_sendable(e.value))
            elif is_plain or then.get(key) is not None or is_sendable(member):
                yield Edit((*path, key), member)


def snapshot_of(
    value: Any, module: str, taken: dict[int, Snapshot], depth: int = 0
) -> Snapshot | None:
    """None for what cannot change, or whose changes are not the caller's settings."""
    kind = type(value)
    if kind in _SCALARS or issubclass(kind, (PurePath, *_MACHINERY)) or value is sys.modules:
        return None
    if issubclass(kind, type | FunctionType):
        if getattr(value, "__module__", None) != module:
            return None
    elif str(kind.__module__).startswith(_MACHINERY_MODULES) or _is_wrapper(value):
        return None
    return taken.get(id(value)) or Snapshot(value, module, taken, depth)


def members(holder: Any) -> dict[Any, Any]:
    kind = type(holder)
    if kind is dict:
        return holder.copy()  # type: ignore[no-any-return]
    if kind is frozendict:
        return dict(holder)
    if kind is tuple or kind is list:
        return dict(enumerate(holder))
    if kind is FunctionType:
        found = {
            name: getattr(holder, name)
            for name in ("__defaults__", "__kwdefaults__", "__closure__")
        }
        found |= vars(holder)
    elif issubclass(kind, type):
        found = {n: m for n, m in vars(holder).items() if not n.startswith("__") or callable(m)}
        found.pop("__annotate_func__", None)  # its closure holds the cache of the annotations
    elif kind is CellType:
        found = dict(zip(["cell_contents"], gc.get_referents(holder), strict=False))
    else:
        found = _attributes(holder)
        if not found and not issubclass(kind, dict):
            return dict(enumerate(m for m in gc.get_referents(holder) if type(m) is not dict or m))
    items = (
        dict.items(holder)
        if issubclass(kind, dict)
        else enumerate(holder)
        if issubclass(kind, list)
        else ()
    )
    return {**dict(items), **{Attribute(name): member for name, member in found.items()}}


def apply(edit: Edit, root: Any) -> None:
    *way, last = edit.path
    if (way or edit.in_place) and type(proxy := root.get(edit.path[0])) is LazyImportType:
        root[edit.path[0]] = proxy.resolve()
    for key in way:
        root = members(root)[key]
    if edit.in_place and _fill(members(root)[last], edit.value):
        return
    if not isinstance(last, Attribute):
        root.pop(last, None) if edit.deleted else operator.setitem(root, last, edit.value)
    elif edit.deleted:
        with suppress(AttributeError):
            delattr(root, last.name)
    else:  # past a frozen dataclass's guard
        (setattr if isinstance(root, type) else object.__setattr__)(root, last.name, edit.value)


def _fill(old: Any, new: Any) -> bool:
    """Give an object another's content, so that all who hold it see that."""
    if isinstance(old, list | bytearray):
        old[:] = new
    elif isinstance(old, set | deque):
        old.clear()
        old.update(new) if isinstance(old, set) else old.extend(new)
    elif _is(old, "numpy", "ndarray") and old.shape == new.shape:
        old[...] = new
    elif _is(old, "torch", "Tensor"):
        old.data = new.data
    elif _attributes(old) and not _checksum(old) and not isinstance(old, dict):
        vars(old).clear()
        vars(old).update(vars(new))
    else:
        return False
    return True


def _attributes(holder: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    with suppress(AttributeError, TypeError):
        found |= object.__getattribute__(holder, "__dict__")
    for name in getattr(type(holder), "__slots__", ()):
        if isinstance(slot := getattr(type(holder), name, None), MemberDescriptorType):
            with suppress(AttributeError):
                found[name] = slot.__get__(holder)
    return found


def _checksum(value: Any) -> object:
    """Stands for the state that an array or a generator keeps outside Python's objects."""
    kind = type(value)
    if kind.__module__ == "builtins":
        return [zlib.crc32(value)] if kind is bytearray else None
    if (
        _is(value, "numpy", "ndarray")
        and value.flags.writeable
        and not _is(value, "numpy", "memmap")
    ):
        return value.shape, zlib.crc32(
            value.tobytes("A")
            if value.dtype.hasobject or not value.flags.c_contiguous
            else value.reshape(-1).view("u1")
        )
    if _is(value, "torch", "Tensor"):
        with suppress(RuntimeError, TypeError):
            return _checksum(value.detach().numpy())
        return [value.is_inference() or value._version]
    return generator_state(value)


def generator_state(value: Any) -> object:
    """None for what is no random number generator."""
    kind = type(value)
    if _is(value, "numpy.random", "Generator"):
        return generator_state(value.bit_generator)
    if _is(value, "numpy.random", "RandomState"):
        return generator_state(value._bit_generator)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return value.getstate()
    if _is(value, "numpy.random", "BitGenerator"):
        return zlib.crc32(pickle.dumps(value.state))
    if _is(value, "torch", "Generator"):
        return _checksum(value.get_state())
    return None


def _is(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return isinstance(kind, type) and type.__subclasscheck__(kind, type(value))


def _is_wrapper(value: Any) -> bool:
    """A decorated function, whose own state is a memo or compiled code."""
    return callable(value) and "__wrapped__" in _attributes(value)


def _is_users(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is not None and file_of(module) in imported
