"""Writes the code of a kernel from its description.

A kernel gets the memory, its arguments, and a table of kernels. The word after its arguments
chooses the next one, to which it jumps.
"""

import math
from collections.abc import Callable, Sequence
from itertools import count

from models.fused.assembly import Code, Vector
from models.fused.instructions import Call, Compute, Expression, Fold, Kernel, Load, Move, Terms
from models.fused.layout import Strides, lanes
from models.fused.maths import FUNCTIONS

type _Combine = Callable[[Vector, Vector], Vector]
_FOLDS: dict[str, tuple[_Combine, float]] = {
    "sum": (FUNCTIONS["add"], -0.0),
    "max": (FUNCTIONS["maximum"], -math.inf),
    "prod": (FUNCTIONS["mul"], 1.0),
}
_CHAINS = 8  # this many independent sums hide the latency of a multiply-add


def source(kernel: Kernel) -> str:
    """An LLVM module with one function, named "kernel"."""
    code = Code()
    if isinstance(kernel, Move):
        _move(code, kernel.lanes)
    else:
        _loops(code, kernel, [])
    following = code.advance("%args", code.word("%args", 0))
    entry = code.value(f"getelementptr ptr, ptr %table, i64 {code.word(following, 0)}")
    function, args = code.value(f"load ptr, ptr {entry}"), code.advance(following, 1)
    return "\n".join([
        *code.declarations,
        "define void @kernel(ptr %memory, ptr %args, ptr %table) nounwind {",
        "entry:",
        *code.lines,
        f"musttail call void {function}(ptr %memory, ptr {args}, ptr %table)",
        "ret void",
        "}",
    ])  # fmt: skip


def _move(code: Code, size: int) -> None:
    def body(i: str) -> None:
        pair = code.advance("%args", i)
        target, origin = (code.advance("%memory", code.word(pair, each)) for each in (0, 1))
        code.store(target, code.load(origin, size))

    code.loop((1, code.word("%args", 0), 2), body)


def _loops(code: Code, kernel: Compute, position: list[str | int]) -> None:
    """Loop over the next axis of the output, or at the innermost fill one tile."""
    axis, rank, (rows, vectors) = len(position), len(kernel.strides), kernel.tile
    if axis == 0:
        for slot in range(_fixed_arguments(kernel.expression) + rank + 1):
            code.word("%args", slot)  # before the loops, since a store could alias them
    if axis == rank:
        _Tile(code, kernel, position).fill()
    elif axis < rank - 1:
        size, step = code.word("%args", 1 + axis), rows if axis == rank - 2 else 1

        def body(i: str) -> None:
            if step > 1:  # the last tile moves back, and overlaps the one before
                last = code.value(f"sub i64 {size}, {step}")
                i = code.value(
                    f"select i1 {code.value(f'icmp ult i64 {i}, {last}')}, i64 {i}, i64 {last}"
                )
            _loops(code, kernel, [*position, i])

        code.loop((0, size, step), body)
    elif kernel.width <= vectors * kernel.lanes:
        _loops(code, kernel, [*position, 0])
    else:
        bounds = 0, kernel.width, vectors * kernel.lanes
        code.loop(bounds, lambda i: _loops(code, kernel, [*position, i]))


def _loads(terms: Terms) -> int:
    return isinstance(terms.a, Load) + isinstance(terms.b, Load)


def _fixed_arguments(expression: Expression) -> int:
    if isinstance(expression, Call):
        return sum(map(_fixed_arguments, expression.args))
    if isinstance(expression, Fold):
        return sum(2 if g.number is None else g.number * _loads(g) for g in expression.groups)
    return isinstance(expression, Load)


