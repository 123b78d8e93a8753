"""Elementwise operators."""

from functools import reduce

from models.fused.graph import (
    Operand,
    View,
    apply,
    literal,
)
from models.fused.operators.rules import (
    RULES,
    eq,
    lt,
    maximum,
    minimum,
    ne,
    rule,
    sqrt,
    where,
)

RULES |= {
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "neg": lambda x: -x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "sign": lambda x: lt(0, x) - lt(x, 0),
    "sgn": lambda x: lt(0, x) - lt(x, 0),
    "relu": lambda x: maximum(x, 0),
    "gt": lambda a, b: lt(b, a),
    "ge": lambda a, b: apply("le", b, a),
    "isnan": lambda x: ne(x, x),
    "remainder": lambda a, b: a - b * apply("floor", a / b),
    "floor_divide": lambda a, b: apply("floor", a / b),
    "logical_not": lambda x: eq(x, 0),
    "logical_and": lambda a, b: ne(a, 0) * ne(b, 0),
    "logical_or": lambda a, b: ne(a, 0) + ne(b, 0),
    "logical_xor": lambda a, b: ne(ne(a, 0), ne(b, 0)),
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "clamp_min": maximum,
    "clamp_max": minimum,
    "clone": lambda x: x,
    "_to_copy": lambda x, non_blocking=False: x,
    "copy": lambda _, source, non_blocking=False: source,
    "fill": lambda _, value: value if isinstance(value, View) else literal(value),
    "zero": lambda _: literal(0),
    "lerp": lambda a, b, weight: a + (b - a) * weight,
    "addcmul": lambda x, a, b, value=1: x + a * b * value,
    "addcdiv": lambda x, a, b, value=1: x + a / b * value,
    "sigmoid_backward": lambda grad, y: grad * ((1 - y) * y),
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "threshold_backward": lambda grad, x, threshold: where(apply("le", x, threshold), 0, grad),
}
RULES |= dict.fromkeys(
    ["hardshrink_backward", "softshrink_backward"],
    lambda grad, x, threshold: where(lt(threshold, apply("abs", x)), grad, 0),
)


@rule("div")
def _divide(a: Operand, b: Operand, rounding_mode: str | None = None) -> View:
    return apply(rounding_mode, apply("div", a, b)) if rounding_mode else apply("div", a, b)


@rule("round")
def _round(x: View, decimals: int = 0) -> View:
    return apply("round", x * 10.0**decimals) * 10.0**-decimals


@rule("pow")
def _power(x: Operand, n: Operand) -> View:
    if not isinstance(x, View) or isinstance(n, View) or n not in (-2, -1, -0.5, 0.5, 1, 2, 3):
        return apply("pow", x, n)
    power = sqrt(x) if abs(n) == 0.5 else reduce(View.__mul__, [x] * int(abs(n)))
    return power if n > 0 else 1 / power


@rule("clamp")
def _clamp(x: View, min: Operand | None = None, max: Operand | None = None) -> View:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)
