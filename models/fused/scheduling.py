"""Turns a traced step into a routine: which nodes get a kernel, in what order, and where."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models.fused import graph
from models.fused.graph import FOLDS, Node, Place, Shape, View
from models.fused.instructions import Instruction, compute, move
from models.fused.layout import (
    Allocator,
    Location,
    dense_strides,
    lay_out_state,
    padded,
    padded_layout,
)
from models.fused.storages import addresses
from models.fused.sums import count_uses, regroup_sums
from models.fused.tracing import Trace

_LEAVES = ("given", "literal", "constant")
_MOVES = ("concat", "gather")
_LARGEST_KERNEL = 24  # in nodes, so that an unrolled loop falls into kernels that repeat
_STRAYS = -1  # the number of the state that counts stray indices


class Schedule(NamedTuple):
    """One step, for examples of one shape."""

    instructions: list[Instruction]
    inputs: int
    """Where the example's tensors, the noise and the constants go, one after the other."""
    constants: bytes
    noise: int
    results: list[tuple[Shape, Location] | None]
    size: int


def schedule(trace: Trace, state: Sequence[Shape], example: Sequence[Shape]) -> Schedule:
    """Plan the step. The trace's graph is rewritten on the way."""
    updates = dict(trace.updates)
    if trace.strays.number != 0:
        updates[_STRAYS] = graph.given(Place("state", _STRAYS), ()) + trace.strays
    results = [each and _computed(each) for each in trace.results]
    updates = {number: _computed(view) for number, view in updates.items()}
    outputs = [*filter(None, results), *updates.values()]
    regroup_sums(outputs)
    plan = _Plan(outputs)
    inputs, constants = plan.place_leaves(state, example, trace.noise)
    late = plan.place_updates({number: view.node for number, view in updates.items()})
    plan.place_pieces()
    instructions = [*plan.instructions(), *(plan.copy(view, target) for view, target in late)]
    located = [(each.shape, plan.locate(each)) if each else None for each in results]
    noise = sum(map(math.prod, trace.noise))
    return Schedule(instructions, inputs, constants, noise, located, plan.memory.end)


def _whole(node: Node) -> View:
    return View(node, node.shape, graph.identity(node.shape))


def _fills_node(view: View) -> bool:
    """Whether the view is a computed node, unchanged but for axes of size 1."""
    shape = tuple(n for n in view.shape if n > 1)
    return view.node.op not in _LEAVES and view.reshape(shape).is_whole


def _computed(view: View) -> View:
    """The same values in a node of their own."""
    if _fills_node(view):
        return view
    shape = tuple(n for n in view.shape if n > 1)
    return _whole(Node("copy", shape, (view.reshape(shape),))).reshape(view.shape)


