"""Torch's functions as Python calls them, before they become operators."""

import hashlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from models.fused.errors import NotFusable
from models.fused.rewrites import REWRITES

_LEAKS = (Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.__repr__)


class Traceable(TorchFunctionMode):
    """Refuses calls that take values out of a trace's sight, and replaces some that need not."""

    def __init__(self, varies: Callable[[Tensor], bool]) -> None:
        self.varies = varies

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _LEAKS and self.varies(args[0]):
            raise NotFusable(f"Python code depends on a tensor's value, through {func.__name__}")
        if func in REWRITES and any(isinstance(x, Tensor) and self.varies(x) for x in args):
            result = REWRITES[func](*args, **kwargs)
            if result is not None:
                return result
        return func(*args, **kwargs)


class CallDigest(TorchFunctionMode):
    """A digest of the functions called, and of all their arguments but the tensors' values."""

    def __init__(self) -> None:
        self._calls: list[object] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self._calls.append(
            (
                getattr(func, "__name__", ""),
                _outline(args),
                list(kwargs),
                _outline([*kwargs.values()]),
            )
        )
        return func(*args, **kwargs)

    def hexdigest(self) -> str:
        """The digest of the calls so far."""
        return hashlib.sha256(repr(self._calls).encode()).hexdigest()


def _outline(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_outline, value))
    if isinstance(value, Tensor):
        return tuple(value.shape)
    if hasattr(value, "tobytes"):
        return value.tobytes()
    return value if isinstance(value, int | float | str | slice | torch.dtype) else type(value)
