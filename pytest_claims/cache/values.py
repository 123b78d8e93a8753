"""What has become of the user's module-level values since their modules were imported."""

import ast
import functools
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import LazyImportType, ModuleType
from typing import Any

from pytest_claims.cache import modules
from pytest_claims.cache.snapshot import Edit, Snapshot, generator_state, snapshot_of
lazy from pytest_claims.cache.lazy_imports import UNRESOLVED, LazyImport
lazy from pytest_claims.cache.library_config import capture_jax_defaults

_MISSING = object()


class _LazyBinding:
    """A name that a lazy import has bound, and its target as it was when it became available."""

    def __init__(self, proxy: object) -> None:
        self.source = LazyImport.from_proxy(proxy)
        self.target: object = _MISSING
        self.snapshot: Snapshot | None = None

    def capture_target(self, taken: dict[int, Snapshot]) -> None:
        """Snapshot the target if it is loaded by now. `taken` is as for `snapshot_of`."""
        if self.target is _MISSING and (
            (target := self.source.get_loaded_target()) is not UNRESOLVED
        ):
            self.target, self.snapshot = target, snapshot_of(target, "", taken)

    @property
    def library_snapshot(self) -> Snapshot | None:
        """Changes to a value of the user's show in the module that defines it."""
        if self.snapshot and modules.file_of(sys.modules[self.source.module]) in modules.imported:
            return None
        return self.snapshot


class Baseline:
    """The top-level names of modules, each module as it was at some moment."""

    def __init__(self) -> None:
        self.awaited: dict[str, list[_LazyBinding]] = {}
        """By module name, the lazy imports from modules that are not loaded."""
        self._modules: dict[str, dict[str, tuple[object, Snapshot | None]]] = {}
        self._lazy_bindings: dict[tuple[str, str], _LazyBinding] = {}
        self._taken: dict[int, Snapshot] = {}

    def note(self, file: str, instead: dict[str, object] | None = None) -> None:
        """`instead` gives what some names held before they were changed."""
        namespace = modules.namespace_of(modules.imported[file])
        self._modules[file] = {
            name: (value, snapshot_of(value, namespace["__name__"], self._taken))
            for name, value in (namespace | (instead or {})).items()
            if _is_setting(name)
        }
        for name, (value, _) in self._modules[file].items():
            if type(value) is LazyImportType:
                self._lazy_bindings[file, name] = binding = _LazyBinding(value)
                binding.capture_target(self._taken)
                if binding.source.attribute and binding.target is _MISSING:
                    self.awaited.setdefault(binding.source.module, []).append(binding)

    def capture_lazy_targets(self, module_name: str) -> None:
        """Snapshot what lazy imports take from the module `module_name`, which has just run."""
        for binding in self.awaited.pop(module_name, ()):
            binding.capture_target(self._taken)

    def get_global(self, namespace: dict[str, Any], name: str) -> object:
        """Return `namespace[name]` in a form that is the same whether or not it was resolved.

        That is a `LazyImport` for a lazily imported name whose target is unchanged.
        """
        value = namespace[name]
        if not (binding := self._lazy_bindings.get((namespace.get("__file__", ""), name))):
            return value.resolve() if type(value) is LazyImportType else value
        binding.capture_target(self._taken)
        value = binding.source.get_loaded_target() if type(value) is LazyImportType else value
        if value is UNRESOLVED:
            return binding.source
        is_same = binding.source.resolves_to(value) and (
            binding.target is value or binding.target is _MISSING
        )
        is_unchanged = not binding.snapshot or binding.snapshot.is_current(set())
        return binding.source if is_same and is_unchanged else value

    def edits(
        self, file: str, names: Collection[str] | None, is_sendable: Callable[[Any], bool]
    ) -> dict[str, list[Edit]]:
        """For each changed name among `names`, or of the whole module, how to change it
        likewise. Resolving a lazy import is no change.
        """
        if (then := self._modules.get(file)) is None:
            return {}
        namespace, found = modules.namespace_of(modules.imported[file]), {}
        for name in {*then, *namespace} if names is None else names:
            old, snapshot = then.get(name, (_MISSING, None))
            new = namespace.get(name, _MISSING)
            if type(old) is LazyImportType:
                binding = self._lazy_bindings[file, name]
                if new is old or binding.source.resolves_to(new):
                    binding.capture_target(self._taken)
                    new, snapshot = old, binding.library_snapshot
            if new is old:
                if snapshot and (edits := list(snapshot.edits((name,), is_sendable, set()))):
                    found[name] = edits
            # Importing a submodule binds it in its package.
            elif _is_setting(name) and not (
                old is _MISSING and isinstance(new, ModuleType | LazyImportType)
            ):
                found[name] = [
                    Edit((name,), deleted=True) if new is _MISSING else Edit((name,), new)
                ]
        return found