class _Plan:
    def __init__(self, outputs: list[View]) -> None:
        self.outputs = {view.node for view in outputs}
        self.nodes = graph.ancestors(outputs)
        self.inlined = self._choose_inlined(outputs)
        self.roots = [n for n in self.nodes if n.op not in _LEAVES and n not in self.inlined]
        self.reads = {root: list(self._reads(root)) for root in self.roots}
        self.locations: dict[Node, Location] = {}
        self.within: dict[Node, tuple[Node, graph.Index]] = {}
        self.memory = Allocator()
        self.state: dict[int, Location] = {}

    def _choose_inlined(self, outputs: list[View]) -> set[Node]:
        """The nodes that are computed in registers, by the kernel of their only reader."""
        uses, sizes, inlined = count_uses(self.nodes, outputs), dict[Node, int](), set()
        for node in self.nodes:
            sizes[node] = 1
            for arg in node.args if node.op not in (*FOLDS, *_MOVES) else ():
                small = sizes[node] + sizes[arg.node] <= _LARGEST_KERNEL
                single = uses[arg.node] == 1 and arg.is_whole
                if small and single and arg.node.op not in (*_LEAVES, *_MOVES):
                    inlined.add(arg.node)
                    sizes[node] += sizes[arg.node]
        return inlined

    def _reads(self, node: Node) -> Iterator[View]:
        for arg in node.args:
            yield from self._reads(arg.node) if arg.node in self.inlined else [arg]

    def _is_elementwise(self, node: Node) -> bool:
        inner = (arg.node for arg in node.args if arg.node in self.inlined)
        return node.op not in (*FOLDS, *_MOVES) and all(map(self._is_elementwise, inner))

    def place_leaves(
        self, state: Sequence[Shape], example: Sequence[Shape], noise: Sequence[Shape]
    ) -> tuple[int, bytes]:
        """Returns where the inputs begin, and the constants with which they end."""
        locations, end = lay_out_state(state)
        self.state = {_STRAYS: Location(0, ())} | {
            number: Location(offset, tuple(filter(None, strides)))
            for number, (offset, strides) in enumerate(locations)
        }
        self.memory.end = end
        start = offset = self.memory.take(0)
        offsets, constants = {}, b""
        for area, shapes in (("example", example), ("noise", noise)):
            for number, shape in enumerate(shapes):
                offsets[Place(area, number)], offset = offset, offset + math.prod(shape)
        gathered = {arg.node for node in self.roots if node.op == "gather" for arg in node.args}
        for node in self.nodes:
            if node.op == "given" and node.detail.area == "state":
                self.locations[node] = self.state[node.detail.number]
            elif node.op == "given":
                self.locations[node] = Location(offsets[node.detail], dense_strides(node.shape))
            elif node.op == "constant" or (node.op == "literal" and node in gathered):
                place = offset + len(constants) // 4
                self.locations[node] = Location(place, dense_strides(node.shape))
                constants += np.float32(node.detail).tobytes() if not node.shape else node.detail
        self.memory.end = offset + len(constants) // 4
        return start, constants

    def place_updates(self, updates: dict[int, Node]) -> list[tuple[View, Location]]:
        """Overwrite state directly where nothing needs it later. Returns the copies left to do."""
        readers = defaultdict(list)
        for root in self.roots:
            for view in self.reads[root]:
                if view.node.op == "given":
                    readers[view.node.detail].append((root, view))
        late = []
        for number, node in updates.items():
            reads = readers[Place("state", number)]
            last = not reads or reads[-1][0] is node
            aligned = all(view.is_whole for root, view in reads if root is node)
            if last and aligned and self._is_elementwise(node) and node not in self.locations:
                self.locations[node] = self.state[number]
            else:
                late.append((_whole(node), self.state[number]))
        return late

    def place_pieces(self) -> None:
        """Have the pieces of a concat computed where they belong, if their rows fit there."""
        for node in self.roots:
            for start, piece in _pieces(node):
                axis, part = node.detail[0], piece.node
                width = piece.shape[axis]
                fits = axis < len(node.shape) - 1 or not part.shape or 1 < width == padded(width)
                free = part not in self.locations and part not in self.within
                if fits and free and _fills_node(piece):
                    slot = _slot(node, start, piece).reshape(part.shape)
                    self.within[part] = node, slot.index

    def _owner(self, node: Node) -> Node:
        return self._owner(self.within[node][0]) if node in self.within else node

    def _location(self, node: Node) -> Location:
        if node not in self.locations:
            if node in self.within:
                parent, index = self.within[node]
                self.locations[node] = self._location(parent).through(index, len(node.shape))
            else:
                size, strides = padded_layout(node.shape)
                self.locations[node] = Location(self.memory.take(size), strides)
        return self.locations[node]

    def locate(self, view: View) -> Location:
        """Where a view's elements are. Its node gets memory if it has none yet."""
        return self._location(view.node).through(view.index, len(view.shape))

    def instructions(self) -> Iterator[Instruction]:
        """Those of each root in turn. Memory is used again once nothing will read it."""
        lasting = {*self.locations, *map(self._owner, self.outputs)}
        last = {self._owner(view.node): root for root in self.roots for view in self.reads[root]}
        expiring = defaultdict(list)
        for node, root in last.items():
            if node not in lasting and node.op != "literal":
                expiring[root].append(node)
        for root in self.roots:
            target = self._location(root)
            if root.op == "concat":
                yield from self._join(root, target)
            elif root.op == "gather":
                sources = [addresses(arg.shape, *self.locate(arg)[::-1]) for arg in root.args]
                chosen = np.concatenate(sources, axis=None)[np.frombuffer(root.detail, np.int64)]
                yield move(chosen.reshape(root.shape or 1), target)
            else:
                yield compute(root, target, self.inlined, self.locate)
            for node in expiring[root]:
                self.memory.release(self.locations[node].offset, padded_layout(node.shape)[0])

    def copy(self, view: View, target: Location, *, exact: bool = False) -> Instruction:
        """If `exact`, nothing is written past the end of a row."""
        return compute(Node("copy", view.shape, (view,)), target, set(), self.locate, exact=exact)

    def _join(self, node: Node, target: Location) -> Iterator[Instruction]:
        axis, end = node.detail[0], 0
        exact = axis == len(node.shape) - 1
        for start, piece in [*_pieces(node), (node.shape[axis], None)]:
            gap = graph.literal(0, graph.resized(node.shape, axis, start - end))
            for begin, view in ((end, gap), (start, piece)):
                place = Location(target.offset + begin * target.strides[axis], target.strides)
                if view and all(view.shape) and not self._is_at(view, place):
                    yield self.copy(view, place, exact=exact)
            end = start + (piece.shape[axis] if piece else 0)

    def _is_at(self, view: View, place: Location) -> bool:
        return view.node in self.within and self.locate(view).offset == place.offset


def _pieces(node: Node) -> list[tuple[int, View]]:
    return list(zip(node.detail[1], node.args, strict=True)) if node.op == "concat" else []


def _slot(node: Node, start: int, piece: View) -> View:
    """The part of a concat that a piece fills, as a view that does not read past it."""
    axis = node.detail[0]
    return _whole(Node("copy", node.shape)).narrow(axis, start, piece.shape[axis])
