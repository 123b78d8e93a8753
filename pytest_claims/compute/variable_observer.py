"""Traces a clean process's use of `os.environ`."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from pytest_claims.cache.muting import muted
from pytest_claims.cache.places import owner_of

# These only pass on their caller's request, as `os.getenv` and `os.path.expandvars` do.
_ACCESSOR_MODULES = {__name__, "os", "posixpath", "collections.abc", "_collections_abc", "string"}


def observe_variables(report: Callable[..., None]) -> None:
    """Patch `os.environ` so that it calls `report` with a fact for each read, write and scan."""
    kind: Any = type(os.environ)
    get, put, scan = kind.__getitem__, kind.__setitem__, kind.__iter__
    # A copy of the environment reads every variable, by the very strings that the scan gave it.
    scanned: dict[str, str] = {}
    copied: dict[Any, Any] = {}
    own: set[Any] = set()  # to read these back is to learn nothing from the caller

    def getitem(environ: Any, name: Any) -> Any:
        if isinstance(name, str | bytes) and not muted.depth and name not in own:
            if scanned.get(name) is name:  # type: ignore[arg-type]
                copied[name] = get(environ, name)
            else:
                report("variable", os.fsdecode(name), _is_called_by_project())
        return get(environ, name)

    def setitem(environ: Any, name: Any, value: Any) -> None:
        before = dict(environ._data)
        put(environ, name, value)
        own.discard(name)
        if muted.depth:
            return
        if value != copied.get(name):
            own.add(name)
        if before != environ._data:
            report("set", os.fsdecode(name))
        if _is_importing_library():
            report("preset", os.fsdecode(name), os.fsdecode(value))

    def iterate(environ: Any) -> Iterator[Any]:
        if not muted.depth:
            report("project scanned variables" if _is_called_by_project() else "scanned variables")
        names = list(scan(environ))
        scanned.update((name, name) for name in names if len(name) > 1)
        return iter(names)

    kind.__getitem__, kind.__setitem__, kind.__iter__ = getitem, setitem, iterate


def _is_called_by_project() -> bool:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _ACCESSOR_MODULES:
        frame = frame.f_back
    return _is_project_file(frame.f_code.co_filename)


@cache
def _is_project_file(filename: str) -> bool:
    """Code without a file, as from `python -c` or a notebook, is the project's."""
    with muted:
        return not filename.startswith("<frozen") and owner_of(filename) == "user"


def _is_importing_library() -> bool:
    """Whether the innermost module that is being run is a library's, with no user code below it."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if not (file := frame.f_code.co_filename).startswith("<"):
            with muted:
                owner = owner_of(file)
            if owner == "user" or frame.f_code.co_name == "<module>":
                return owner == "library"
    return False
