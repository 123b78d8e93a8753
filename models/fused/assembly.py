"""Writes LLVM's intermediate language, with vectors of float32 that obey Python's operators."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Vector:
    """A value in the function that is being written."""

    code: Code
    name: str
    lanes: int

    @property
    def type(self) -> str:
        """As LLVM spells it."""
        return f"<{self.lanes} x float>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, value: Vector | float) -> Vector:
        """The value, as a vector of this size."""
        return value if isinstance(value, Vector) else self.code.literal(value, self.lanes)

    def derive(self, instruction: str) -> Vector:
        """The result of an instruction, which has this size."""
        return Vector(self.code, self.code.value(instruction), self.lanes)

    def _arithmetic(self, op: str, other: Vector | float) -> Vector:
        return self.derive(f"{op} contract {self}, {self.like(other).name}")

    def __add__(self, other: Vector | float) -> Vector:
        return self._arithmetic("fadd", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._arithmetic("fsub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._arithmetic("fmul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._arithmetic("fdiv", other)

    __radd__, __rmul__ = __add__, __mul__

    def test(
        self, how: str, other: Vector | float, yes: Vector | float, no: Vector | float
    ) -> Vector:
        """`yes` in the lanes where LLVM's comparison `how` holds, and `no` in the others."""
        mask = self.code.value(f"fcmp {how} {self}, {self.like(other).name}")
        return self.derive(f"select <{self.lanes} x i1> {mask}, {self.like(yes)}, {self.like(no)}")

    def shuffle(self, other: Vector, picks: Sequence[int]) -> Vector:
        """Chosen lanes of this vector followed by the other."""
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return Vector(
            self.code, self.code.value(f"shufflevector {self}, {other}, {mask}"), len(picks)
        )

    def intrinsic(self, name: str) -> Vector:
        """One of LLVM's own functions."""
        return self.derive(self.code.call(self.type, f"llvm.{name}.v{self.lanes}f32", str(self)))

    def shift_bits(self, count: int) -> Vector:
        """The numbers whose bits are these, moved left."""
        integers = f"<{self.lanes} x i32>"
        bits = self.code.value(f"bitcast {self} to {integers}")
        bits = self.code.value(f"shl {integers} {bits}, splat (i32 {count})")
        return self.derive(f"bitcast {integers} {bits} to {self.type}")


class Code:
    """The body of one function. An instruction that is repeated is written once."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._block = "entry"
        self._known: dict[str, str] = {}

    def value(self, instruction: str) -> str:
        """The name of an instruction's result."""
        if instruction not in self._known:
            self._known[instruction] = f"%v{len(self.lines)}"
            self.lines.append(f"{self._known[instruction]} = {instruction}")
        return self._known[instruction]

    def call(self, result: str, function: str, *args: str) -> str:
        """The instruction that calls a function from elsewhere, which is declared for it."""
        types = ", ".join(arg[: arg.index(">") + 1] if arg[0] == "<" else "float" for arg in args)
        self.declarations[f"declare {result} @{function}({types})"] = None
        return f"call {result} @{function}({', '.join(args)})"

    def literal(self, number: float, lanes: int) -> Vector:
        """The same number in every lane."""
        with np.errstate(over="ignore"):
            bits = struct.pack(">d", np.float32(number)).hex()
        return Vector(self, f"splat (float 0x{bits})", lanes)

    def advance(self, pointer: str, count: str | int, stride: int = 1) -> str:
        """A pointer that is count × stride numbers further on."""
        if not (count and stride):
            return pointer
        return self.value(f"getelementptr [{stride} x float], ptr {pointer}, i64 {count}")

    def word(self, pointer: str, position: str | int) -> str:
        """One of a list of 32-bit integers."""
        word = self.value(f"load i32, ptr {self.advance(pointer, position)}")
        return self.value(f"zext i32 {word} to i64")

    def load(self, pointer: str, lanes: int, stride: int = 1) -> Vector:
        """Numbers that lie `stride` apart."""
        if stride == 1 or lanes == 1:
            return Vector(
                self, self.value(f"load <{lanes} x float>, ptr {pointer}, align 4"), lanes
            )
        places = [self.advance(pointer, lane * stride) for lane in range(lanes if stride else 1)]
        vector = self.pack([self.value(f"load float, ptr {place}") for place in places])
        return vector if stride else vector.shuffle(vector, [0] * lanes)

    def pack(self, numbers: Sequence[str]) -> Vector:
        """A vector of these scalars."""
        vector = Vector(self, "poison", len(numbers))
        for lane, number in enumerate(numbers):
            vector = vector.derive(f"insertelement {vector}, float {number}, i32 {lane}")
        return vector

    def store(self, pointer: str, vector: Vector) -> None:
        """Nothing that is stored may be loaded again by the same function."""
        self.lines.append(f"store {vector}, ptr {pointer}, align 4")

    def loop(
        self,
        bounds: tuple[str | int, str | int, int],
        body: Callable[..., Sequence[Vector] | None],
        carried: Sequence[Vector] = (),
    ) -> list[Vector]:
        """Run `carried = body(i, *carried)` for each i in a range, which must not be empty."""
        (start, stop, step), before, known = bounds, self._block, dict(self._known)
        self._block = head = f"loop{len(self.lines)}"
        self.lines += f"br label %{head}", f"{head}:"
        top = len(self.lines)
        self.lines.append("")
        inside = [Vector(self, f"%{head}.{i}", each.lanes) for i, each in enumerate(carried)]
        after = list(body(f"%{head}.i", *inside) or ())
        following = self.value(f"add nuw nsw i64 %{head}.i, {step}")
        again = self.value(f"icmp ult i64 {following}, {stop}")
        phis = [(f"%{head}.i", "i64", start, following)]
        phis += [
            (x.name, x.type, a.name, b.name) for x, a, b in zip(inside, carried, after, strict=True)
        ]
        self.lines[top] = "\n".join(
            f"{name} = phi {kind} [{first}, %{before}], [{later}, %{self._block}]"
            for name, kind, first, later in phis
        )
        self.lines += f"br i1 {again}, label %{head}, label %{head}.end", f"{head}.end:"
        self._block, self._known = f"{head}.end", known
        return after
