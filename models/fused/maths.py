"""The elementwise functions that kernels know, on vectors."""

import math
from collections.abc import Callable
from functools import partial

from models.fused.assembly import Vector

_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves round(x) + 127, a float's exponent, in the low bits
_LN2_HEAD = 0.693359375  # short enough for its product with an exponent to be exact
_INTRINSICS = {"abs": "fabs", "round": "roundeven"} | {
    name: name for name in ("sqrt", "floor", "ceil", "trunc")
}
_FROM_C = (
    *("log", "log2", "log10", "log1p", "expm1", "exp2", "pow", "fmod", "erfc", "lgamma"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "asinh", "acosh", "atanh"),
)


def _within(x: Vector, low: float, high: float) -> Vector:
    x = x.test("olt", low, low, x)
    return x.test("ogt", high, high, x)


def _extreme(how: str, a: Vector, b: Vector) -> Vector:
    """As in torch, a NaN on either side wins."""
    return a.test("uno", a, a, a.test(how, b, a, b))


def exp(x: Vector) -> Vector:
    """2ⁿ · eʳ, with n whole and r so small that seven terms of its series are enough."""
    x = _within(x, -88, 89)  # at these bounds 2ⁿ has the bits of 0 and of ∞
    rounded = x * math.log2(math.e) + _ROUNDER
    n = rounded - _ROUNDER
    r = (x - n * _LN2_HEAD) - n * (math.log(2) - _LN2_HEAD)
    s = r * r
    tail = (1 / 24 + r * (1 / 120)) + s * (1 / 720)
    return rounded.shift_bits(23) * (((1 + r) + s * (1 / 2 + r * (1 / 6))) + (s * s) * tail)


def tanh(x: Vector) -> Vector:
    """A minimax rational fit on ±8.5, beyond which tanh is 1 to float32's precision."""
    x = _within(x, -8.5, 8.5)
    s = x * x
    p = (1 + 1.341584934e-1 * s) + s * s * (3.537066360e-3 + 2.129917477e-5 * s)
    q = (1 + 4.674917559e-1 * s) + s * s * (2.603444518e-2 + 3.353752086e-4 * s)
    s4 = (s * s) * (s * s)
    return _within(x * (p + 1.433271155e-8 * s4) / (q + 8.171765285e-7 * s4), -1, 1)


def erf(x: Vector) -> Vector:
    """Formula 7.1.26 of Abramowitz and Stegun, and near 0 the series, for its relative error."""
    size, one = x.intrinsic("fabs"), x.like(1)
    t = one / (1 + 0.3275911 * size)
    p = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
    far, s = one - t * p * exp(x * x * -1), x * x
    near = x * (2 / math.sqrt(math.pi)) * (1 + s * (-1 / 3 + s * (1 / 10 + s * (-1 / 42))))
    return size.test("olt", 0.25, near, x.test("olt", 0, far * -1, far))


def _lane_by_lane(name: str, *args: Vector) -> Vector:
    """A function of the C library."""
    code, results = args[0].code, []
    for lane in range(args[0].lanes):
        numbers = (f"float {code.value(f'extractelement {arg}, i32 {lane}')}" for arg in args)
        results.append(code.value(code.call("float", f"{name}f", *numbers)))
    return code.pack(results)


FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "copy": lambda x: x,
    "index": lambda x, _: x,
    "add": Vector.__add__,
    "sub": Vector.__sub__,
    "mul": Vector.__mul__,
    "div": Vector.__truediv__,
    "maximum": partial(_extreme, "ogt"),
    "minimum": partial(_extreme, "olt"),
    "eq": lambda a, b: a.test("oeq", b, 1, 0),
    "ne": lambda a, b: a.test("une", b, 1, 0),
    "lt": lambda a, b: a.test("olt", b, 1, 0),
    "le": lambda a, b: a.test("ole", b, 1, 0),
    "where": lambda condition, a, b: condition.test("une", 0, a, b),
    "exp": exp,
    "tanh": tanh,
    "erf": erf,
    "sigmoid": lambda x: x.like(1) / (1 + exp(x * -1)),
    **{name: partial(Vector.intrinsic, name=llvm) for name, llvm in _INTRINSICS.items()},
    **{name: partial(_lane_by_lane, name) for name in _FROM_C},
}
