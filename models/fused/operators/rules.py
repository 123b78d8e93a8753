"""The table of rules, which begins with the functions that kernels know as they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from models.fused.graph import apply
from models.fused.maths import FUNCTIONS

type Axes = int | Sequence[int] | None
type Rule = Callable[..., Any]

RULES: dict[str, Rule] = {name: partial(apply, name) for name in FUNCTIONS}
exp, log, sqrt = (partial(apply, name) for name in ("exp", "log", "sqrt"))
eq, ne, lt, where = (partial(apply, name) for name in ("eq", "ne", "lt", "where"))
maximum, minimum = partial(apply, "maximum"), partial(apply, "minimum")


def rule[R: Rule](*names: str) -> Callable[[R], R]:
    """Register a rule for the operators of these names."""

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register
