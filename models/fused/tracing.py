"""Runs one real step, and records every operator that torch executes, backward pass included."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel

from models.fused import graph
from models.fused.calls import Traceable
from models.fused.errors import NotFusable
from models.fused.graph import Place, Shape, View
from models.fused.noise import GivenNoise
from models.fused.operators import RULES
from models.fused.operators.reductions import total
from models.fused.storages import Storages

_FLOAT, _INTEGERS = torch.float32, (torch.int64, torch.int32)
DTYPES = (_FLOAT, *_INTEGERS, torch.bool)
_UNMARKED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
_PLACEMENT = ("dtype", "layout", "device", "pin_memory", "memory_format")


class Trace(NamedTuple):
    """What one step computes."""

    results: list[View | None]
    updates: dict[int, View]
    """The new value of each state tensor that changes, by its number."""
    strays: View
    """How many indices are out of range, and how many assertions fail."""
    noise: list[Shape]
    """The shape of each draw."""


class _Operator(NamedTuple):
    name: str
    """That of its rule, which for an in-place operator is that of the plain one."""
    is_view: bool
    in_place: bool
    needs_values: bool
    """False if only the shapes of its arguments matter."""


@cache
def _describe(func: Any) -> _Operator:
    name = func.overloadpacket.__name__
    is_view = func.is_view or name in _UNMARKED_VIEWS or torch.Tag.inplace_view in func.tags
    shapes_only = name.endswith("_like") or name.startswith("new_")
    return _Operator(name.removesuffix("_"), is_view, name.endswith("_"), not shapes_only)


class _Recorder(GivenNoise):  # type: ignore[no-untyped-call]
    def __init__(self) -> None:
        super().__init__(self._draw)
        self.storages = Storages()
        self.noise: list[Shape] = []
        self.failed_assertions = graph.literal(0)

    def _draw(self, shape: Sequence[int]) -> Tensor:
        tensor = torch.full(tuple(shape), 0.5)
        self.storages.write(tensor, graph.given(Place("noise", len(self.noise)), shape))
        self.noise.append(tuple(shape))
        return tensor

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        operator = _describe(func)
        if operator.is_view and func is not torch.ops.aten.view.dtype:
            return func(*args, **kwargs)
        inputs = _tensors([*args, *kwargs.values()])
        if not (operator.needs_values and any(map(self.storages.varies, inputs))):
            constant = func(*args, **kwargs)
            return constant.zero_() if "empty" in operator.name else constant
        if operator.name == "_assert_async":  # how torch's decompositions check their arguments
            self.failed_assertions += graph.apply("eq", self._read(args[0]), 0).reshape(())
            return func(*args, **kwargs)
        values = self._by_rule(func, inputs, args, kwargs)
        if values is None:
            return self._by_decomposition(func, args, kwargs)
        if operator.in_place:
            self.storages.keep(args[0])
        result = func(*args, **kwargs)
        values = [values] if isinstance(values, View) else values
        for tensor, value in zip(_tensors([result]), values, strict=True):
            self._write(func, tensor, value, inputs)
        return result

    def _by_rule(self, func: Any, inputs: list[Tensor], args: Any, kwargs: Any) -> Any:
        name = _describe(func).name
        if name.startswith("bitwise") and all(each.dtype == torch.bool for each in inputs):
            name = name.replace("bitwise", "logical")
        if name not in RULES or func.namespace != "aten" or "out" in kwargs:
            return None
        if "index" in name and any(each.dtype == torch.bool for each in inputs[1:]):
            raise NotFusable(f"it indexes with a mask, in {func}; torch.where can be compiled")
        options = {key: self._read(kwargs[key]) for key in kwargs if key not in _PLACEMENT}
        try:
            return RULES[name](*map(self._read, args), **options)
        except TypeError, ValueError, IndexError, ArithmeticError:  # a case beyond the rule
            return None

    def _by_decomposition(self, func: Any, args: Any, kwargs: Any) -> Any:
        operator = _describe(func)
        with self:
            if "out" in kwargs:
                plain = {key: value for key, value in kwargs.items() if key != "out"}
                result = func.overloadpacket(*args, **plain)
                return kwargs["out"].resize_(result.shape).copy_(result)
            if func.namespace == "prims":
                return func.impl_aten(*args, **kwargs)
            if func in decomposition_table:
                result = decomposition_table[func](*args, **kwargs)
                if result is not NotImplemented:
                    return result
            elif operator.in_place and hasattr(torch.ops.aten, operator.name):
                return args[0].copy_(getattr(torch.ops.aten, operator.name)(*args, **kwargs))
        if torch.Tag.data_dependent_output in func.tags:
            raise NotFusable(f"Python code depends on a tensor's value, through {func}")
        raise NotFusable(f"it calls {func}")

    def _read(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return list(map(self._read, argument))
        return self.storages.read(argument) if isinstance(argument, Tensor) else argument

    def _write(self, func: Any, tensor: Tensor, value: View, inputs: list[Tensor]) -> None:
        if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
            raise NotFusable(f"{func} gives {tensor.dtype}, {tensor.layout}; use dense float32")
        if not tensor.numel():
            return
        if tensor.dtype == torch.bool and value.node.op not in ("eq", "ne", "lt", "le"):
            value = graph.apply("ne", value, 0)
        elif tensor.dtype in _INTEGERS and any(each.is_floating_point() for each in inputs):
            value = graph.apply("trunc", value)
        fits = math.prod(value.shape) == tensor.numel()
        self.storages.write(tensor, (value.reshape if fits else value.expand)(tensor.shape))


def _tensors(arguments: Sequence[Any]) -> list[Tensor]:
    found = []
    for each in arguments:
        if isinstance(each, Tensor):
            found.append(each)
        elif isinstance(each, list | tuple):
            found += _tensors(each)
    return found


@contextmanager
def unfused_kernels() -> Iterator[None]:
    """Make torch run LSTMs and attention as the small operators that they consist of."""
    enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mkldnn.enabled = enabled


def trace(
    compute: Callable[..., Sequence[Tensor | None]],
    update: Callable[[], None],
    state: Sequence[Tensor],
    example: Sequence[Tensor],
) -> Trace:
    """Run `compute(*example)` and `update()`. Any tensor from elsewhere is taken as a constant."""
    graph.forget_nodes()
    recorder = _Recorder()
    read = recorder.storages.read
    for area, tensors in (("state", state), ("example", example)):
        for number, tensor in enumerate(tensors):
            recorder.storages.write(tensor, graph.given(Place(area, number), tensor.shape))
    before = list(map(read, state))
    with unfused_kernels(), Traceable(recorder.storages.varies):
        with recorder:
            computed = compute(*example)
        with torch._C.DisableTorchFunction():
            results = [None if each is None else read(each) for each in computed]
        with recorder:
            update()
    updates = {i: new for i, new in enumerate(map(read, state)) if new != before[i]}
    strays = _strays([*filter(None, results), *updates.values()]) + recorder.failed_assertions
    return Trace(results, updates, strays, recorder.noise)


def _strays(outputs: list[View]) -> View:
    strays = graph.literal(0)
    for node in graph.ancestors(outputs):
        if node.op == "index":
            index, count = node.args
            outside = graph.apply("lt", index, 0) + graph.apply("le", count, index)
            strays += total(outside).reshape(())
    return strays
