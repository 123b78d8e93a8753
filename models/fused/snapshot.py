"""All that a step can reach from Python: attributes, closures, globals and the project's code.

A compiled step repeats the tensor operations alone. That is right only if the step leaves the
rest as it found it, and only for as long as the rest is the same.
"""

import copyreg
import hashlib
import inspect
import pickle
import random
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    LazyImportType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any, TypeAliasType

import numpy as np
import torch
from torch import Tensor

from models.fused.errors import NotFusable
from models.fused.lazy_imports import is_library, read_names

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, torch.dtype, torch.device)
_GENERATORS = (random.Random, np.random.BitGenerator, np.random.RandomState, torch.Generator)
_ANNOTATORS = ("__annotate__", "__annotate_func__")
"""Functions that evaluate deferred annotations, which a step does not run."""
_HOOKS = [name for name in vars(torch.nn.modules.module) if name.startswith("_global_")]


def _accessors(generator: Any) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    """The functions that get and set a random generator's state."""
    if isinstance(generator, np.random.BitGenerator):
        return lambda: generator.state, partial(setattr, generator, "state")
    if isinstance(generator, random.Random):
        return generator.getstate, generator.setstate
    if isinstance(generator, torch.Generator):
        return lambda: generator.get_state().numpy(), lambda s: generator.set_state(torch.tensor(s))
    return generator.get_state, generator.set_state


def _is_written(cls: type, name: str) -> bool:
    """Whether a class's attribute is the project's, and no bookkeeping of Python's."""
    if not name.startswith(("__", "_abc")):
        return True
    if name in _ANNOTATORS:
        return False
    member = vars(cls)[name]
    file = getattr(getattr(inspect.unwrap(member), "__code__", None), "co_filename", None)
    return callable(member) and not (is_dataclass(cls) and file == "<string>")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType) and each.co_name not in _ANNOTATORS:
            yield from _codes(each)


