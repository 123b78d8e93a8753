"""Joining and moving. Torch's views need no rule: `storages` reads them off their strides."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from models.fused.graph import (
    View,
    concat,
    gather,
    resized,
)
from models.fused.operators.rules import (
    RULES,
    Rule,
    rule,
)


@rule("cat")
def _cat(xs: Sequence[View], dim: int = 0) -> View:
    xs = [x for x in xs if all(x.shape)]
    axis = dim % len(xs[0].shape)
    *starts, size = accumulate((x.shape[axis] for x in xs), initial=0)
    return concat(resized(xs[0].shape, axis, size), axis, dict(zip(starts, xs, strict=True)))


@rule("stack")
def _stack(xs: Sequence[View], dim: int = 0) -> View:
    axis = dim % (len(xs[0].shape) + 1)
    return _cat([x.reshape((*x.shape[:axis], 1, *x.shape[axis:])) for x in xs], axis)


@rule("select_backward")
def _select_backward(grad: View, shape: Sequence[int], dim: int, index: int) -> View:
    axis, shape = dim % len(shape), tuple(shape)
    return concat(shape, axis, {index % shape[axis]: grad.reshape(resized(shape, axis, 1))})


@rule("slice_backward")
def _slice_backward(grad: View, shape: Sequence[int], dim: int, *bounds: int) -> View:
    axis, rows = dim % len(shape), range(shape[dim])[slice(*bounds)]
    if rows.step == 1:
        return concat(tuple(shape), axis, {rows.start: grad} if rows else {})
    return concat(tuple(shape), axis, {row: grad.narrow(axis, i, 1) for i, row in enumerate(rows)})


def _rearrange(x: View, move: Rule, *args: Any) -> View:
    """Do to x what a NumPy function does to an array."""
    return gather([x], move(np.arange(math.prod(x.shape)).reshape(x.shape), *args))


RULES |= {
    "flip": lambda x, dims: _rearrange(x, np.flip, tuple(dims)),
    "roll": lambda x, shifts, dims=(): _rearrange(x, np.roll, shifts, tuple(dims) or None),
    "repeat": lambda x, repeats: _rearrange(x, np.tile, repeats),
}
