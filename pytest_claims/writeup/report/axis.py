"""The scale of a plot in the report."""

import math
from collections.abc import Iterable

from pytest_claims.stats.rounding import fixed

_PHONE_CHARACTERS = 36
"""How much text fits side by side under an axis on a narrow screen."""


class Axis:
    """A scale from 0 to 100 that spans some numbers with a margin, and its round ticks."""

    def __init__(self, numbers: Iterable[float], *, log: bool = False) -> None:
        self._scale = math.log10 if log else lambda number: number / 4  # no width overflows
        low, *_, high = sorted(2 * [self._scale(number) for number in numbers])
        margin = max((high - low) / 25, abs(high) * 1e-4, abs(low) * 1e-4, 1e-300)
        if low == high == 0:
            margin = 0.25
        self._low, self._high = low - margin, high + margin
        if log:
            step = math.ceil((high - low) / 5)
            powers = range(math.ceil(self._low), math.floor(self._high) + 1, step)
            self.ticks = [(self(10.0**power), f"{10.0**power:g}") for power in powers]
        else:
            self.ticks = self._round_ticks()
            if sum(len(text) + 1 for _, text in self.ticks) > _PHONE_CHARACTERS:
                self.ticks = self.ticks[:: min(2, len(self.ticks) - 1)]

    def __call__(self, number: float) -> float:
        share = (self._scale(number) - self._low) / (self._high - self._low)
        return round(100 * min(max(share, 0), 1), 2)

    def _round_ticks(self) -> list[tuple[float, str]]:
        least = (self._high - self._low) / 6 * 4
        power = math.floor(math.log10(least))
        step, power = next(
            (factor * 10.0**p, p)
            for p in (power, power + 1)
            for factor in (1, 2, 5)
            if factor * 10.0**p >= least
        )
        counts = range(math.ceil(self._low / step * 4), math.floor(self._high / step * 4) + 1)
        numbers = [count * step for count in counts]
        return [(self(n), f"{n:g}" if power > 4 else fixed(n, max(0, -power))) for n in numbers]
