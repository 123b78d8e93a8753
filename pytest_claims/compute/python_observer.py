"""What the kernel cannot tell of a clean process: its modules, their names, and its variables.

These hooks are never installed in the user's own process. Each process writes its facts to a file
of its own, as they come, since it may be killed at any time.
"""

import itertools
import linecache
import os
import pickle
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from opcode import opmap
from types import ModuleType
from typing import Any, SupportsIndex

from pytest_claims.cache import modules, muting
from pytest_claims.cache.accesses import Fact
from pytest_claims.cache.muting import muted
from pytest_claims.cache.places import owner_of
from pytest_claims.cache.variables import THREADS, is_numerical
from pytest_claims.compute import audit, generators
from pytest_claims.compute.download_observer import observe_downloads
from pytest_claims.compute.introspection import IntrospectionObserver
from pytest_claims.compute.syscall_retry import retry_interrupted_syscalls
from pytest_claims.compute.variable_observer import observe_variables

FOLDER, SEED, BY_KERNEL = (f"PYTEST_CLAIMS_{name}" for name in ("TRACE", "SEED", "BY_KERNEL"))
SITE = os.path.join(os.path.dirname(__file__), "site")

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
# `torch.compile` reads a function's file to identify the function, and not as text.
_COMPILER_READERS = {
    "torch._dynamo.pgo": "_hash_containing_file",
    "torch._dynamo.funcname_cache": "_add_file",
}
_PATCHED_MODULES = (
    *_COMPILER_READERS,
    "importlib.metadata",
    "importlib_metadata",
    "multiprocessing.process",
    "_interpreters",
)
_WORKER_COMMAND = re.compile(r"from multiprocessing\.(spawn|forkserver) import|\.popen_loky_posix ")
_NAMESPACE_ATTRIBUTES = {"__dict__", "__annotations__", "__annotate__"}
_IMPORTING = {opmap["IMPORT_FROM"], opmap["IMPORT_NAME"]}
# These look at a module only to import from it, or to show its lines.
_ONLOOKERS = {"_handle_fromlist", "findsource"}

_imported_files: set[str] = set()
_executing: set[ModuleType] = set()
found_modules: list[str] = []
"""The library modules that were looked for and found, in order."""


class _Journal:
    def __init__(self) -> None:
        self.folder, self._pid, self._file = "", 0, -1
        self._noted: set[Fact] = set()

    def begin(self, folder: str) -> None:
        self.folder, self._pid = folder, 0
        self._noted.clear()

    def __contains__(self, fact: Fact) -> bool:
        return fact in self._noted

    def note(self, *fact: Any) -> None:
        if fact not in self._noted:
            self._noted.add(fact)
            self.write(fact)

    def write(self, fact: Fact) -> None:
        with muted:
            for _ in range(2):  # a process may close descriptors that are not its own
                if self._pid != os.getpid():
                    self._pid, flags = os.getpid(), os.O_WRONLY | os.O_CREAT | os.O_APPEND
                    self._file = os.open(f"{self.folder}/{self._pid}.facts", flags)
                with suppress(OSError):
                    os.write(self._file, pickle.dumps(fact))
                    return
                self._pid = 0


journal = _Journal()


def affects_imports(variable_names: Iterable[str]) -> bool:
    """Whether the modules imported so far could differ under other values of these variables."""
    return any(
        ("variable", name, True) in journal
        or ("variable", name, False) in journal
        or name in THREADS
        or is_numerical(name)
        or name.startswith(("PYTHON", "LD_"))
        for name in variable_names
        if name != "COLUMNS" and not name.startswith("PYTEST_")
    )


def read_facts(folder: str, endings: tuple[str, ...] = (".facts",)) -> Iterator[Fact]:
    for name in sorted(os.listdir(folder)):
        if name.endswith(endings):
            with open(f"{folder}/{name}", "rb") as file, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    yield pickle.load(file)


def observe(folder: str, *, by_kernel: bool) -> None:
    """Install the hooks. Without the kernel, Python's view of files must do."""
    muting.is_filtered = by_kernel
    journal.begin(folder)
    _watch_imports()
    IntrospectionObserver(journal.note, _imported_files).start()
    modules.call_on_import(_PATCHED_MODULES, _patch_module)
    observe_variables(journal.note)
    observe_downloads(journal.note)
    if by_kernel:
        retry_interrupted_syscalls()
    else:
        audit.observe(journal.write, probes=True)


def observe_interpreter(seed: int) -> None:
    """Observe and seed an interpreter that a call has started, in a new process or in its own."""
    if not journal.folder:
        observe(os.environ[FOLDER], by_kernel=BY_KERNEL in os.environ)
    generators.seed_generators(seed)


def observe_child() -> None:
    """Observe a Python that a call has started. The n-th with one command gets its own seed."""
    if not os.path.isdir(directory := os.environ.get(FOLDER, "")):
        return
    seed, command = int(os.environ.get(SEED, "0")), " ".join(sys.orig_argv)
    observe_interpreter(seed)
    generators.seed_forks()
    if _WORKER_COMMAND.search(command):  # `generators.seed_workers` gives these their seeds
        return
    prefix = f"{directory}/{zlib.crc32(os.fsencode(re.sub(r'\d', '', command)))}"
    with muted:
        for index in itertools.count():
            with suppress(FileExistsError):
                os.symlink(str(os.getpid()), f"{prefix}-{index}")
                break
        with suppress(OSError):
            os.kill(int(os.readlink(f"{prefix}-{index - 1}")), 0)
            journal.note("pooled")
    if index:
        generators.seed_generators(generators.derive_seed(seed, index))


