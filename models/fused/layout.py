"""Where tensors lie in a program's memory, which is one array of float32.

A computed tensor's rows are padded to whole vectors, so no loop has a remainder. The padding holds
garbage, which kernels may read and write but never let into a result.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from models.fused.graph import FIXED, Index, Shape
from models.fused.processor import HAS_AVX512

LANES = 16 if HAS_AVX512 else 8
type Strides = tuple[int, ...]


class Location(NamedTuple):
    """Where a tensor's first element is, and how far it is to the next along each axis."""

    offset: int
    strides: Strides

    def through(self, index: Index, rank: int) -> Location:
        """The location of a view of this tensor."""
        offset, strides = _through(self.strides, index, rank)
        return Location(self.offset + offset, strides)


@cache
def _through(strides: Strides, index: Index, rank: int) -> tuple[int, Strides]:
    offset, result = 0, [0] * rank
    for stride, (start, step, axis) in zip(strides, index, strict=True):
        offset += stride * start
        if axis != FIXED:
            result[axis] += stride * step
    return offset, tuple(result)


def lanes(width: int) -> int:
    """The size of the vectors in which a row is handled."""
    return next((size for size in (1, 4, 8) if width <= size), LANES)


def padded(width: int) -> int:
    """The room that a row takes."""
    return -(-width // lanes(width)) * lanes(width)


def dense_strides(shape: Shape) -> Strides:
    """The strides of a tensor without padding."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@cache
def padded_layout(shape: Shape) -> tuple[int, Strides]:
    """The size and strides of a tensor with padded rows."""
    shape = (*shape[:-1], *map(padded, shape[-1:]))
    return math.prod(shape), dense_strides(shape)


class Allocator:
    """Hands out aligned blocks, the most recently freed first, as they are in the CPU's cache."""

    def __init__(self, start: int = 0) -> None:
        self.end = start
        self._free: defaultdict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> int:
        """The offset of a block of this size."""
        if self._free[size]:
            return self._free[size].pop()
        offset = -(-self.end // LANES) * LANES
        self.end = offset + size
        return offset

    def release(self, offset: int, size: int) -> None:
        """Let a block be taken again."""
        self._free[size].append(offset)


def lay_out_state(shapes: Iterable[Shape]) -> tuple[list[Location], int]:
    """Where the tensors that last from step to step lie, and where the rest of memory begins.

    The first number in memory counts the indices that were out of range, and failed assertions.
    """
    memory, locations = Allocator(start=1), []
    for shape in shapes:
        size, strides = padded_layout(tuple(n for n in shape if n > 1))
        steps = iter(strides)
        locations.append(
            Location(memory.take(size), tuple(next(steps) if n > 1 else 0 for n in shape))
        )
    return locations, memory.end
