"""Makes a clean process like its caller, each module as soon as it is imported."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from pytest_claims.cache import library_config, modules, pickling, snapshot, values
from pytest_claims.cache.muting import muted
from pytest_claims.cache.project import Project
from pytest_claims.cache.variables import Changes
from pytest_claims.compute import generators, modes, python_observer
from pytest_claims.compute.calls import Request
from pytest_claims.compute.function import output_dirs
from pytest_claims.compute.given import Sent, SentValues
from pytest_claims.compute.messages import Task
from pytest_claims.errors import ClaimsError


class Receiver:
    def __init__(self, project: Project) -> None:
        self.waiting: SentValues = {}
        """For modules that are not imported."""
        self.are_imports_current = True
        """False if the test has changed a variable that the imports had read."""
        self._project = project
        self._patches: list[tuple[str, Sent]] = []
        values.watch(self._importing)
        modules.ImportHook(self._is_patched, self._patching).install()

    def receive_imports(self, request: Request) -> None:
        """Go through the caller's own steps, in their order."""
        __tracebackhide__ = True
        given, home, package = request.given, request.home, None
        generators.seed_generators(0)
        sys.set_lazy_imports(given.setup.lazy_imports)
        for name, file in given.setup.conftests:
            modules.load(name, file)
        set_variables(given.setup.variables)
        self._receive_values(given.setup.values)
        if home and home.file:
            package = modules.load(home.module, home.file).__package__
        self._modes_at_import = modes.current()
        self._options_at_import = library_config.get_changed_options()
        with muted:
            changed = [n for n, value in given.variables[-1].items() if os.getenv(n) != value]
        self.are_imports_current = not python_observer.affects_imports(changed)
        set_variables(given.variables[-1])
        os.chdir(given.cwd)
        exec(request.imports, {"__package__": package, "__name__": home and home.module})

    def receive_call(self, task: Task) -> None:
        """What may differ between the calls that share those imports."""
        __tracebackhide__ = True
        output_dirs.append(lambda: _made(Path(task.output_dir)))
        generators.seed_forks()
        self._receive_values(task.request.given.values or {})
        self._receive_patches(patches := task.request.given.patches)
        for option in self._options_at_import:
            if option.name not in patches:  # the caller has restored the default
                option.reset()
        modes.change(self._modes_at_import, task.request.modes)

    def _receive_values(self, sent: SentValues) -> None:
        self.waiting = {
            file: self.waiting.get(file, {}) | sent.get(file, {}) for file in {*self.waiting, *sent}
        }
        for file in [*modules.imported]:
            self._edit(file)

    def _receive_patches(self, patches: dict[str, tuple[str, Sent]]) -> None:
        self._patches = [(module, sent) for module, sent in patches.values() if not sent.obstacle]
        for module in {module for module, _ in self._patches} & sys.modules.keys():
            self._patch(module)

    @contextmanager
    def _importing(self, module: ModuleType) -> Iterator[None]:
        yield
        self._edit(modules.file_of(module))

    def _is_patched(self, spec: ModuleSpec) -> bool:
        return any(module == spec.name for module, _ in self._patches)

    @contextmanager
    def _patching(self, module: ModuleType) -> Iterator[None]:
        yield
        self._patch(module.__name__)

    def _edit(self, file: str) -> None:
        namespace = modules.namespace_of(modules.imported[file])
        for name, sent in self.waiting.pop(file, {}).items():
            try:
                if sent.obstacle:
                    raise ValueError(sent.obstacle)
                for edit in pickling.loads(sent.pickled, self._project.anchors):
                    snapshot.apply(edit, namespace)
            except Exception as error:  # which matters only if the call uses it
                namespace[name] = Refused(
                    refusal(f"{self._project.name(file)}::{name}", str(error))
                )

    def _patch(self, module: str) -> None:
        due = [sent for each, sent in self._patches if each == module]
        self._patches = [(each, sent) for each, sent in self._patches if each != module]
        for sent in due:
            pickling.loads(sent.pickled, self._project.anchors).apply()


class Refused:
    """Stands in for a value that could not be sent."""

    def __init__(self, error: ClaimsError) -> None:
        self._error = error

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        __tracebackhide__ = True
        raise self._error

    def __getattr__(self, name: str) -> NoReturn:
        __tracebackhide__ = True
        raise AttributeError(name) if name.startswith("__") else self._error

    __call__ = __getitem__ = __iter__ = __bool__ = __enter__ = __str__ = _refuse


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def refusal(name: str, obstacle: str) -> ClaimsError:
    return ClaimsError(
        f"the test has changed {name}, which a @seeded call can use, and that cannot be sent to "
        f"its process: {obstacle}. Pass plain data as an argument, or make the change in the "
        "function"
    )


def set_variables(changes: Changes) -> None:
    with muted:
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