class _Tile:
    """Evaluates expressions to one vector for each cell of the tile."""

    def __init__(self, code: Code, kernel: Compute, position: Sequence[str | int]) -> None:
        self.code, self.kernel, self.position = code, kernel, position
        rows, vectors = kernel.tile
        self.cells = [(row, i * kernel.lanes) for row in range(rows) for i in range(vectors)]
        self.arguments = (code.word("%args", slot) for slot in count(len(position)))

    def fill(self) -> None:
        kernel, offset = self.kernel, next(self.arguments)
        for (row, column), value in zip(self.cells, self.evaluate(kernel.expression), strict=True):
            if column + kernel.lanes > kernel.width:
                value = value.shuffle(value, range(kernel.width - column))
            self.code.store(self._address(offset, kernel.strides, row, column), value)

    def _address(self, offset: str, strides: Strides, row: int, column: int, more: int = 0) -> str:
        pointer, rank = "%memory", len(self.position)
        for i, stride in zip(self.position, strides, strict=False):
            pointer = self.code.advance(pointer, i, stride)
        within = (row and row * strides[rank - 2]) + column * strides[rank - 1] + more
        return self.code.advance(self.code.advance(pointer, offset), within)

    def evaluate(self, expression: Expression) -> list[Vector]:
        if isinstance(expression, Call):
            args = zip(*map(self.evaluate, expression.args), strict=True)
            return [FUNCTIONS[expression.function](*each) for each in args]
        if isinstance(expression, Fold):
            return self._fold(expression)
        if isinstance(expression, Load):
            offset, strides = next(self.arguments), expression.strides
            places = (self._address(offset, strides, *cell) for cell in self.cells)
            return [self.code.load(place, self.kernel.lanes, strides[-1]) for place in places]
        return [self.code.literal(expression, self.kernel.lanes)] * len(self.cells)

    def _fold(self, fold: Fold) -> list[Vector]:
        """Products by rows go into a few chains per cell, and those across into one per lane."""
        (combine, neutral), size, cells = _FOLDS[fold.op], self.kernel.lanes, len(self.cells)
        longest = max((terms.length for terms in fold.groups if terms.across), default=0)
        chains = max(1, _CHAINS // cells) if any(t.length > 1 for t in fold.groups) else 1
        by_rows = [self.code.literal(neutral, size)] * (chains * cells)
        across = [self.code.literal(neutral, lanes(longest))] * size
        for terms in fold.groups:
            if terms.across:
                across = self._each_term(terms, self._add_across, combine, across)
            else:
                by_rows = self._each_term(terms, self._add_by_rows, combine, by_rows)
        results = [_tree(combine, by_rows[cell::cells]) for cell in range(cells)]
        return [combine(results[0], _totals(combine, across))] if longest else results

    def _each_term(
        self, terms: Terms, add: Callable[..., list[Vector]], combine: _Combine, sums: list[Vector]
    ) -> list[Vector]:
        if terms.number is None:

            def body(i: str, *sums: Vector) -> list[Vector]:
                entry = self.code.advance("%args", i)
                offsets = [self.code.word(entry, each) for each in range(_loads(terms))]
                return add(terms, offsets, combine, list(sums))

            return self.code.loop(
                (next(self.arguments), next(self.arguments), _loads(terms)), body, sums
            )
        for _ in range(terms.number):
            sums = add(terms, [next(self.arguments) for _ in range(_loads(terms))], combine, sums)
        return sums

    def _product(
        self, terms: Terms, offsets: list[str], cell: tuple[int, int], k: int, size: int
    ) -> Vector:
        remaining, factors = iter(offsets), []
        for operand in (terms.a, terms.b):
            if isinstance(operand, Load):
                strides = operand.strides
                place = self._address(next(remaining), strides, *cell, k * strides[-1])
                factors.append(self.code.load(place, size, strides[-1 if terms.across else -2]))
            else:
                factors.append(self.code.literal(operand, size))
        return factors[0] * factors[1]

    def _add_by_rows(
        self, terms: Terms, offsets: list[str], combine: _Combine, sums: list[Vector]
    ) -> list[Vector]:
        sums = list(sums)
        for k in range(terms.length):
            for number, cell in enumerate(self.cells):
                i = (k * len(self.cells) + number) % len(sums)
                sums[i] = combine(sums[i], self._product(terms, offsets, cell, k, sums[i].lanes))
        return sums

    def _add_across(
        self, terms: Terms, offsets: list[str], combine: _Combine, sums: list[Vector]
    ) -> list[Vector]:
        sums, size = list(sums), sums[0].lanes
        for k in range(0, terms.length, size):
            picks = [lane + size * (k + lane >= terms.length) for lane in range(size)]
            for column, old in enumerate(sums):
                new = combine(old, self._product(terms, offsets, (0, column), k, size))
                sums[column] = new.shuffle(old, picks) if k + size > terms.length else new
        return sums


def _tree(combine: _Combine, vectors: Sequence[Vector]) -> Vector:
    half = len(vectors) // 2
    return (
        combine(_tree(combine, vectors[:half]), _tree(combine, vectors[half:]))
        if half
        else vectors[0]
    )


def _totals(combine: _Combine, vectors: list[Vector]) -> Vector:
    """A vector whose lane i combines all the lanes of `vectors[i]`."""
    for _ in range(vectors[0].lanes.bit_length() - 1):
        size = vectors[0].lanes * min(2, len(vectors))
        vectors = [
            combine(a.shuffle(b, range(0, size, 2)), a.shuffle(b, range(1, size, 2)))
            for a, b in zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        ]
    return _tree(lambda a, b: a.shuffle(b, range(2 * a.lanes)), vectors)
