"""Describes the kernel that computes a node, apart from the offsets that it is called with.

Equal descriptions share their machine code. So a model needs few kernels, however many steps its
loops unroll into: offsets, numbers of rows and long lists of terms are all arguments.
"""

from collections import defaultdict
from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from models.fused.graph import FOLDS, Node, Positions, View
from models.fused.layout import Location, Strides, lanes, padded
from models.fused.processor import HAS_AVX512
from models.fused.storages import addresses

_LONGEST_UNROLLED = 64  # products along one axis
_MOST_UNROLLED = 3  # terms of one kind


class Load(NamedTuple):
    """A tensor in memory. It takes one argument, its offset."""

    strides: Strides


type Operand = Load | float


class Terms(NamedTuple):
    """Products a·b that differ in their offsets alone. The last stride leads along the sum."""

    a: Operand
    b: Operand
    length: int
    across: bool
    """Whether vectors run along the sum, and are added up in the end, or along the rows."""
    number: int | None
    """If None, the arguments say where a list of the offsets begins and ends."""


class Fold(NamedTuple):
    """The sum, maximum or product of its terms."""

    op: str
    groups: tuple[Terms, ...]


class Call(NamedTuple):
    """An elementwise function."""

    function: str
    args: tuple[Expression, ...]


type Expression = Operand | Fold | Call


class Compute(NamedTuple):
    """A kernel that fills its output tile by tile.

    Its arguments are their own count, the sizes of all axes but the last, the output's offset, and
    then those of the expression from left to right.
    """

    expression: Expression
    strides: Strides
    lanes: int
    width: int
    """How many numbers it writes in each row."""
    tile: tuple[int, int]
    """In rows and vectors."""


class Move(NamedTuple):
    """A kernel that copies vectors. Its arguments are their count, then targets and sources."""

    lanes: int


type Kernel = Compute | Move
type Instruction = tuple[Kernel, list[int]]


def move(sources: Positions, target: Location) -> Instruction:
    """Fill the target from these addresses, by whole vectors if they allow it."""
    targets = addresses(sources.shape, target.strides or (1,), target.offset)
    size = lanes(sources.shape[-1])
    starts = np.arange(1, sources.shape[-1]) % size == 0
    size = size if ((np.diff(sources) == 1) | starts).all() else 1
    pairs = np.stack([targets[..., ::size], sources[..., ::size]], axis=-1).ravel().tolist()
    return Move(size), [1 + len(pairs), *pairs]


def compute(
    node: Node,
    target: Location,
    inlined: Container[Node],
    locate: Callable[[View], Location],
    *,
    exact: bool = False,
) -> Instruction:
    """Compute a node with those inlined in it. If `exact`, leave the rows' padding alone."""
    *outer, width = node.shape or (1,)
    call = _Arguments([0, *outer, target.offset], inlined, locate, scalar=not node.shape)
    expression = call.describe(node)
    vectors = padded(width) // lanes(width)
    if call.across:
        tile = 1, 1
    elif exact and width != padded(width):
        tile = 1, vectors
    else:
        columns = next(n for n in (4, 3, 2, 1) if vectors % n == 0)
        tile = _rows(outer[-1], columns) if outer and call.folds else 1, columns
    written = width if exact else padded(width)
    return Compute(expression, target.strides or (0,), lanes(width), written, tile), call.finish()


def _rows(count: int, columns: int) -> int:
    """Enough rows to keep the multipliers busy, and few enough to stay in registers."""
    if not HAS_AVX512:
        return min(count, 8 // columns)
    return (
        8 if count >= 8 and (columns == 1 or (columns == 2 and count % 8 == 0)) else min(count, 4)
    )


class _Arguments:
    def __init__(
        self,
        first: list[int],
        inlined: Container[Node],
        locate: Callable[[View], Location],
        *,
        scalar: bool,
    ) -> None:
        self.fixed, self.lists = first, list[tuple[int, list[int]]]()
        self.inlined, self.locate, self.scalar = inlined, locate, scalar
        self.folds = self.across = False

    def finish(self) -> list[int]:
        words = self.fixed
        for slot, offsets in self.lists:
            words[slot : slot + 2] = len(words), len(words) + len(offsets)
            words += offsets
        words[0] = len(words)
        return words

    def describe(self, node: Node) -> Expression:
        if node.op in FOLDS:
            return self._fold(node)
        args: list[Expression] = []
        for arg in node.args:
            if arg.node in self.inlined:
                args.append(self.describe(arg.node))
            elif arg.number is not None:
                args.append(arg.number)
            else:
                offset, strides = self.locate(arg)
                self.fixed.append(offset)
                args.append(Load(strides or (0,)))
        return Call(node.op, tuple(args))

    def _fold(self, node: Node) -> Fold:
        self.folds = True
        groups: defaultdict[tuple[Operand, Operand, int, bool], list[list[int]]] = defaultdict(list)
        for pair in zip(node.args[::2], node.args[1::2], strict=True):
            length = pair[0].shape[-1]
            places = [self.locate(each) for each in pair if each.number is None]
            strides = [(0, *each.strides) if self.scalar else each.strides for each in places]
            by_rows = not self.scalar and all(each[-2] <= 1 for each in strides)
            across = not by_rows and length > 1 and all(each[-1] <= 1 for each in strides)
            terms = [[place.offset for place in places]]
            if not across and (len(node.shape) > 1 or not 1 < length <= _LONGEST_UNROLLED):
                terms = [[p.offset + k * p.strides[-1] for p in places] for k in range(length)]
                length, strides = 1, [(*each[:-1], 0) for each in strides]
            loads = map(Load, strides)
            a, b = (next(loads) if each.number is None else each.number for each in pair)
            groups[a, b, length, across] += terms
            self.across |= across
        return Fold(node.op, tuple(self._terms(kind, terms) for kind, terms in groups.items()))

    def _terms(self, kind: tuple[Operand, Operand, int, bool], terms: list[list[int]]) -> Terms:
        offsets = [offset for term in terms for offset in term]
        if len(terms) <= _MOST_UNROLLED or not offsets:
            self.fixed += offsets
            return Terms(*kind, len(terms))
        self.lists.append((len(self.fixed), offsets))
        self.fixed += 0, 0
        return Terms(*kind, None)