class Snapshot:
    """What some objects can reach, as it is now. Equal programs give equal digests."""

    def __init__(self, *roots: object) -> None:
        self.tensors: list[Tensor] = []
        self._parts: list[tuple[str, object]] = []
        self._storages: list[tuple[str, torch.UntypedStorage]] = []
        self._seen: dict[int, tuple[int, object]] = {}
        self._containers: list[tuple[Any, Any]] = []
        self._generators: list[tuple[str, Any, Any]] = []
        self._visit(roots, "the model")
        self._visit({name: getattr(torch.nn.modules.module, name) for name in _HOOKS}, "")
        self._visit({"random": random.random, "numpy.random": np.random.random}, "")
        self._values = [each.detach().clone() for each in self.tensors]
        self._torch_generator = torch.get_rng_state()

    def hexdigest(self) -> str:
        """It leaves out the values of tensors and the states of random generators."""
        return hashlib.sha256(repr([part for _, part in self._parts]).encode()).hexdigest()

    def change_since(self, earlier: Snapshot) -> str | None:
        """The name of something that differs, apart from tensors' values and torch's generator."""
        for (name, old), (_, new) in zip(earlier._parts, self._parts, strict=False):
            if old != new and repr(old) != repr(new):
                return name
        for (name, before), (_, now) in zip(earlier._storages, self._storages, strict=True):
            if before != now:
                return name
        for (name, _, old), (*_, new) in zip(earlier._generators, self._generators, strict=True):
            if pickle.dumps(old) != pickle.dumps(new):
                return name
        return None

    def restore_tensors(self) -> None:
        """Put back the tensors' values and torch's generator."""
        for tensor, value in zip(self.tensors, self._values, strict=True):
            tensor.data.copy_(value)
        torch.set_rng_state(self._torch_generator)

    def restore(self) -> None:
        """Put back all that can be: also the other generators, and dicts, lists and sets."""
        self.restore_tensors()
        for _, set_state, state in self._generators:
            set_state(state)
        for live, saved in self._containers:
            if isinstance(live, list):
                live[:] = saved
            else:
                live.update(saved)

    def _visit(self, value: Any, name: str) -> None:
        if type(value) in _ATOMS:
            self._parts.append((name, value))
        elif isinstance(value, tuple | frozenset):
            self._visit_items(value if isinstance(value, tuple) else sorted(value, key=repr), name)
        elif isinstance(value, slice):
            self._visit(("slice", value.start, value.stop, value.step), name)
        elif isinstance(value, LazyImportType | GetSetDescriptorType):
            self._parts.append((name, repr(value)))
        elif id(value) in self._seen:
            self._parts.append((name, ("again", self._seen[id(value)][0])))
        else:
            self._seen[id(value)] = len(self._seen), value
            self._parts.append((name, type(value).__name__))
            self._visit_object(value, name)

    def _visit_items(self, items: Any, name: str) -> None:
        self._parts.append((name, len(items)))
        for item in items:
            self._visit(item, name)

    def _visit_names(self, namespace: Any, names: Any) -> dict[str, Any]:
        present = read_names(namespace, names)
        if isinstance(namespace, dict):
            self._containers.append((namespace, present))
        for name, value in present.items():
            self._parts.append((name, name))
            self._visit(value, name)
        return present

    def _visit_object(self, value: Any, name: str) -> None:
        if isinstance(value, Tensor):
            self.tensors.append(value)
            self._storages.append((name, value.untyped_storage()))
            outline = (*value.shape, value.dtype, value.requires_grad)
            hooks = value._backward_hooks, value._post_accumulate_grad_hooks
            self._visit((outline, *(tuple((each or {}).values()) for each in hooks)), name)
        elif isinstance(value, dict):
            self._parts.append((name, len(value)))
            self._containers.append((value, dict(value)))
            for key, item in value.items():
                self._visit(None if "hooks" in name else key, name)  # torch numbers all hooks
                self._visit(item, key if isinstance(key, str) else name)
        elif isinstance(value, MappingProxyType):
            self._visit(dict(value), name)
        elif isinstance(value, TypeAliasType) and isinstance(value.evaluate_value, FunctionType):
            self._visit_function(value.evaluate_value)
        elif isinstance(value, list | set):
            self._containers.append((value, value.copy()))
            self._visit_items(value if isinstance(value, list) else sorted(value, key=repr), name)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, ModuleType):
            self._parts.append((name, value.__name__))
        elif isinstance(value, MethodType | staticmethod | classmethod):
            self._visit((value.__func__, getattr(value, "__self__", None)), name)
        elif isinstance(value, property):
            self._visit((value.fget, value.fset), name)
        elif isinstance(value, weakref.ref):
            self._visit(value(), name)
        elif isinstance(value, _GENERATORS):
            get_state, set_state = _accessors(value)
            self._generators.append((name, set_state, get_state()))
        elif isinstance(value, torch.nn.Module | torch.optim.Optimizer):
            self._visit((type(value), vars(value)), name)
        else:
            self._visit_reduced(value, name)

    def _visit_reduced(self, value: Any, name: str) -> None:
        try:
            reducer = copyreg.dispatch_table.get(type(value))  # such as that of `int | str`
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            if callable(value) and is_library(type(value).__module__):
                return self._visit(getattr(value, "__name__", None), name)
            raise NotFusable(f"`{name}` could change unseen: {error}") from error
        if isinstance(reduced, str):
            return self._visit((reduced, getattr(value, "__wrapped__", None)), name)
        return self._visit((reduced[:3], [list(each or ()) for each in reduced[3:5]]), name)

    def _visit_class(self, cls: type) -> None:
        self._parts.append((cls.__name__, cls.__qualname__))
        if not is_library(cls.__module__):
            self._visit_names(vars(cls), [name for name in vars(cls) if _is_written(cls, name)])
            self._visit(cls.__bases__, cls.__name__)

    def _visit_function(self, function: FunctionType) -> None:
        name, codes = function.__name__, list(_codes(function.__code__))
        self._parts.append((name, function.__qualname__))
        for variable, cell in zip(codes[0].co_freevars, function.__closure__ or (), strict=True):
            if variable != "__classdict__":  # a class's namespace, with Python's caches in it
                with suppress(ValueError):  # the variable has no value yet
                    self._visit(cell.cell_contents, variable)
        if is_library(function.__globals__.get("__name__")):
            return
        for code in codes:
            constants = tuple(each for each in code.co_consts if not isinstance(each, CodeType))
            self._visit((code.co_code, code.co_exceptiontable, code.co_names, constants), name)
        self._visit((function.__defaults__, function.__kwdefaults__, vars(function)), name)
        names = list(dict.fromkeys(each for code in codes for each in code.co_names))
        namespaces = [function.__globals__]
        for namespace in namespaces:  # it grows, by the project's modules that these names lead to
            present = self._visit_names(namespace, names)
            for module in (present.get(each, sys.modules.get(each)) for each in names):
                ours = isinstance(module, ModuleType) and not is_library(module.__name__)
                if ours and not any(vars(module) is each for each in namespaces):
                    namespaces.append(vars(module))
