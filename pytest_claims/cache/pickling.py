"""Pickles that open in another process, and in a checkout at another path."""

import annotationlib
import importlib
import io
import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from pathlib import PurePath
from types import CellType, FunctionType, LazyImportType, ModuleType
from typing import IO, Any, NamedTuple, TypeAliasType

import cloudpickle

from pytest_claims.cache import modules, values
from pytest_claims.cache.lazy_imports import LazyImport
from pytest_claims.cache.places import owner_of

Anchors = Mapping[str, str]
"""Folders that may move, by a name that stays."""

_FUNCTION_SLOTS = (
    "__name__",
    "__qualname__",
    "__module__",
    "__doc__",
    "__defaults__",
    "__kwdefaults__",
    "__type_params__",
)


class Home(NamedTuple):
    """Where a module, class or function is to be found."""

    module: str
    file: str | None
    """Only for the user's own modules."""
    name: str


replaced: dict[Home, object] = {}
"""What stood in a library before a patch took its name. It still goes by that name."""


def home_of(value: Any) -> Home | None:
    """None for what has no name of its own, or has it in a script or notebook."""
    if replaced and (home := next((h for h, old in [*replaced.items()] if old is value), None)):
        return home
    qualified: object
    if issubclass(type(value), ModuleType):
        name, qualified, candidates = modules.namespace_of(value).get("__name__"), "", [value]
    elif (is_named := type(value) in (sentinel, TypeAliasType)) or callable(value):
        name = getattr(value, "__module__", None)
        qualified = getattr(value, "__name__" if is_named else "__qualname__", None)
        candidates = [sys.modules.get(name)] if isinstance(name, str) else []
    else:
        return None
    if not isinstance(name, str) or not isinstance(qualified, str) or name == "__main__":
        return None
    for module in (*candidates, *modules.imported.values()):
        if issubclass(type(module), ModuleType) and _resolves(module, qualified, value):
            file = _users_file(modules.file_of(module))
            return Home(modules.namespace_of(module)["__name__"], file, qualified)
    return None


def reduced_mock(value: Any) -> tuple[Any, ...] | None:
    """A mock cannot be pickled, but what it was told to do can."""
    if not (
        (mock := sys.modules.get("unittest.mock")) and issubclass(type(value), mock.NonCallableMock)
    ):
        return None
    state = vars(value)
    given = {
        name: each for name, each in state.items() if not name.startswith(("_", "method_calls"))
    }
    given |= {n: c for n, c in state["_mock_children"].items() if not n.startswith("__")}
    if state["_mock_return_value"] is not mock.DEFAULT:
        given["return_value"] = state["_mock_return_value"]
    given |= {"side_effect": value.side_effect, "wraps": state["_mock_wraps"]}
    return _mock, (type(value).__mro__[1], dict(sorted(given.items())))


def get_closure(function: FunctionType) -> tuple[CellType, ...] | None:
    """Return the cells of `function`, with only the used names of an enclosing class's namespace.

    Functions that evaluate annotations have that namespace, with its caches, in their closure.
    """
    code = function.__code__
    if not function.__closure__ or "__classdict__" not in code.co_freevars:
        return function.__closure__
    cells = dict(zip(code.co_freevars, function.__closure__, strict=True))
    namespace, names = cells["__classdict__"].cell_contents, (*code.co_names, *code.co_freevars)
    cells["__classdict__"] = CellType({n: namespace[n] for n in names if n in namespace})
    return tuple(cells.values())


def dump(value: object, file: IO[bytes], anchors: Anchors) -> None:
    _Pickler(file, anchors).dump(value)


def dumps(value: object, anchors: Anchors) -> bytes:
    dump(value, file := io.BytesIO(), anchors)
    return file.getvalue()


def load(file: IO[bytes], anchors: Anchors) -> Any:
    __tracebackhide__ = True
    return _Unpickler(file, anchors).load()


def loads(content: bytes, anchors: Anchors) -> Any:
    __tracebackhide__ = True
    return load(io.BytesIO(content), anchors)


