"""The few kinds of tensor into which all of torch's operators are translated.

A `Node` is a tensor that is computed, and a `View` reads one. Every number is a float32, with 0
and 1 for false and true. Equal expressions give the same node.

| op | the node holds | detail |
|---|---|---|
| given | what is put in memory before the step | a `Place` |
| literal | one number | the number |
| constant | numbers that are known in advance | their bytes |
| sum | Σ a·b over pairs of arguments, and over the extra last axis of each | |
| max, prod | the same with one pair, and another way to combine | |
| concat | its arguments side by side, and 0 elsewhere | the axis, and where each begins |
| gather | chosen elements of its arguments | their positions, as bytes |
| any other | an elementwise function of `maths` | |
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Shape = tuple[int, ...]
type Index = tuple[tuple[int, int, int], ...]
"""For each axis of what is read: a start, a step, and the reader's axis that it follows."""
type Positions = NDArray[np.int64]
"""Positions in a flattened tensor."""

FIXED = -1  # in an index, for an axis that follows none
FOLDS = ("sum", "max", "prod")
_ORDER = itertools.count()


class Place(NamedTuple):
    """Which of the "state" tensors, the "example" tensors or the draws of "noise" is meant."""

    area: str
    number: int


@dataclass(eq=False, slots=True)
class Node:
    """A computed tensor. None of its axes has size 1."""

    op: str
    shape: Shape
    args: tuple[View, ...] = ()
    detail: Any = None
    order: int = field(default_factory=_ORDER.__next__)


@dataclass(unsafe_hash=True, slots=True)
class View:
    """A node, sliced, transposed or broadcast. Arithmetic on views makes new nodes."""

    node: Node
    shape: Shape
    index: Index

    @property
    def number(self) -> float | None:
        """The value of every element, if that is one known number."""
        return self.node.detail if self.node.op == "literal" else None

    @property
    def is_whole(self) -> bool:
        """Whether it is its node, unchanged."""
        return self.shape == self.node.shape and self.index == identity(self.shape)

    def reindex(self, shape: Shape, index: Index) -> View:
        """A view of this view."""
        view = View(self.node, shape, _compose(self.index, index, shape))
        return _within_piece(view) if self.node.op == "concat" else view

    def expand(self, shape: Sequence[int]) -> View:
        """Broadcast."""
        shape = tuple(shape)
        if shape == self.shape:
            return self
        return self.reindex(shape, identity(self.shape, len(shape) - len(self.shape)))

    def move_axes(self, *axes: int) -> View:
        """Put the first axis at `axes[0]`, and so on. Any gaps become axes of size 1."""
        sizes = dict(zip(axes, self.shape, strict=True))
        shape = tuple(sizes.get(axis, 1) for axis in range(max(axes, default=-1) + 1))
        return self.reindex(shape, tuple((0, 1, axis) for axis in axes))

    def narrow(self, axis: int, start: int, size: int) -> View:
        """A range along one axis."""
        index = tuple((start * (each == axis), 1, each) for each in range(len(self.shape)))
        return self.reindex(resized(self.shape, axis, size), index)

    def reshape(self, shape: Sequence[int]) -> View:
        """The same elements in the same order."""
        shape = tuple(shape)
        if shape == self.shape:
            return self
        index = _reshaping(self.shape, shape)
        if index is None:
            return gather([self], np.arange(math.prod(shape)).reshape(shape))
        return self.reindex(shape, index)

    def __add__(self, other: Operand) -> View:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> View:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> View:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> View:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> View:
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> View:
        return apply("div", other, self)

    def __neg__(self) -> View:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__


type Operand = View | float


def resized(shape: Shape, axis: int, size: int) -> Shape:
    """The shape with another size on one axis."""
    return (*shape[:axis], size, *shape[axis + 1 :])


@cache
def identity(shape: Shape, shift: int = 0) -> Index:
    """The index that reads a tensor as it is, with `shift` new axes in front."""
    return tuple((0, 0, FIXED) if n == 1 else (0, 1, i + shift) for i, n in enumerate(shape))


@cache
def _compose(inner: Index, outer: Index, shape: Shape) -> Index:
    def follow(start: int, step: int, axis: int) -> tuple[int, int, int]:
        offset, stride, axis = (0, 0, FIXED) if axis == FIXED else outer[axis]
        moves = axis != FIXED and shape[axis] > 1
        return (start + step * offset, *((step * stride, axis) if moves else (0, FIXED)))

    return tuple(follow(*each) for each in inner)


@cache
def _reshaping(old: Shape, new: Shape) -> Index | None:
    if [n for n in old if n > 1] != [n for n in new if n > 1]:
        return None
    axes = (axis for axis, n in enumerate(new) if n > 1)
    return tuple((0, 0, FIXED) if n == 1 else (0, 1, next(axes)) for n in old)


def _within_piece(view: View) -> View:
    """Read past a concat node, where the view lies in one piece or gap of it."""
    along, starts = view.node.detail
    first, step, axis = view.index[along]
    last = first + step * (view.shape[axis] - 1) if step else first
    for start, piece in zip(starts, view.node.args, strict=True):
        if first < start + piece.shape[along] and start <= last:
            if first < start or last >= start + piece.shape[along]:
                return view
            index = (*view.index[:along], (first - start, step, axis), *view.index[along + 1 :])
            return piece.reindex(view.shape, index)
    return literal(0, view.shape)


