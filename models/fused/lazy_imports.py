"""Reads a namespace so that the result is the same before and after its lazy imports resolve.

A lazy import of the project's code is resolved here, since a compiled step depends on that code
and on its state. One of a library stays unresolved, and is identified by its target's name.
"""

import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import PurePath
from types import LazyImportType
from typing import Any

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())

_deferred: dict[tuple[int, str], LazyImportType] = {}
"""The lazy imports that were left unresolved, by their namespace's id and their name in it."""


@cache
def is_library(module: str | None) -> bool:
    """Whether an imported module belongs to the standard library or to an installed package."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    standard = (module or "").partition(".")[0] in sys.stdlib_module_names
    return standard or bool(file and _is_installed(file))


def _is_installed(path: str) -> bool:
    """A `.pth` file or PYTHONPATH can add the packages of another environment."""
    return path.startswith(_LIBRARIES) or "site-packages" in PurePath(path).parts


def read_names(namespace: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The values of those `names` that are bound. A library's lazy import gives its proxy."""
    values, package = {}, namespace.get("__name__") if "__path__" in namespace else None
    for name in names:
        if package and name not in namespace and f"{package}.{name}" in sys.lazy_modules:
            with suppress(Exception):  # `lazy import package.name` binds it on first access
                importlib.import_module(f"{package}.{name}")
        if name in namespace:
            values[name] = _read_name(namespace, name)
    return values


def _read_name(namespace: Mapping[str, Any], name: str) -> Any:
    value, key = namespace[name], (id(namespace), name)
    proxy = _deferred.get(key)
    if isinstance(value, LazyImportType):
        if value is not proxy and _targets_project(value):
            with suppress(Exception):  # a step that uses the name raises this error itself
                return value.resolve()
        _deferred[key] = value
    elif proxy is not None:
        with suppress(Exception):
            if proxy.resolve() is value:
                return proxy
        del _deferred[key]  # the name was bound to something else
    return value


def _targets_project(proxy: LazyImportType) -> bool:
    package = repr(proxy).split("'")[1].partition(".")[0]  # only the repr shows the target
    if not package or package in sys.modules:
        return not is_library(package)
    spec = None if package in sys.stdlib_module_names else importlib.util.find_spec(package)
    if spec is None:
        return False
    paths = spec.submodule_search_locations or [spec.origin or ""]
    return not all(map(_is_installed, paths))