def loads_or(content: bytes, anchors: Anchors, otherwise: object) -> Any:
    with suppress(Exception):
        return loads(content, anchors)
    return otherwise


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], anchors: Anchors) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._anchors, self._folders = anchors, tuple(anchors.values())

    def persistent_id(self, value: object) -> list[object] | None:
        if (type(value) is str or isinstance(value, PurePath)) and str(value).startswith(
            self._folders
        ):
            for name, folder in self._anchors.items():
                if f"{value}/".startswith(folder + "/"):
                    rest = str(value)[len(folder) :].encode(errors="surrogateescape")
                    return [type(value), name, rest]
        return None

    def reducer_override(self, value: Any) -> Any:
        if (home := home_of(value)) and (home.file or home in replaced):
            return find, tuple(home)
        if not home and isinstance(value, type) and issubclass(value, BaseException):
            for name, module in sys.modules.copy().items():  # some give a false `__module__`
                if (
                    isinstance(module, ModuleType)
                    and _resolves(module, value.__name__, value)
                    and name != "__main__"
                ):
                    return getattr, (module, value.__name__)
        if type(value) is annotationlib.ForwardRef:  # it holds its module's whole namespace
            return annotationlib.ForwardRef, (value.__forward_arg__,)
        reduced = reduced_mock(value) or super().reducer_override(value)
        if isinstance(value, type) and (annotate := vars(value).get("__annotate_func__")):
            match reduced:
                case (_, _, (dict(members), _), *_):  # by value, and without its annotations
                    members.pop("__annotations_cache__", None)
                    members["__annotate_func__"] = annotate
        return reduced

    def _dynamic_function_reduce(self, function: FunctionType) -> Any:
        """Pickle `function` by value without evaluating its annotations or lazy imports."""
        code, namespace = function.__code__, function.__globals__
        unannotated = FunctionType(code, namespace, closure=get_closure(function))
        reduced = super()._dynamic_function_reduce(unannotated)
        attributes, slots = reduced[2]
        attributes |= vars(function)
        del slots["__annotations__"]
        annotations = "__annotate__" if function.__annotate__ else "__annotations__"
        slots |= {name: getattr(function, name) for name in (*_FUNCTION_SLOTS, annotations)}
        slots["__globals__"] = {
            name: values.at_import.get_global(namespace, name) for name in slots["__globals__"]
        }
        return reduced


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], anchors: Anchors) -> None:
        super().__init__(file)
        self._anchors = anchors

    def persistent_load(self, anchored: Any) -> object:
        kind, name, rest = anchored
        return kind(self._anchors[name] + rest.decode(errors="surrogateescape"))

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return _tensor_storage
        return super().find_class(module, name)


def _resolves(module: Any, qualified: str, value: object) -> bool:
    if not qualified:
        return module is value
    first, *rest = qualified.split(".")
    with suppress(KeyError, AttributeError):
        if type(member := modules.namespace_of(module)[first]) is LazyImportType:
            member = LazyImport.from_proxy(member).get_loaded_target()
        return reduce(getattr, rest, member) is value
    return False


@lru_cache(maxsize=4096)
def _users_file(file: str) -> str | None:
    return file if file.endswith(".py") and owner_of(file) == "user" else None


def find(module: str, file: str | None, name: str) -> Any:
    """The opposite of `home_of`."""
    __tracebackhide__ = True
    if (home := Home(module, file, name)) in replaced:
        return replaced[home]
    found = modules.load(module, file) if file else importlib.import_module(module)
    return reduce(getattr, filter(None, name.split(".")), found)


def _mock(kind: Callable[..., object], settings: dict[str, object]) -> object:
    return kind(**settings)


def _tensor_storage(content: bytes) -> object:
    """Leaves on the CPU what was saved from a device that this machine lacks."""
    import torch

    def place(storage: Any, device: str) -> Any:
        with suppress(RuntimeError, AssertionError):
            return torch.serialization.default_restore_location(storage, device)  # type: ignore[no-untyped-call]
        return storage

    return torch.load(io.BytesIO(content), map_location=place, weights_only=False)
