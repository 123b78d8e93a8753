"""Indexing by tensors. An index is compared with every position, so it cannot lead astray."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from models.fused.folds import contract
from models.fused.graph import (
    Operand,
    View,
    apply,
    constant,
    literal,
    resized,
)
from models.fused.operators.reductions import largest, matmul, positions, total
from models.fused.operators.rules import (
    RULES,
    eq,
    lt,
    rule,
    where,
)


def one_hot(index: View, count: int) -> View:
    """Adds a last axis. The "index" node makes the step report an index that is out of range."""
    index = apply("index", index, count)
    return eq(index.reshape((*index.shape, 1)), constant(np.arange(count)))


def _flat_index(x: View, indices: Sequence[View | None]) -> tuple[View, View, list[int], int]:
    """For x[indices]: x as [indexed axes, others], which rows are meant, and the indexed axes.

    Last comes the axis of the result at which the indices' own axes begin.
    """
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    flat = literal(0)
    for axis, index in zip(axes, filter(None, indices), strict=True):
        n = x.shape[axis]
        flat = flat * n + apply("index", index + n * lt(index, 0), n)
    order = axes + [axis for axis in range(len(x.shape)) if axis not in axes]
    moved, count = x.move_axes(*np.argsort(order).tolist()), math.prod(x.shape[i] for i in axes)
    begins = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return moved.reshape((count, *moved.shape[len(axes) :])), one_hot(flat, count), order, begins


def _past(first: int, others: int, begins: int) -> list[int]:
    """Where axes go when the first few are moved to `begins`."""
    return [*range(begins, begins + first), *range(begins), *range(begins + first, first + others)]


@rule("index", "_unsafe_index")
def _index(x: View, indices: Sequence[View | None]) -> View:
    rows, chosen, _, begins = _flat_index(x, indices)
    first, others = len(chosen.shape) - 1, len(rows.shape) - 1
    picked = total(where(chosen.reshape((*chosen.shape, *[1] * others)), rows, 0), first)
    picked = picked.reshape((*chosen.shape[:-1], *rows.shape[1:]))
    return picked.move_axes(*_past(first, others, begins))


@rule("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(
    x: View, indices: Sequence[View | None], new: View, accumulate: bool = False, *_: bool
) -> View:
    rows, chosen, order, begins = _flat_index(x, indices)
    outer, others = chosen.shape[:-1], rows.shape[1:]
    new = new.expand((*others[:begins], *outer, *others[begins:]))
    new = new.move_axes(*np.argsort(_past(len(outer), len(others), begins)).tolist())
    count = math.prod(outer)
    chosen = chosen.reshape((count, rows.shape[0], *[1] * len(others)))
    result = _put(rows, chosen, new.reshape((count, 1, *others)), 0, accumulate)
    return result.reshape([x.shape[axis] for axis in order]).move_axes(*order)


def _put(x: View, chosen: View, new: View, axis: int, accumulate: bool) -> View:
    """Write into x the new values that are chosen, along an extra axis. Of several, the last."""
    if accumulate:
        return x + total(where(chosen, new, 0), axis).reshape(x.shape)
    last = largest(where(chosen, positions(chosen, axis), -1), axis)
    written = total(where(eq(last, positions(chosen, axis)), new, 0), axis).reshape(x.shape)
    return where(lt(last, 0).reshape(last.shape[:axis] + last.shape[axis + 1 :]), x, written)


def _cropped(x: View, shape: Sequence[int], but: int | None = None) -> View:
    for axis, size in enumerate(shape):
        x = x if axis == but else x.narrow(axis, 0, size)
    return x


@rule("gather")
def _gather(x: View, dim: int, index: View, sparse_grad: bool = False) -> View:
    axis, rank = dim % len(x.shape), len(x.shape)
    x = _cropped(x, index.shape, axis).move_axes(*range(axis), rank, *range(axis + 1, rank))
    return total(where(one_hot(index, x.shape[-1]), x, 0), rank)


def _scatter(x: View, dim: int, index: View, new: Operand, accumulate: bool = False) -> Any:
    axis, rank = dim % len(x.shape), len(x.shape)
    if resized(index.shape, axis, 1) != resized(x.shape, axis, 1):
        return None
    new = _cropped(new, index.shape) if isinstance(new, View) else literal(new, index.shape)
    moved = (*range(axis), rank, *range(axis + 1, rank))
    chosen = one_hot(index, x.shape[axis]).move_axes(*moved, axis)
    return _put(x, chosen, new.move_axes(*moved), rank, accumulate)


RULES |= {
    "scatter": lambda x, dim, index, new: _scatter(x, dim, index, new),
    "scatter_add": partial(_scatter, accumulate=True),
    "index_select": lambda x, dim, index: _index(x, [None] * (dim % len(x.shape)) + [index]),
}


@rule("embedding")
def _embedding(table: View, tokens: View, *_: object) -> View:
    chosen = one_hot(tokens, table.shape[0])
    return contract([(chosen.reshape((*tokens.shape, 1, table.shape[0])), table.move_axes(1, 0))])


@rule("embedding_dense_backward")
def _embedding_backward(grad: View, tokens: View, count: int, padding: int, scale: bool) -> Any:
    n = math.prod(tokens.shape)
    chosen = (one_hot(tokens, count) * constant(np.arange(count) != padding)).reshape((n, count))
    return None if scale else matmul(chosen.move_axes(1, 0), grad.reshape((n, grad.shape[-1])))


def _ranks(x: View, dim: int, descending: bool) -> View:
    """How many elements come before each, in a stable sort."""
    axis, rank = dim % len(x.shape), len(x.shape)
    x = -x if descending else x
    mine = x.reshape((*x.shape, 1))
    others = x.move_axes(*range(axis), rank, *range(axis + 1, rank))
    earlier = eq(others, mine) * lt(positions(others, rank), positions(mine, axis))
    return total(lt(others, mine) + earlier, rank).reshape(x.shape)


@rule("sort")
def _sort(x: View, dim: int = -1, descending: bool = False, stable: bool = True) -> Any:
    places = positions(x, dim).expand(x.shape)
    order = _scatter(literal(0, x.shape), dim, _ranks(x, dim, descending), places, True)
    return _gather(x, dim, order).reshape(x.shape), order


@rule("topk")
def _topk(x: View, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return [each.narrow(dim % len(x.shape), 0, k) for each in _sort(x, dim, largest)]
