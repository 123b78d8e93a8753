"""The user's modules by their files, since several can have one name, as conftests do."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.machinery import (
    BYTECODE_SUFFIXES,
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
    SourcelessFileLoader,
)
from types import ModuleType
from typing import Any

from pytest_claims.cache.places import owner_of
lazy from pytest_claims.cache.digests import listing

imported: dict[str, ModuleType] = {}
"""By file. An `ImportHook` fills it."""

Surround = Callable[[ModuleType], AbstractContextManager[object]]


class ImportHook:
    """A finder that lets the others find a module, and runs its code inside a `with` block."""

    def __init__(
        self,
        wants: Callable[[ModuleSpec], bool],
        surround: Surround,
        finding: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._wants, self._surround, self._finding = wants, surround, finding

    def install(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def remove(self) -> None:
        with suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        with self._finding():
            specs = (
                each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec")
            )
            spec = next(filter(None, specs), None)
            if spec and hasattr(spec.loader, "exec_module") and self._wants(spec):
                spec.loader = _Loader(spec.loader, self._surround)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, surround: Surround) -> None:
        self._loader, self._surround = loader, surround

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        __tracebackhide__ = True
        module.__loader__ = module.__spec__.loader = self._loader
        with self._surround(module):
            self._loader.exec_module(module)


def call_on_import(names: Collection[str], callback: Callable[[ModuleType], None]) -> None:
    """Pass each module in `names` to `callback`: now if it is imported, or else on its import."""

    @contextmanager
    def call_afterwards(module: ModuleType) -> Iterator[None]:
        yield
        callback(module)

    if missing := {name for name in names if name not in sys.modules}:
        ImportHook(lambda spec: spec.name in missing, call_afterwards).install()
    for name in set(names) - missing:
        callback(sys.modules[name])


def is_users(spec: ModuleSpec) -> bool:
    return (spec.origin or "").endswith(".py") and owner_of(
        os.path.abspath(spec.origin or "")
    ) == "user"


def found_in(folder: str, spec: ModuleSpec | None) -> str:
    """What looking for a module in a folder led to. A folder without code is nothing."""
    if spec is None:
        return ""
    if spec.origin:
        return os.path.relpath(spec.origin, folder)
    places = spec.submodule_search_locations or ()
    return "/" if any(n.endswith(".py") for place in places for n in os.listdir(place)) else ""


def look_up(folder: str, names: Iterable[str]) -> dict[str, str]:
    """What `found_in` says now, for each name."""
    stems = {name.partition(".")[0] for name in listing(folder)}
    kinds = (ExtensionFileLoader, EXTENSION_SUFFIXES), (SourceFileLoader, SOURCE_SUFFIXES)
    finder = FileFinder(folder, *kinds, (SourcelessFileLoader, BYTECODE_SUFFIXES))
    return {n: found_in(folder, finder.find_spec(n)) if n in stems else "" for n in names}


def namespace_of(module: ModuleType) -> dict[str, Any]:
    """Past any hook that the module has."""
    return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]


def file_of(module: ModuleType) -> str:
    return os.path.abspath(namespace_of(module).get("__file__") or "")


def load(name: str, file: str) -> ModuleType:
    """The module in a file, imported as `name` if it is not yet."""
    __tracebackhide__ = True
    if file in imported:
        return imported[file]
    if _origin(name) == os.path.realpath(file) or not os.path.exists(file):
        return importlib.import_module(name)
    spec: Any = importlib.util.spec_from_file_location(name, file)
    for hook in sys.meta_path:
        if isinstance(hook, ImportHook) and hook._wants(spec):
            spec.loader = _Loader(spec.loader, hook._surround)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return imported.setdefault(file, module)


def _origin(name: str) -> str | None:
    with suppress(ImportError, ValueError, AttributeError):
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            return os.path.realpath(spec.origin)
    return None
