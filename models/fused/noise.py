"""Torch's random operators as functions of uniform noise, which a compiled step takes as input."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from models.fused.errors import NotFusable

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
type Draw = Callable[[Sequence[int]], Tensor]
"""Gives numbers from 0 up to 1, in the shape asked for."""


def _normal(draw: Draw, shape: Sequence[int]) -> Tensor:
    """By the Box-Muller transform."""
    return (-2 * (1 - draw(shape)).log()).sqrt() * (2 * math.pi * draw(shape)).cos()


def _dropout(draw: Draw, x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    p = 0 if train is False else p
    kept = draw(x.shape) >= p
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept


def _integers(draw: Draw, *args: Any) -> Tensor:
    *bounds, shape = args
    numbers = range(*bounds)
    return (draw(shape) * len(numbers)).long() + numbers.start


_SAMPLERS: dict[str, Callable[..., Any]] = {
    "rand": lambda draw, shape: draw(shape),
    "rand_like": lambda draw, x: draw(x.shape),
    "randn": _normal,
    "randn_like": lambda draw, x: _normal(draw, x.shape),
    "randint": _integers,
    "bernoulli": lambda draw, x, p=None: (draw(x.shape) < (x if p is None else p)).to(x.dtype),
    "bernoulli_": lambda draw, x, p=0.5: x.copy_(draw(x.shape) < p),
    "uniform_": lambda draw, x, low=0, high=1: x.copy_(low + (high - low) * draw(x.shape)),
    "normal_": lambda draw, x, mean=0, sd=1: x.copy_(mean + sd * _normal(draw, x.shape)),
    "exponential_": lambda draw, x, rate=1: x.copy_((1 - draw(x.shape)).log() / -rate + 1e-30),
    "native_dropout": _dropout,
}


@cache
def _is_composite(func: Any) -> bool:
    """Whether torch defines it by other operators. A mode meets these in the calls it makes."""
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), _COMPOSITE))


class GivenNoise(TorchDispatchMode):
    """While it is active, torch's random operators take their numbers from `draw`."""

    def __init__(self, draw: Draw) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.draw = draw

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Guarding against `torch.compile` would import it, which takes a second or two."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_composite(func):
            with self:
                return func.decompose(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return self.run(func, args, kwargs)
        sampler = _SAMPLERS.get(func.overloadpacket.__name__)
        if sampler is None or kwargs.get("generator"):
            raise NotFusable(f"it draws random numbers with {func}")
        with self:
            result = sampler(self.draw, *args)
            return result.to(kwargs["dtype"]) if kwargs.get("dtype") else result

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Run an operator that is not random."""
        return func(*args, **kwargs)