at_import = Baseline()
_hooks: list[modules.ImportHook] = []


def watch(
    surround: modules.Surround = nullcontext,
    finding: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Note each of the user's modules as it is imported, unless that is being done already.

    Its code runs inside `surround`, and the search for any module inside `finding`.
    """

    @contextmanager
    def noting(module: ModuleType) -> Iterator[None]:
        if modules.is_users(spec := modules.namespace_of(module)["__spec__"]):
            with surround(module):
                yield
                modules.imported[file := modules.file_of(module)] = module
                at_import.note(file)
        else:
            yield
        at_import.capture_lazy_targets(spec.name)
        if spec.name == "jax":
            capture_jax_defaults()

    def is_watched(spec: ModuleSpec) -> bool:
        return spec.name == "jax" or spec.name in at_import.awaited or modules.is_users(spec)

    if _hooks:
        return
    for name, module in sys.modules.copy().items():
        spec = isinstance(module, ModuleType) and modules.namespace_of(module).get("__spec__")
        if spec and name != "__main__" and modules.is_users(spec):
            _note_unwatched(module, spec)
    _hooks.append(modules.ImportHook(is_watched, noting, finding))
    _hooks[0].install()


def stop_watching() -> None:
    while _hooks:
        _hooks.pop().remove()
    modules.imported.clear()
    at_import.__init__()  # type: ignore[misc]


def generator_states() -> dict[tuple[str, str], object]:
    """By file and name, the state of each module-level random number generator."""
    return {
        (file, name): state
        for file, module in [*modules.imported.items()]
        for name, value in [*modules.namespace_of(module).items()]
        if not callable(value) and (state := generator_state(value))
    }


def memos() -> Iterator[tuple[tuple[str, str], Any]]:
    """The `functools` caches, which no snapshot shows, each with the file and name that it is
    under.
    """
    memo = type(functools.cache(bool))
    for file, module in [*modules.imported.items()]:
        for name, value in [*modules.namespace_of(module).items()]:
            for member in [*vars(value).values()] if issubclass(type(value), type) else [value]:
                function = (
                    member.__func__ if type(member) in (staticmethod, classmethod) else member
                )
                if type(function) is memo:
                    yield (file, name), function


def _note_unwatched(module: ModuleType, spec: Any) -> None:
    modules.imported[file := modules.file_of(module)] = module
    if not getattr(spec, "_initializing", False):
        at_import.note(file, _overwritten_constants(file, modules.namespace_of(module)))
        return

    class Importing(ModuleSpec):
        """Python clears that flag when the module's code has run."""

        def __setattr__(self, name: str, value: object) -> None:
            super().__setattr__(name, value)
            if name == "_initializing":
                spec.__class__ = ModuleSpec
                at_import.note(file)

    spec.__class__ = Importing


def _overwritten_constants(file: str, namespace: dict[str, Any]) -> dict[str, object]:
    """Of a module that was imported unwatched, the source still tells what its constants were."""
    found = {}
    with suppress(OSError, SyntaxError):
        for node in ast.parse(Path(file).read_bytes()).body:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    with suppress(Exception):
                        found[name] = ast.literal_eval(value or "")
    return {
        name: value for name, value in found.items() if repr(namespace.get(name)) != repr(value)
    }


def _is_setting(name: str) -> bool:
    return not name.startswith(("__", "@"))
