"""A step compiled for every shape of example, with the memory that it works in."""

import hashlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from torch import Tensor

from models.fused import machine
from models.fused.errors import NotFusable
from models.fused.graph import Shape
from models.fused.layout import LANES, Location, lay_out_state
from models.fused.processor import PROCESSOR
from models.fused.scheduling import schedule
from models.fused.tracing import Trace

type Array = NDArray[Any]
type Example = Sequence[Array]
type Floats = NDArray[np.float32]

MOST_SHAPES = 256
MOST_NUMBERS = 2**26
_EXACT = 2**24  # float32 holds every whole number up to here
_DTYPES = tuple(map(np.dtype, ("float32", "int64", "int32", "bool")))
_CHUNK = 1024  # steps between chances to be interrupted, for which the noise is drawn at once


class Routine(NamedTuple):
    """The machine code for one shape of example. `Schedule` describes the rest."""

    words: NDArray[np.int32]
    kernels: dict[str, bytes]
    inputs: int
    constants: Floats
    noise: int
    results: list[tuple[Shape, Location] | None]
    size: int


def build(trace: Trace, state: Sequence[Tensor], example: Example) -> Routine:
    """Compile a traced step."""
    plan = schedule(trace, [tuple(each.shape) for each in state], [each.shape for each in example])
    if plan.size > MOST_NUMBERS:
        raise NotFusable(f"a step holds over {MOST_NUMBERS:,} numbers at once")
    numbers, kernels, words = dict[str, int](), {}, list[int]()
    for kernel, arguments in [*plan.instructions, (None, [])]:
        name, kernels[name] = machine.compiled(kernel)
        words += numbers.setdefault(name, len(numbers)), *arguments
    constants = np.frombuffer(plan.constants, np.float32)
    return Routine(
        np.array(words, np.int32),
        kernels,
        plan.inputs,
        constants,
        plan.noise,
        plan.results,
        plan.size,
    )


def _compiler_version() -> str:
    """Sources count by size and time, as for bytecode: reading them would make comments count."""
    here = Path(__file__).parent
    statuses = [path.stat() for path in sorted([*here.glob("*.py"), *here.glob("[!_]*/*.py")])]
    sources = [(status.st_size, status.st_mtime_ns) for status in statuses]
    return hashlib.sha256(repr((torch.__version__, PROCESSOR, sources)).encode()).hexdigest()


COMPILER_VERSION = _compiler_version()
"""Changes with anything that could compile the same step differently."""


class Dataset:
    """Examples as one array of float32, sorted into kinds by their shapes and types."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        outlines = [tuple([(each.shape, each.dtype) for each in example]) for example in examples]
        numbers = {outline: number for number, outline in enumerate(dict.fromkeys(outlines))}
        if len(numbers) > MOST_SHAPES:
            raise NotFusable(f"the examples have over {MOST_SHAPES} shapes; pad them to fewer")
        if odd := {dtype for outline in numbers for _, dtype in outline}.difference(_DTYPES):
            raise NotFusable(f"an example holds {odd.pop()}; use float32, int64, int32 or bool")
        self.outlines = list(numbers)
        self.kinds = np.array([numbers[outline] for outline in outlines])
        self.sizes = np.array([sum(math.prod(shape) for shape, _ in each) for each in numbers])
        self.starts = np.cumsum(self.sizes[self.kinds]) - self.sizes[self.kinds]
        arrays = [each for example in examples for each in example]
        self.numbers = np.concatenate([*arrays, [0]], axis=None, dtype=np.float32)
        if np.abs(self.numbers).max() >= _EXACT:
            raise NotFusable(f"an example holds a number of {_EXACT:,} or more")


class Program:
    """Runs routines on a copy of the state. `routines[k]` is for the dataset's kind k."""

    def __init__(self, routines: Sequence[Routine], state: Sequence[Tensor], data: Dataset) -> None:
        self.routines, self.tensors, self._data = routines, state, data
        # Kernels read up to a vector's worth of rows past a tensor. Unused pages cost nothing.
        block = np.zeros((LANES + 1) * (max(each.size for each in routines) + LANES), np.float32)
        self._memory = block[-block.ctypes.data // 4 % LANES :]
        locations, _ = lay_out_state(tuple(each.shape) for each in state)
        self.state = [self._array(t.shape, at) for t, at in zip(state, locations, strict=True)]
        found = machine.load({k: code for each in routines for k, code in each.kernels.items()})
        self._tables = [np.array([found[k] for k in each.kernels], np.uint64) for each in routines]
        self._steps = np.array(list(map(self._step, range(len(routines)))), machine.STEP)

    def _array(self, shape: Sequence[int], location: Location) -> Floats:
        return as_strided(self._memory[location.offset :], shape, [4 * n for n in location.strides])

    def _step(self, kind: int) -> tuple[Any, ...]:
        routine, example = self.routines[kind], 4 * int(self._data.sizes[kind])
        start, noise = self._memory.ctypes.data + 4 * routine.inputs, 4 * routine.noise
        copies = [
            (start, self._data.numbers.ctypes.data, example),
            (start + example, 0, noise),
            (start + example + noise, routine.constants.ctypes.data, routine.constants.nbytes),
            (0, 0, 0),
        ]
        return routine.words.ctypes.data, self._tables[kind].ctypes.data, copies

    def load_state(self) -> None:
        """Copy the tensors in."""
        self._memory[0] = 0
        for array, tensor in zip(self.state, self.tensors, strict=True):
            array[...] = tensor.detach().numpy()

    def save_state(self) -> None:
        """Copy them back out."""
        for array, tensor in zip(self.state, self.tensors, strict=True):
            tensor.detach().numpy()[...] = array

    def results(self, kind: int) -> list[Floats | None]:
        """The results of the last step, which was of this kind."""
        return [each and self._array(*each) for each in self.routines[kind].results]

    def run(
        self,
        order: NDArray[np.int64],
        draw: Callable[[int], Tensor] = torch.rand,
        keep: list[Floats] | None = None,
    ) -> None:
        """Take a step on each of these examples, and append its first result to `keep`."""
        for start in range(0, len(order), _CHUNK):
            chunk = order[start : start + _CHUNK]
            kinds = self._data.kinds[chunk]
            steps = self._steps[kinds]
            example, noise, _, result = steps["copies"].swapaxes(0, 1)
            example[:, 1] += 4 * self._data.starts[chunk]
            drawn = draw(int(noise[:, 2].sum()) // 4)
            noise[:, 1] = drawn.data_ptr() + np.cumsum(noise[:, 2]) - noise[:, 2]
            kept = [] if keep is None else self._make_room(kinds, result)
            machine.run(self._memory, steps)
            if self._memory[0]:
                raise NotFusable("an index or an operator's argument is out of range")
            if keep is not None:
                keep += kept

    def _make_room(self, kinds: NDArray[np.int64], copies: NDArray[np.int64]) -> list[Floats]:
        """Arrays for these steps' results, at which the copies are then aimed."""
        arrays: list[Any] = [None] * len(kinds)
        for kind in set(kinds.tolist()):
            source, steps = self.results(kind)[0], np.flatnonzero(kinds == kind)
            assert source is not None
            span = 4 + int(np.dot(np.subtract(source.shape, 1), source.strides))
            block = np.empty((len(steps), span // 4), np.float32)
            copies[steps] = block.ctypes.data, source.ctypes.data, span
            copies[steps, 0] += span * np.arange(len(steps))
            results = as_strided(block, (len(steps), *source.shape), (span, *source.strides))
            for i, step in enumerate(steps.tolist()):
                arrays[step] = results[i, ...]
        return arrays
