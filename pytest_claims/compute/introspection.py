"""Reports the module globals, docstrings and source text that code reads by introspection.

`sys.monitoring` shows each code object once, when it first runs. In the few that mention one of
`_ATTRIBUTES`, the instruction that reads it is monitored, and its operand is looked up in the
frame. If the operand cannot be determined, all that it could have been is reported.
"""

import dis
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import (
    CodeType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    LazyImportType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, Literal, NamedTuple

from pytest_claims.cache.muting import muted
from pytest_claims.cache.places import owner_of
from pytest_claims.cache.source import DOCSTRING, EVERYTHING, SCRIPT, SOURCE_TEXT

_ATTRIBUTES = frozenset({"__doc__", "__globals__", "f_globals", "f_locals"})
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + "/", "<frozen ")
# The rest of the standard library only copies docstrings, and reads a frame's `__name__`.
_INSPECTING_MODULES = ("inspect.py", "pydoc.py")
_SOURCE_READERS = {
    ("inspect.py", "getsourcelines"): "object",
    ("inspect.py", "getcomments"): "object",
    ("linecache.py", "getlines"): "filename",
}
# These compile, wrap, serialize or locate a function, and use only the names that it mentions.
_TRANSPARENT_PACKAGES = frozenset(
    {"torch", "jax", "numba", "triton", "cloudpickle", "dill", "hydra", "loguru", "structlog"}
)
_UNKNOWN = sentinel("_UNKNOWN")
_MAX_WRAPPER_DEPTH = 100
_TOOL_IDS = (4, 3)  # those that Python has not assigned to debuggers, coverage or profilers

_events = sys.monitoring.events
_NO_FURTHER_EVENTS = sys.monitoring.DISABLE


class _Read(NamedTuple):
    """An instruction that reads one of `_ATTRIBUTES`."""

    attribute: str
    operand: tuple[str, ...]
    """The dotted name of the object that it is read from; empty for any other expression."""
    key: str | None
    """The constant with which the attribute's value is subscripted."""


