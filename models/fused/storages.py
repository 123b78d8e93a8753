"""What each tensor holds during a trace, given all that has been written to its storage.

Going by storage and strides covers every view and in-place operator of torch at once.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from models.fused.graph import FIXED, Index, Positions, Shape, View, constant, gather

type _Layout = tuple[Shape, tuple[int, ...], int]
"""A tensor's shape, strides and offset."""


class Storages:
    """The writes to each storage. One that has had none is a constant."""

    def __init__(self) -> None:
        self._writes: dict[torch.UntypedStorage, list[tuple[_Layout, View]]] = {}

    def varies(self, tensor: Tensor) -> bool:
        """Whether the tensor may hold other values in another step."""
        return tensor.untyped_storage() in self._writes

    def keep(self, tensor: Tensor) -> None:
        """Note what a constant's storage holds, before part of it is overwritten."""
        if not self.varies(tensor):
            count = tensor.untyped_storage().nbytes() // tensor.element_size()
            whole = tensor.detach().as_strided([count], [1], 0)
            self.write(whole, self.read(whole))

    def write(self, tensor: Tensor, value: View) -> None:
        """From now on the tensor holds this value."""
        self._writes.setdefault(tensor.untyped_storage(), []).append((_layout(tensor), value))

    def read(self, tensor: Tensor) -> View:
        """The value that the tensor holds now."""
        writes = self._writes.get(tensor.untyped_storage())
        if not writes or not tensor.numel():
            return constant(tensor.detach().numpy())
        wanted = _layout(tensor)
        sources, positions = list[View](), None
        for written, value in reversed(writes):
            if written == wanted and not sources:
                return value
            index, found = _locate(wanted, written)
            if index is not None and not sources:
                return value.reindex(wanted[0], index)
            if found is not None:
                before = sum(math.prod(source.shape) for source in sources)
                found = np.where(found < 0, -1, found + before)
                positions = (
                    found if positions is None else np.where(positions < 0, found, positions)
                )
                sources.append(value)
                if (positions >= 0).all():
                    break
        assert positions is not None
        # In the storage's order, rows are copied by whole vectors, and a transpose shares the copy.
        axes = sorted(range(tensor.dim()), key=lambda axis: -tensor.stride()[axis])
        return gather(sources, positions.transpose(axes)).move_axes(*axes)


def _layout(tensor: Tensor) -> _Layout:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def addresses(shape: Shape, strides: tuple[int, ...], offset: int) -> Positions:
    """Where each element of a strided tensor lies."""
    steps = zip(np.indices(shape, sparse=True), strides, strict=True)
    return np.asarray(sum((position * stride for position, stride in steps), offset))


@cache
def _locate(wanted: _Layout, written: _Layout) -> tuple[Index | None, Positions | None]:
    """Where the wanted elements lie among the written ones: as an index, and one by one.

    There is no index unless all are there, evenly spaced. A missing element is at −1, and if all
    are missing there are no positions.
    """
    needed, held = addresses(*wanted), addresses(*written).ravel()
    owner = np.full(max(needed.max(), held.max()) + 1, -1)
    owner[held] = np.arange(held.size)
    found = np.asarray(owner[needed])
    if found.min() < 0:
        return None, found if found.max() >= 0 else None
    lines = [_line(np.asarray(each)) for each in np.unravel_index(found, written[0] or (1,))]
    index = tuple(filter(None, lines))
    return index[: len(written[0])] if len(index) == len(lines) else None, found


def _line(values: Positions) -> tuple[int, int, int] | None:
    """The start, step and axis of values that rise evenly along one axis at most."""
    start = int(values.flat[0])
    if (values == start).all():
        return start, 0, FIXED
    positions: tuple[Positions, ...] = np.indices(values.shape, sparse=True)
    for axis, position in enumerate(positions):
        step = position.size > 1 and int(values.take(1, axis).flat[0]) - start
        if step > 0 and (values == start + step * position).all():
            return start, step, axis
    return None