class Argv(list[str]):
    """The command line, which counts once more than the program's name is read."""

    def __init__(self, words: list[str]) -> None:
        super().__init__(words)
        self._given = words[:]

    def __getitem__(self, index: Any) -> Any:
        if index != 0:
            journal.note("read argv")
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        """A parser slices off the program's name. A library that does not is only quoting it."""
        with muted:
            is_library = owner_of(sys._getframe(1).f_code.co_filename) == "library"
            if is_library and self._given == list.copy(self):
                return iter(list.copy(self)[:1])
        journal.note("read argv")
        return super().__iter__()

    def __contains__(self, item: object) -> bool:
        journal.note("read argv")
        return super().__contains__(item)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return list, (self.copy(),)  # `multiprocessing` passes it to every child


class _WatchedModule(ModuleType):
    """Notes the names that are asked for. Top-level imports are read from the source."""

    def __getattribute__(self, name: str) -> Any:
        if name in _NAMESPACE_ATTRIBUTES or not name.startswith("__"):
            caller, namespace = sys._getframe(1), modules.namespace_of(self)
            code = caller.f_code
            # While a class is being defined, libraries resolve its annotations in the namespace.
            is_class_definition = (
                name == "__dict__" and self in _executing and owner_of(code.co_filename) != "user"
            )
            is_top_level = code.co_name == "<module>" and code.co_filename in _imported_files
            is_import = is_top_level and code.co_code[caller.f_lasti] in _IMPORTING
            if not (is_import or is_class_definition or code.co_name in _ONLOOKERS):
                entry = "*" if name in _NAMESPACE_ATTRIBUTES else name
                journal.note("name", namespace.get("__file__"), entry)
        return super().__getattribute__(name)

    def __reduce__(self) -> Any:
        return modules.load, (self.__name__, self.__file__)


def _watch_imports() -> None:
    run_library, find, read_lines = (
        SourceFileLoader.exec_module,
        FileFinder.find_spec,
        linecache.updatecache,
    )
    importing: list[str] = []

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        """From the source, since bytecode misses an edit of the same size within a second."""
        __tracebackhide__ = True
        if owner_of(path := os.path.abspath(loader.path)) != "user":
            began, outermost = time.monotonic_ns(), not importing
            importing.append(path)
            try:
                return run_library(loader, module)
            finally:
                importing.pop()
                if outermost:
                    journal.write(("library import", began, time.monotonic_ns()))
        with muted:
            content = loader.get_data(path)
        _imported_files.add(path)
        journal.note("source", path, content)
        if type(module) is ModuleType:
            module.__class__ = _WatchedModule
        _executing.add(module)
        try:
            exec(loader.source_to_code(content, path), modules.namespace_of(module))
        finally:
            _executing.discard(module)
        if type(module) is not _WatchedModule:
            journal.note("name", path, "*")
        return None

    def find_spec(
        finder: FileFinder, name: str, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Python lists each folder on its path, but depends only on the names that it looks up."""
        if owner_of(finder.path) != "user":
            spec = find(finder, name, target)
            found_modules.extend([name] if spec else [])
            return spec
        with muted:
            spec = find(finder, name, target)
            journal.note(
                "lookup", finder.path, name.rpartition(".")[2], modules.found_in(finder.path, spec)
            )
        return spec

    def updatecache(file: str, *arguments: Any) -> list[str]:
        """A module's lines are read for tracebacks, and to compile functions that count anyway."""
        if file not in _imported_files:
            return read_lines(file, *arguments)
        with muted:
            return read_lines(file, *arguments)

    SourceFileLoader.exec_module = exec_module  # type: ignore[assignment]
    FileFinder.find_spec = find_spec  # type: ignore[assignment]
    linecache.updatecache = updatecache  # type: ignore[assignment]


def _patch_module(module: ModuleType) -> None:
    match module.__name__:
        case "multiprocessing.process":
            generators.seed_workers(module, partial(journal.note, "pooled"))
        case "_interpreters":
            _observe_subinterpreters(module)
        case name if name in _COMPILER_READERS:
            read = getattr(module, _COMPILER_READERS[name], None)
            if read:
                setattr(module, _COMPILER_READERS[name], partial(_read_muted, read))
        case _:
            _mute_metadata_searches(module)


def _read_muted(read: Callable[[str], object], file: str) -> object:
    """Return `read(file)`, unobserved if `file` is a module, whose code counts anyway."""
    with muted if file in _imported_files else nullcontext():
        return read(file)


def _mute_metadata_searches(module: ModuleType) -> None:
    """They list each directory on the search path too, for the records of installed libraries."""
    list_children = module.FastPath.children

    def list_children_muted(path: object) -> object:
        with muted:
            return list_children(path)

    module.FastPath.children = list_children_muted


def _observe_subinterpreters(module: Any) -> None:
    """A new interpreter has its own modules and `os.environ`, and so needs its own hooks."""
    create = module.create

    def create_observed(*arguments: Any, **keywords: Any) -> Any:
        interpreter_id = create(*arguments, **keywords)
        seed = generators.derive_seed(int(os.getenv(SEED, "0")), f"interpreter {interpreter_id}")
        script = (
            f"import sys; sys.path.append({_PACKAGE_PARENT!r}); import {__name__} as observer; "
            f"sys.path.pop(); observer.observe_interpreter({seed}); del sys, observer"
        )
        with muted:
            if failure := module.exec(interpreter_id, script):
                raise RuntimeError(f"cannot observe a subinterpreter: {failure.errdisplay}")
        return interpreter_id

    module.create = create_observed
