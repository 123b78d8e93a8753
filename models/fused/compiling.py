"""Finds or compiles the program for a step, and holds it to what eager torch computes."""

import gc
import hashlib
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from models.fused import store
from models.fused.calls import CallDigest
from models.fused.errors import NotFusable
from models.fused.noise import GivenNoise
from models.fused.program import COMPILER_VERSION, Dataset, Floats, Program, Routine, build
from models.fused.snapshot import Snapshot
from models.fused.tracing import DTYPES, Trace, trace, unfused_kernels

MOST_STATE = 2**22
TOLERANCE = 1e-3
_ONE_AT_A_TIME = threading.Lock()


class Step(Protocol):
    """What is done with each example."""

    def forward(self, *example: Tensor) -> object:
        """Run the model."""

    def compute(self, *example: Tensor) -> Sequence[Tensor | None]:
        """Run the model, and return its output or its gradients."""

    def update(self) -> None:
        """Act on what `compute` returned."""


def tensors(data: Dataset, number: int) -> list[Tensor]:
    """A copy of one example."""
    return [torch.tensor(each) for each in data.examples[number]]


def compile_step(step: Step, data: Dataset, snapshot: Snapshot, first: int) -> Program:
    """The step's program, which has matched torch on the `first` example.

    So has each routine, on one example, when it was made. The step's tensors are left as in the
    snapshot. Raises NotFusable.
    """
    state = _state(snapshot)
    try:
        smallest = tensors(data, int(data.sizes[data.kinds].argmin()))
        with CallDigest() as calls:
            step.forward(*smallest)
        key = COMPILER_VERSION, snapshot.hexdigest(), calls.hexdigest()
        names = [hashlib.sha256(repr((key, each)).encode()).hexdigest() for each in data.outlines]

        @_without_garbage_collection()
        def make(name: str) -> Routine:
            """Trace one example and check the next step on another, in case a value got fixed."""
            checked, last = np.flatnonzero(data.kinds == names.index(name))[[0, -1]]
            snapshot.restore_tensors()
            traced = _traced(step, state, tensors(data, last))
            routine = build(traced, state, data.examples[last])
            alone = Dataset([data.examples[checked]])
            _compare(step, Program([routine], state, alone), alone, 0)
            _require_unchanged(step, snapshot)
            return routine

        with _ONE_AT_A_TIME:
            program = Program(list(store.read_or_make(names, make).values()), state, data)
        snapshot.restore_tensors()
        _compare(step, program, data, first)
        return program
    finally:
        snapshot.restore_tensors()
        _require_unchanged(step, snapshot)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A graph is many small objects, which the collector would search again and again."""
    resume = gc.enable if gc.isenabled() else gc.disable
    gc.disable()
    try:
        yield
    finally:
        resume()


def _traced(step: Step, state: list[Tensor], example: list[Tensor]) -> Trace:
    try:
        return trace(step.compute, step.update, state, example)
    except (RuntimeError, TypeError, AssertionError) as error:  # if real, eager torch raises it too
        raise NotFusable(f"it cannot be traced: {error}") from error


def _state(snapshot: Snapshot) -> list[Tensor]:
    state = [each for each in snapshot.tensors if each.numel()]
    for each in state:
        if each.dtype not in DTYPES or each.layout != torch.strided or not each.is_cpu:
            raise NotFusable(
                f"it holds {each.dtype} on {each.device}; use dense float32 on the CPU"
            )
    if len({each.untyped_storage() for each in state}) < len(state):
        raise NotFusable("two of its tensors share their storage")
    if sum(each.numel() for each in state) > MOST_STATE:
        raise NotFusable(f"it holds over {MOST_STATE:,} numbers")
    return state


def _require_unchanged(step: Step, snapshot: Snapshot) -> None:
    if changed := Snapshot(step).change_since(snapshot):
        snapshot.restore()
        if Snapshot(step).change_since(snapshot):
            raise RuntimeError(
                f"The model changes `{changed}` on some examples only, and trying those out has "
                "changed it for good. Keep it in a tensor, or train with fit_eagerly."
            )
        raise NotFusable(f"it changes `{changed}`")


def _compare(step: Step, program: Program, data: Dataset, number: int) -> None:
    """Take one step both ways, with the same noise."""
    kind, state = int(data.kinds[number]), program.tensors
    before = [each.detach().numpy().astype(np.float32) for each in state]
    noise, used = torch.rand(program.routines[kind].noise), 0
    generator = torch.get_rng_state()

    def draw(shape: Sequence[int]) -> Tensor:
        nonlocal used
        used += math.prod(shape)
        return noise[used - math.prod(shape) : used].reshape(tuple(shape)).clone()

    program.load_state()
    program.run(np.array([number]), lambda _: noise)
    ours = program.results(kind)
    with unfused_kernels(), GivenNoise(draw) if len(noise) else nullcontext():
        theirs = step.compute(*tensors(data, number))
        _require_close("result", ours, [_array(each) for each in theirs])
        # An optimiser like Adam makes much of rounding errors, so both get the same gradients.
        for tensor, array in zip(theirs, ours, strict=True):
            if tensor is not None and tensor.is_floating_point() and tensor.is_contiguous():
                tensor.detach().numpy()[...] = array
        step.update()
    for old, new, tensor in zip(before, program.state, state, strict=True):
        rounding = 1e-6 * _largest(old)
        _require_close("update", [new - old], [tensor.detach().numpy() - old], rounding)
    if not torch.equal(generator, torch.get_rng_state()):
        raise NotFusable("it sets torch's random generator")


def _array(tensor: Tensor | None) -> Floats | None:
    return None if tensor is None else tensor.detach().numpy().astype(np.float32)


def _largest(array: Floats) -> float:
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))


def _require_close(
    what: str, ours: Sequence[Floats | None], theirs: Sequence[Floats | None], floor: float = 1e-6
) -> None:
    """Each may be off by a share of its largest number, and a smaller one of the largest of all."""
    sizes = [0 if each is None else _largest(each) for each in theirs]
    for a, b, size in zip(ours, theirs, sizes, strict=True):
        allowed = TOLERANCE * (size + max(sizes) / 100) + floor
        if a is None or b is None:
            close = a is b
        else:
            with np.errstate(invalid="ignore"):
                close = a.shape == b.shape and bool(
                    np.all((abs(a - b) <= allowed) | ~np.isfinite(b))
                )
        if not close:
            raise NotFusable(f"its compiled {what} differs from torch's")
