"""Torch functions that are written anew in smaller operators, from which autograd derives them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

type Sizes = int | Sequence[int]


def _per_axis(sizes: Sizes, rank: int) -> list[int]:
    return [sizes] * rank if isinstance(sizes, int) else list(sizes) * (rank // len(sizes))


def _windows(
    x: Tensor,
    sizes: Sequence[int],
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    fill: float,
) -> Tensor:
    """x[…, *position] → windows[…, *position, within the window]."""
    rank, first = len(sizes), x.dim() - len(sizes)
    strides, gaps = _per_axis(stride, rank), _per_axis(dilation, rank)
    spans = [gap * (size - 1) + 1 for gap, size in zip(gaps, sizes, strict=True)]
    if isinstance(padding, str):
        sides = [((n - 1) // 2, n // 2) if padding == "same" else (0, 0) for n in spans]
    else:
        sides = [(n, n) for n in _per_axis(padding, rank)]
    x = F.pad(x, [n for side in reversed(sides) for n in side], value=fill)
    for axis in range(rank):
        x = x.unfold(first + axis, spans[axis], strides[axis])[..., :: gaps[axis]]
    return x.flatten(-rank)


def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    rank = weight.dim() - 2
    windows = _windows(input, weight.shape[2:], stride, padding, dilation, 0)
    batch, positions = input.shape[: -rank - 1], windows.shape[-rank - 1 : -1]
    windows = windows.movedim(-1, -rank - 1).reshape(*batch, groups, -1, math.prod(positions))
    y = (weight.reshape(groups, len(weight) // groups, -1) @ windows).reshape(
        *batch, -1, *positions
    )
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | None:
    sizes = _per_axis(kernel_size, rank)
    windows = _windows(input, sizes, stride or sizes, padding, dilation, -math.inf)
    return None if ceil_mode or return_indices else windows.max(-1).values


def _average_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor | None:
    sizes = _per_axis(kernel_size, rank)
    usual = count_include_pad and not (ceil_mode or divisor_override)
    return _windows(input, sizes, stride or sizes, padding, 1, 0).mean(-1) if usual else None


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor | None:
    return torch.eye(num_classes).long()[tensor] if num_classes > 0 else None


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / torch.norm_except_dim(v, 2, dim))


def _subscript(x: Tensor, index: object) -> Tensor | None:
    """Torch would read an index of no dimensions into Python."""
    if isinstance(index, Tensor) and index.dim() == 0 and index.dtype == torch.int64:
        return x[index[None]][0]
    return None


def _add_quotient(x: Tensor, a: Tensor, b: Tensor, value: Tensor | float = 1) -> Tensor:
    """`torch.optim` reads its step count with `item`, and passes it back as this factor."""
    return x.add_(value * a / b)


REWRITES: dict[Any, Callable[..., Tensor | None]] = {
    **dict.fromkeys([torch.conv1d, torch.conv2d, torch.conv3d], _convolution),
    **{getattr(F, f"max_pool{rank}d"): partial(_max_pool, rank) for rank in (1, 2, 3)},
    **{getattr(F, f"avg_pool{rank}d"): partial(_average_pool, rank) for rank in (1, 2, 3)},
    F.one_hot: _one_hot,
    torch._weight_norm: _weight_norm,
    Tensor.__getitem__: _subscript,
    Tensor.item: lambda x: x.detach().reshape(()).clone(),
    Tensor.addcdiv_: _add_quotient,
}
"""Each may return None, to leave the call as it is."""
