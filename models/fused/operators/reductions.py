"""Reductions, and the softmax and matrix products that are made of them."""

import math
from functools import partial
from typing import Any

import numpy as np

from models.fused.folds import contract, fold
from models.fused.graph import (
    View,
    constant,
)
from models.fused.operators.rules import (
    RULES,
    Axes,
    Rule,
    eq,
    exp,
    log,
    ne,
    rule,
    sqrt,
    where,
)


def _axes(x: View, dim: Axes) -> list[int]:
    dims = [dim] if isinstance(dim, int) else dim or range(len(x.shape))
    return sorted(each % len(x.shape) for each in dims) if x.shape else []


def _reduce(op: str, x: View, dim: Axes = None, keepdim: bool = False) -> View:
    for axis in _axes(x, dim):
        x = fold(op, x, axis)
    return x


total, largest = partial(_reduce, "sum"), partial(_reduce, "max")


@rule("mean")
def mean(x: View, dim: Axes = None, keepdim: bool = False) -> View:
    """The mean along some axes, or all."""
    return total(x, dim) / math.prod(x.shape[axis] for axis in _axes(x, dim))


@rule("var_mean")
def _moments(
    x: View, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> tuple[View, View]:
    centre, count = mean(x, dim), math.prod(x.shape[axis] for axis in _axes(x, dim))
    freedom = max(0, count - (1 if correction is None else correction))
    return total((x - centre) * (x - centre), dim) / freedom, centre


def positions(x: View, axis: int) -> View:
    """0, 1, 2, … along one axis of x."""
    return constant(np.arange(x.shape[axis]).reshape(-1, *[1] * len(x.shape[axis:][1:])))


@rule("argmax")
def _argmax(x: View, dim: int | None = None, keepdim: bool = False) -> View:
    if dim is None or not x.shape:
        x, dim = x.reshape([math.prod(x.shape)]), 0
    return -largest(where(eq(x, largest(x, dim)), -positions(x, dim), -math.inf), dim)


@rule("max")
def _max(x: View, dim: int | None = None, keepdim: bool = False) -> Any:
    return largest(x) if dim is None else (largest(x, dim), _argmax(x, dim))


@rule("min")
def _min(x: View, dim: int | None = None, keepdim: bool = False) -> Any:
    return -largest(-x) if dim is None else (-largest(-x, dim), _argmax(-x, dim))


@rule("linalg_vector_norm")
def _norm(x: View, ord: float = 2, dim: Axes = None, keepdim: bool = False) -> Any:
    return sqrt(total(x * x, dim)) if ord == 2 else None


RULES |= {
    "sum": total,
    "amax": largest,
    "prod": partial(_reduce, "prod"),
    "amin": lambda x, dim=None, keepdim=False: -largest(-x, dim),
    "argmin": lambda x, dim=None, keepdim=False: _argmax(-x, dim),
    "any": lambda x, dim=None, keepdim=False: total(ne(x, 0), dim),
    "all": lambda x, dim=None, keepdim=False: eq(total(eq(x, 0), dim), 0),
    "var": lambda *args, **options: _moments(*args, **options)[0],
    "_softmax_backward_data": lambda grad, y, dim, _: y * (grad - total(grad * y, dim)),
    "_log_softmax_backward_data": lambda grad, y, dim, _: grad - exp(y) * total(grad, dim),
}


@rule("_softmax")
def _softmax(x: View, dim: int, _: bool) -> View:
    weights = exp(x - largest(x, dim))
    return weights / total(weights, dim)


@rule("_log_softmax")
def _log_softmax(x: View, dim: int, _: bool) -> View:
    x = x - largest(x, dim)
    return x - log(total(exp(x), dim))


@rule("mm", "bmm")
def matmul(a: View, b: View) -> View:
    """The product of two matrices, or of two batches of them."""
    n = len(a.shape) - 2
    return contract([(a.move_axes(*range(n), n, n + 2), b.move_axes(*range(n), n + 2, n + 1))])


def _scaled_sum(product: Rule, x: View, a: View, b: View, beta: float = 1, alpha: float = 1) -> Any:
    return x * beta + product(a, b) * alpha


RULES |= dict.fromkeys(["mv", "dot"], lambda a, b: contract([(a, b)]))
RULES |= dict.fromkeys(["addmm", "baddbmm"], partial(_scaled_sum, matmul))


def _mix(x: View, axis: int, weights: View) -> View:
    """Replace one axis by weighted sums along it. The weights' last axis is summed over."""
    rank = len(x.shape)
    return contract([(weights, x.move_axes(*range(axis), rank, *range(axis + 1, rank)))])


@rule("cumsum")
def _cumsum(x: View, dim: int) -> View:
    if not x.shape:
        return x
    axis, n = dim % len(x.shape), x.shape[dim]
    return _mix(x, axis, constant(np.tri(n)).move_axes(axis, len(x.shape)))