class IntrospectionObserver:
    def __init__(self, report: Callable[..., None], imported_files: set[str] | None = None) -> None:
        """`report` receives the fields of each fact.

        If `imported_files` is given, any other user file that runs is reported as a script.
        """
        self.report, self._imported_files = report, imported_files
        self._files: set[str] = set()
        self._reads: dict[int, tuple[CodeType, dict[int, _Read]]] = {}

    def start(self) -> None:
        """Observe this interpreter for the rest of its life."""
        if not (free_ids := [i for i in _TOOL_IDS if not sys.monitoring.get_tool(i)]):
            raise RuntimeError(
                f"pytest-claims needs one of the sys.monitoring tool ids {_TOOL_IDS}, which are in "
                "use: turn off one of the tools that hold them"
            )
        self._tool_id = free_ids[0]
        sys.monitoring.use_tool_id(self._tool_id, "pytest-claims")
        sys.monitoring.register_callback(self._tool_id, _events.PY_START, self._on_start)
        sys.monitoring.register_callback(self._tool_id, _events.INSTRUCTION, self._on_instruction)
        sys.monitoring.set_events(self._tool_id, _events.PY_START)

    def _on_start(self, code: CodeType, offset: int) -> object:
        match _classify_file(code.co_filename):
            case "transparent":
                return _NO_FURTHER_EVENTS
            case "standard":
                file_name = os.path.basename(code.co_filename)
                if parameter := _SOURCE_READERS.get((file_name, code.co_name)):
                    self._report_source_read(sys._getframe(1), parameter)
                    return None
                if file_name not in _INSPECTING_MODULES:
                    return _NO_FURTHER_EVENTS
            case "library" if _is_library_body(code):
                return _NO_FURTHER_EVENTS
            case "user":
                self._note_user_code(code)
        texts = [constant for constant in code.co_consts if type(constant) is str]
        if _ATTRIBUTES.isdisjoint(code.co_names) and _ATTRIBUTES.isdisjoint(texts):
            return _NO_FURTHER_EVENTS
        if _is_importing_library(sys._getframe(1)):
            return None
        if reads := dict(_find_reads(code)):
            self._reads[id(code)] = code, reads
            sys.monitoring.set_local_events(self._tool_id, code, _events.INSTRUCTION)
        return _NO_FURTHER_EVENTS

    def _note_user_code(self, code: CodeType) -> None:
        if code.co_name == "<module>" and (path := _get_user_path(code.co_filename)):
            self._files.add(path)
            if self._imported_files is not None and path not in self._imported_files:
                self._report_script(code, path)
        if any(type(text) is str and ".__doc__" in text for text in code.co_consts):
            self._report_all(EVERYTHING + DOCSTRING)  # as by `"{0.__doc__}".format(tool)`

    def _on_instruction(self, code: CodeType, offset: int) -> object:
        if not (read := self._reads[id(code)][1].get(offset)):
            return _NO_FURTHER_EVENTS
        if not _can_affect_result(frame := sys._getframe(1)):
            return None
        operand = _evaluate(read.operand, frame)
        if read.attribute == "__doc__":
            self._report_definitions(operand, DOCSTRING)
        elif not (name := read.key or EVERYTHING).startswith("__"):  # dunder names always count
            self._report_globals(operand, read.attribute, name, frame)
        return None

    def _report_globals(self, operand: Any, attribute: str, name: str, caller: FrameType) -> None:
        if attribute == "__globals__":
            if operand is _UNKNOWN:
                self._report_all(name)
            namespaces = [f.__globals__ for f in _unwrap(operand) if type(f) is FunctionType]
        else:
            frames = [operand] if type(operand) is FrameType else _walk_stack(caller)
            namespaces = [
                frame.f_globals
                for frame in frames
                if attribute == "f_globals" or frame.f_code.co_name == "<module>"
            ]
        for namespace in namespaces:
            self._report_name(namespace.get("__file__"), name)

    def _report_source_read(self, frame: FrameType, parameter: str) -> None:
        if not _can_affect_result(frame):
            return
        if parameter == "object":
            is_whole_file = frame.f_code.co_name == "getcomments"  # those above a definition
            self._report_definitions(frame.f_locals[parameter], SOURCE_TEXT, is_whole_file)
            return
        # Tracebacks and warnings use linecache too, so only the user's own calls of it count.
        callers = (f.f_code.co_filename for f in _walk_stack(frame))
        if _get_user_path(next((f for f in callers if f != frame.f_code.co_filename), "<>")):
            self._report_name(frame.f_locals[parameter], EVERYTHING + SOURCE_TEXT)

    def _report_definitions(self, value: Any, suffix: str, is_whole_file: bool = False) -> None:
        """Report the top-level definition of `value`, and of what it wraps, with `suffix`."""
        if value is _UNKNOWN:
            self._report_all(EVERYTHING + suffix)
        for definition in _unwrap(value):
            for file, qualified_name in _locate(definition):
                name = qualified_name.partition(".")[0]
                is_named = name.isidentifier() and not is_whole_file
                self._report_name(file, (name if is_named else EVERYTHING) + suffix)

    def _report_script(self, code: CodeType, path: str) -> None:
        """Report the file's content if it is what `code` was compiled from."""
        with muted, suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
            content = file.read()
            with warnings.catch_warnings(action="ignore"):
                is_unchanged = compile(content, path, "exec", dont_inherit=True) == code
            if is_unchanged:
                self.report("source", path, content)
                self.report("name", path, SCRIPT)

    def _report_all(self, name: str) -> None:
        for path in [*self._files]:
            self.report("name", path, name)

    def _report_name(self, file: object, name: str) -> None:
        if isinstance(file, str) and (path := _get_user_path(file)):
            self.report("name", path, name)