shared_node = cache(Node)
"""The one node with these fields."""
forget_nodes = shared_node.cache_clear
"""Begin a new graph, which shares no node with earlier ones."""


def _leaf(op: str, shape: Shape, detail: object, args: tuple[View, ...] = ()) -> View:
    index = tuple((0, 1, axis) for axis, n in enumerate(shape) if n > 1)
    return View(shared_node(op, tuple(n for n in shape if n > 1), args, detail), shape, index)


def given(place: Place, shape: Sequence[int]) -> View:
    """A tensor that is put in memory before the step."""
    return _leaf("given", tuple(shape), place)


def literal(number: float, shape: Shape = ()) -> View:
    """One number throughout."""
    return View(shared_node("literal", (), (), float(number)), shape, ())


def constant(array: NDArray[Any]) -> View:
    """A tensor that is known in advance."""
    first = array.flat[0] if array.size else 0
    if array.size == 1 or (array == first).all():
        return literal(first, array.shape)
    return _leaf("constant", array.shape, array.astype(np.float32).tobytes())


def gather(sources: Sequence[View], positions: Positions) -> View:
    """Elements of the sources, by their positions when all are flattened and joined."""
    return _leaf("gather", positions.shape, positions.astype(np.int64).tobytes(), tuple(sources))


def concat(shape: Shape, axis: int, pieces: dict[int, View]) -> View:
    """Zeros, with each piece put at its start along the axis. Pieces must not overlap."""
    pieces = {start: pieces[start] for start in sorted(pieces) if pieces[start].number != 0}
    if not pieces or (0 in pieces and pieces[0].shape == shape):
        return pieces.get(0, literal(0, shape))
    kept = [each for each, n in enumerate(shape) if n > 1]
    args = tuple(piece.reshape([piece.shape[i] for i in kept]) for piece in pieces.values())
    return _leaf("concat", shape, (kept.index(axis), tuple(pieces)), args)


@cache
def arrangement(shape: Shape, indexes: tuple[Index, ...]) -> tuple[Shape, Index, Index]:
    """A node's shape, the index that takes its arguments there, and the one that leads back.

    A node has only the axes along which it varies, in an argument's own order if one has them all.
    """
    orders = [
        list(dict.fromkeys(axis for *_, axis in index if FIXED < axis < len(shape)))
        for index in indexes
    ]
    used = sorted({axis for order in orders for axis in order})
    used = next((order for order in orders if len(order) == len(used)), used)
    there = tuple((0, 1, used.index(i)) if i in used else (0, 0, FIXED) for i in range(len(shape)))
    return tuple(shape[axis] for axis in used), there, tuple((0, 1, axis) for axis in used)


def apply(op: str, *operands: Operand) -> View:
    """An elementwise function, of operands that broadcast together."""
    args = [each if isinstance(each, View) else literal(each) for each in operands]
    shape = broadcast(*(arg.shape for arg in args))
    args = [arg.expand(shape) for arg in args]
    if op in ("add", "mul"):
        for a, b in (args, args[::-1]):
            if a.number == (op == "mul"):
                return b
            if op == "mul" and a.number == 0:
                return a
    inner, there, back = arrangement(shape, tuple(arg.index for arg in args))
    args = [arg.reindex(inner, there) for arg in args]
    if op == "add" and (merged := _add_pieces(*args) or _add_sources(*args)):
        return merged.reindex(shape, back)
    return View(shared_node(op, inner, tuple(args)), shape, back)


broadcast = cache(np.broadcast_shapes)


def _add_pieces(a: View, b: View) -> View | None:
    """Add two concats piece by piece, so that the gradients of a tensor's slices stay apart."""
    if not (a.node.op == b.node.op == "concat" and a.is_whole and b.is_whole):
        return None
    (axis, starts), (other_axis, other_starts) = a.node.detail, b.node.detail
    if axis != other_axis:
        return None
    pieces = dict(zip(starts, a.node.args, strict=True))
    others = dict(zip(other_starts, b.node.args, strict=True))
    spans = sorted({(i, i + p.shape[axis]) for i, p in (*pieces.items(), *others.items())})
    if any(end > start for (_, end), (start, _) in itertools.pairwise(spans)):
        return None
    both = {start: pieces[start] + others[start] for start in sorted(pieces.keys() & others)}
    return concat(a.shape, axis, pieces | others | both)


def _add_sources(a: View, b: View) -> View | None:
    """Add before gathering, so that the gradients of a reshaped weight meet in one sum."""
    if not (a.node.op == b.node.op == "gather" and a.is_whole and b.is_whole):
        return None
    outlines = [(each.detail, [arg.shape for arg in each.args]) for each in (a.node, b.node)]
    if outlines[0] != outlines[1]:
        return None
    return _leaf(
        "gather",
        a.shape,
        a.node.detail,
        tuple(map(View.__add__, a.node.args, b.node.args, strict=True)),
    )


def ancestors(views: Iterable[View]) -> list[Node]:
    """The nodes that the views need, in the order in which torch made them, arguments first."""
    found: dict[Node, None] = {}
    pending = [view.node for view in views]
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            pending += (arg.node for arg in node.args)
    ordered: dict[Node, None] = {}

    def visit(node: Node) -> None:
        for arg in node.args:
            if arg.node not in ordered:  # only what a rewrite has added comes later
                visit(arg.node)
        ordered[node] = None

    for node in sorted(found, key=lambda node: node.order):
        visit(node)
    return list(ordered)
