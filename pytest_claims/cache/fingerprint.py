"""A digest of a live value that is the same in every process.

A pickle will not do: it varies with the order of sets, the sharing of objects and the addresses
of tensors. This walks the same `__reduce_ex__` protocol and leaves those out.
"""

import copyreg
import hashlib
import sys
from annotationlib import ForwardRef
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from pytest_claims.cache import values
from pytest_claims.cache.pickling import get_closure, home_of, reduced_mock
from pytest_claims.cache.project import Project

_NUMBERS = {type(None), type(...), bool, int, float, complex}
_LONGEST_TEXT = 1000


class Unstorable(Exception):
    """Holds the part of a value that has no fingerprint."""


class Fingerprints:
    def __init__(self, project: Project) -> None:
        self.texts: set[str] = set()
        """The short strings and paths that were met."""
        self._project = project
        self._done: dict[int, tuple[object, str]] = {}

    def of(self, value: object) -> str:
        """Raises `Unstorable` for a part that cannot be pickled, such as a lock or an open file."""
        self._done = {}
        return _digest(self._token(value))

    def _token(self, value: Any) -> str:
        kind = type(value)
        if kind in _NUMBERS:
            return repr(value)
        if kind is str or isinstance(value, PurePath):
            if len(text := str(value)) < _LONGEST_TEXT:
                self.texts.add(text)
            for name, folder in self._project.anchors.items():
                text = text.replace(folder, f"<{name}>")
            return f"{kind is str}{text!a}"
        if id(value) not in self._done:
            self._done[id(value)] = value, f"cycle {len(self._done)}"
            self._done[id(value)] = value, _digest(self._content(value))
        return self._done[id(value)][1]

    def _all(self, label: str, items: Iterable[object]) -> str:
        return f"{label}({','.join(map(self._token, items))})"

    def _content(self, value: Any) -> str:
        kind = type(value)
        if kind is tuple or kind is list:
            numbers = set(map(type, value)) <= _NUMBERS
            return repr(value) if numbers else self._all(kind.__name__, value)
        if kind is dict or kind is frozendict or kind is MappingProxyType:
            return self._all(kind.__name__, value) + self._all("values", value.values())
        if kind is set or kind is frozenset:
            return f"{kind.__name__}({','.join(sorted(map(self._token, value)))})"
        if kind is bytes or kind is bytearray:
            return kind.__name__ + hashlib.sha256(value).hexdigest()
        if home := home_of(value):
            return f"{self._project.name(home.file) if home.file else home.module}::{home.name}"
        if (numpy := sys.modules.get("numpy")) and kind in (numpy.ndarray, numpy.memmap):
            return self._array(value, numpy)
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return self._tensor(value, torch)
        return self._all("object", _parts(value))

    def _array(self, array: Any, numpy: Any) -> str:
        if array.dtype.hasobject:
            return self._all("objects", (array.shape, array.tolist()))
        data = numpy.ascontiguousarray(array).reshape(-1).view(numpy.uint8)
        return f"{array.dtype.descr}{array.shape}{hashlib.sha256(data.data).hexdigest()}"

    def _tensor(self, tensor: Any, torch: Any) -> str:
        label = f"{tensor.dtype} {tuple(tensor.shape)} {tensor.device.type} {tensor.requires_grad}"
        if tensor.layout != torch.strided:
            sparse = tensor.detach().to_sparse_coo().coalesce()
            return self._all(label, (sparse.indices(), sparse.values()))
        flat = tensor.detach().cpu().resolve_conj().reshape(-1).contiguous()
        return self._all(label, [flat.view(torch.uint8).numpy()])


def _parts(value: Any) -> Iterable[object]:
    """What an object is made of, where it has no name to go by."""
    match value:
        case ModuleType():
            return [value.__name__]
        case CodeType():
            signature = (
                value.co_names,
                value.co_varnames,
                value.co_argcount,
                value.co_kwonlyargcount,
            )
            return value.co_code, value.co_exceptiontable, value.co_consts, signature
        case CellType():
            with suppress(ValueError):  # not yet assigned
                return [value.cell_contents]
            return []
        case FunctionType():
            names = sorted(set(_names(value.__code__)) & value.__globals__.keys())
            used = {name: values.at_import.get_global(value.__globals__, name) for name in names}
            defaults = value.__defaults__, value.__kwdefaults__
            metadata = value.__name__, value.__doc__, value.__annotate__ or value.__annotations__
            return value.__code__, defaults, get_closure(value), used, vars(value), metadata
        case type():
            members = vars(value).items()
            own = {n: m for n, m in members if callable(m) or not n.startswith(("__", "_abc_"))}
            docstring = vars(value).get("__doc__")  # which a dataclass generates on first use
            is_written = type(docstring) is str and not docstring.startswith(f"{value.__name__}(")
            class_metadata = is_written and docstring, vars(value).get("__annotations__")
            return value.__qualname__, value.__bases__, own, class_metadata
        case ForwardRef():
            return [ForwardRef, value.__forward_arg__]
        case property():
            return value.fget, value.fset
        case staticmethod() | classmethod():
            return [type(value), value.__func__]
        case cached_property():
            return [value.func]
        case Enum():
            return (
                type(value).__qualname__,
                home_of(type(value)) and type(value),
                value.name,
                value.value,
            )
    return _table(value) or _reduced(value)


def _table(value: Any) -> tuple[object, ...] | None:
    """A table by its cells, since its chunks and blocks tell only how it was built."""
    kind = type(value)
    match kind.__module__.partition(".")[0], kind.__name__:
        case "pandas", "DataFrame":
            return (
                kind,
                value.columns,
                value.index,
                [c.array for _, c in value.items()],
                value.attrs,
            )
        case "pandas", "Series":
            return kind, value.name, value.index, value.array, value.attrs
        case "pandas", "Index" | "RangeIndex":
            return "index", value.name, value.array
        case "pandas", _ if hasattr(value, "isna") and kind.__name__.endswith("Array"):
            return value.dtype, value.to_numpy(), value.isna()
        case "polars", "DataFrame" | "Series":
            frame = value.to_frame() if kind.__name__ == "Series" else value
            return kind, repr(frame.schema), frame.to_dict(as_series=False)
        case "pyarrow", "Table" | "RecordBatch":
            return (
                kind,
                repr(value.schema),
                value.schema.metadata,
                [c.to_pylist() for c in value.columns],
            )
    return None


def _reduced(value: Any) -> Iterable[object]:
    kind = type(value)
    try:
        reduce = copyreg.dispatch_table.get(kind, lambda value: value.__reduce_ex__(4))
        reduced = reduced_mock(value) or reduce(value)
    except Exception:
        raise Unstorable(value) from None
    if isinstance(reduced, str):
        return getattr(value, "__module__", None), reduced
    build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if type(state) is dict and all(isinstance(name, str) for name in state):
        computed = {name for name in state if isinstance(getattr(kind, name, 0), cached_property)}
        frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
        state = {name: state[name] for name in sorted(state.keys() - (computed if frozen else ()))}
    return build, arguments, state, list(items or ()), list(pairs or ())


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