def _find_reads(code: CodeType) -> Iterator[tuple[int, _Read]]:
    """Yield the offset and description of each instruction that reads one of `_ATTRIBUTES`."""
    instructions = list(dis.get_instructions(code))
    targets = {instruction.offset for instruction in instructions if instruction.is_jump_target}
    instructions = [each for each in instructions if each.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if type(attribute := instruction.argval) is not str or attribute not in _ATTRIBUTES:
            continue
        start, operand = _get_dotted_name(instructions, index, targets)
        following = instructions[index + 1 : index + 3]
        if instruction.opname == "LOAD_CONST":
            loaded = (
                [each.argval for each in instructions[:start][-2:]] if operand else code.co_names
            )
            if following[0].opname == "BINARY_OP" or operand[-1:] in (("get",), ("attrgetter",)):
                operand = ()  # as in `vars(cls)["__doc__"]`
            elif not any(getter in loaded for getter in ("getattr", "attrgetter", "get")):
                continue
        elif instruction.opname not in ("LOAD_ATTR", "LOAD_SUPER_ATTR"):
            continue
        yield instruction.offset, _Read(attribute, operand, _get_constant_key(following))


def _get_dotted_name(
    instructions: list[dis.Instruction], end: int, jump_targets: set[int]
) -> tuple[int, tuple[str, ...]]:
    """Return the first index and the parts of the dotted name that is loaded before index `end`."""
    parts: tuple[str, ...] = ()
    for index in reversed(range(end)):
        instruction, name = instructions[index], instructions[index].argval
        if instructions[index + 1].start_offset in jump_targets:
            break
        if instruction.opname == "LOAD_ATTR":
            parts = (name, *parts)
        elif "LOAD_FAST" in instruction.opname:  # which may be fused with the previous instruction
            return index, (name if type(name) is str else name[-1], *parts)
        elif instruction.opname in ("LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME"):
            return index, (name, *parts)
        else:
            break
    return end, ()


def _get_constant_key(following: list[dis.Instruction]) -> str | None:
    """Return the constant with which two instructions subscript a mapping or call its `get`."""
    match [(instruction.opname, instruction.argval) for instruction in following]:
        case [("LOAD_CONST", str(key)), ("BINARY_OP", _)]:
            return key
        case [("LOAD_ATTR", "get"), ("LOAD_CONST", str(key))]:
            return key
    return None


def _evaluate(dotted_name: tuple[str, ...], frame: FrameType) -> Any:
    """Return the value of `dotted_name` in `frame`, or `_UNKNOWN` if that would run any code."""
    if not dotted_name:
        return _UNKNOWN
    first, *attributes = dotted_name
    scopes = (frame.f_locals, frame.f_globals, frame.f_builtins)
    value = next((scope[first] for scope in scopes if first in scope), _UNKNOWN)
    for name in attributes:
        if value is _UNKNOWN or type(value) is LazyImportType:
            break
        member = inspect.getattr_static(value, name, _UNKNOWN)
        is_class = issubclass(type(value), type)
        if type(member) in (GetSetDescriptorType, MemberDescriptorType) and not is_class:
            member = getattr(value, name, _UNKNOWN)
        elif hasattr(type(member), "__get__") and not (callable(member) or is_class):
            member = _UNKNOWN
        value = member
    return _UNKNOWN if type(value) is LazyImportType else value


def _unwrap(value: Any) -> Iterator[Any]:
    """Yield `value` and each object whose docstring and source it takes over."""
    for _ in range(_MAX_WRAPPER_DEPTH):
        if value is None or value is _UNKNOWN:
            return
        yield value
        if type(value) in (MethodType, staticmethod, classmethod):
            value = value.__func__
        elif issubclass(type(value), property):
            value = value.fget
        else:
            wrapped = inspect.getattr_static(value, "__wrapped__", None)
            value = wrapped or inspect.getattr_static(value, "func", None)


def _locate(value: Any) -> Iterator[tuple[object, str]]:
    """Yield the file and qualified name of the definitions that `value` has its docstring from."""
    code = value.__code__ if type(value) is FunctionType else value
    code = code.f_code if type(code) is FrameType else code
    if type(code) is CodeType:
        yield code.co_filename, code.co_qualname
    elif issubclass(type(value), ModuleType):
        yield inspect.getattr_static(value, "__file__", None), EVERYTHING
    else:
        for kind in (value if issubclass(type(value), type) else type(value)).__mro__:
            module = sys.modules.get(str(kind.__module__))
            yield inspect.getattr_static(module, "__file__", None), kind.__qualname__


def _can_affect_result(frame: FrameType) -> bool:
    """Whether what `frame` reads is of use to a result, judged by whom it runs for."""
    if muted.depth or _is_importing_library(frame):
        return False
    kinds = (_classify_file(caller.f_code.co_filename) for caller in _walk_stack(frame))
    return next((kind for kind in kinds if kind != "standard"), None) != "transparent"


def _is_importing_library(frame: FrameType) -> bool:
    """Whether `frame` runs for a library's import, with no user code in between."""
    for caller in _walk_stack(frame):
        if _classify_file(file := caller.f_code.co_filename) == "user":
            return False
        if caller.f_code.co_name == "<module>" and os.path.isabs(file):
            return True
    return False


def _is_library_body(code: CodeType) -> bool:
    """Whether `code` is the body of a module or class in a file, as opposed to a function."""
    return not code.co_flags & inspect.CO_OPTIMIZED and code.co_filename.endswith(".py")


def _walk_stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


@cache
def _classify_file(file: str) -> Literal["standard", "transparent", "library", "user"]:
    """Classify a code object's `file`. Generated code counts as a library's."""
    _, separator, in_site_packages = file.partition("-packages/")
    if file.startswith(_STANDARD_LIBRARY) and not separator:
        return "standard"
    with muted:
        owner = owner_of(os.path.abspath(file)) if file.endswith(".py") else "library"
    if owner == "user":
        return "user"
    is_listed = not _TRANSPARENT_PACKAGES.isdisjoint(in_site_packages.split("/"))
    return "transparent" if is_listed or owner == "system" else "library"


def _get_user_path(file: str) -> str | None:
    """Return the absolute path of a Python file of the user's, or None for any other `file`."""
    if _classify_file(file) != "user":
        return None
    if os.path.isabs(file):
        return os.path.normpath(file)
    with muted:  # a look at the working directory would count
        return os.path.abspath(file)
