"""Sums, maxima and products along an axis. A matrix product is one of them."""

from collections.abc import Iterable
from functools import reduce

from models.fused.graph import View, arrangement, broadcast, literal, resized, shared_node


def contract(pairs: Iterable[tuple[View, View]], op: str = "sum") -> View:
    """Combine a·b along the last axis, and over the pairs. They may differ in that axis alone."""
    pairs = list(pairs)
    shape = broadcast(*(each.shape[:-1] for pair in pairs for each in pair))
    args = [
        each.expand((*shape, max(a.shape[-1], b.shape[-1])))
        for a, b in pairs
        if op != "sum" or 0 not in (a.number, b.number)
        for each in (a, b)
    ]
    if not args:
        return literal(0, shape)
    if len(args) == 2 and args[0].shape[-1] == 1:
        return args[0].reshape(shape) * args[1].reshape(shape)
    inner, there, back = arrangement(shape, tuple(arg.index for arg in args))
    there = (*there, (0, 1, len(inner)))
    args = [arg.reindex((*inner, arg.shape[-1]), there) for arg in args]
    return View(shared_node(op, inner, tuple(args)), shape, back)


def fold(op: str, x: View, axis: int) -> View:
    """The "sum", "max" or "prod" along one axis, which stays with size 1."""
    node, shape = x.node, resized(x.shape, axis, 1)
    if x.shape[axis] == 1:
        return x
    if op == "sum" and node.op == "concat" and x.is_whole and node.detail[0] == axis:
        return reduce(View.__add__, (fold(op, piece, axis) for piece in node.args))
    last = len(shape) - 1
    x = x.move_axes(*range(axis), last, *range(axis, last))
    if op == "sum" and node.op == "mul":
        a, b = (arg.reindex(x.shape, x.index) for arg in node.args)
        return contract([(a, b)]).reshape(shape)
    return contract([(x, literal(1, x.shape))], op).reshape(shape)
