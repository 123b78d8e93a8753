"""Hodges-Lehmann estimates, and the intervals that invert Wilcoxon's tests.

SciPy has the tests, but not their intervals. An interval runs from the k-th smallest to the k-th
largest of the pairwise averages or differences. It is closed, so ties only make it safer.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np
lazy from scipy.special import stdtrit

from pytest_claims.declare.regions import Interval
from pytest_claims.declare.returns import Array

_EXACT_PAIRS = 20_000  # beyond these, a rank sum is normal to three digits
_LISTED_PAIRS = 1_000_000


class Pairs:
    """The averages of each two values of one arm, or the differences between two arms."""

    def __init__(self, first: Array, second: Array | None = None) -> None:
        m = len(first)
        self._n = n = None if second is None else len(second)
        self._x = np.sort(first) / 2 if second is None else np.sort(first)
        self._y = self._x if second is None else np.sort(-second)
        self._starts = np.arange(m) if second is None else np.zeros(m, int)
        """The pairs are x[i] + y[j] for j from starts[i] on."""
        self._count = m * (m + 1) // 2 if n is None else m * n

    def median(self) -> float:
        """The Hodges-Lehmann estimate."""
        return sum(self._ranked((self._count + 1) // 2)) / 2

    def interval(self, alpha: float) -> Interval:
        """For the centre of a symmetric arm, or for the shift between two arms."""
        m, n = len(self._x), self._n
        if self._count <= _EXACT_PAIRS:
            k = int(_rank_sum_cdf(m, n).searchsorted(alpha * (1 + 1e-9), "right"))
        else:
            variance = self._count * (2 * m + 1 if n is None else m + n + 1) / 12
            k = math.floor((self._count + 1) / 2 + NormalDist().inv_cdf(alpha) * variance**0.5)
        if k <= 0:
            return Interval()
        if n is not None and min(m, n) > 1 and (ratio := self._estimate_variance_ratio()) > 1.1:
            # The spreads differ, so the exact distribution would be too narrow.
            freedom = min(m, n) - 1
            variance = ratio * self._count * (m + n + 1) / 12 * (freedom + 1) / freedom
            robust = (self._count + 1) / 2 + float(stdtrit(freedom, alpha)) * math.sqrt(variance)
            k = min(k, max(1, math.floor(robust)))
        return self._ranked(k)

    def _estimate_variance_ratio(self) -> float:
        """Return the rank sum's variance (Fligner and Policello) over that for arms of one shape.

        It exceeds 1 where the smaller arm has the larger spread.
        """
        first, second = self._x - self.median(), -self._y[::-1]
        variance = 0.0
        for arm, other in ((first, second), (second, first)):
            doubled = other.searchsorted(arm, "left") + other.searchsorted(arm, "right")
            variance += len(arm) * float(doubled.var()) / 4
        return 12 * variance / (self._count * (len(first) + len(second) + 1))

    def _ranked(self, k: int) -> Interval:
        """The k-th smallest pair and the k-th largest."""
        if len(self._x) * len(self._y) > _LISTED_PAIRS:
            return Interval(self._select(k), self._select(self._count + 1 - k))
        kept = np.arange(len(self._y)) >= self._starts[:, None]
        pairs = np.sort(np.add.outer(self._x, self._y)[kept])
        return Interval(float(pairs[k - 1]), float(pairs[-k]))

    def _select(self, k: int) -> float:
        """The k-th smallest pair, by bisection, in memory that grows with the arms alone."""
        x, y = self._x, self._y
        low, high = x[0] + y[0], x[-1] + y[-1]
        ends = np.full(len(x), len(y))
        for _ in range(60):
            middle = (low + high) / 2
            below = y.searchsorted(middle - x, "right")
            if np.maximum(below - self._starts, 0).sum() >= k:
                high, ends = middle, below
            else:
                low = middle
        return float((x + y[ends - 1])[ends > self._starts].max())


@lru_cache(maxsize=256)
def _rank_sum_cdf(m: int, n: int | None) -> Array:
    """The lower half of the null distribution: of m signed ranks, or of m ranks among m + n."""
    if n is None:
        chances = np.zeros(m * (m + 1) // 4 + 1)
        chances[0] = 1.0
        for rank in range(1, m + 1):
            chances[rank:] += chances[:-rank].copy()
            chances /= 2
        return chances.cumsum()
    # The coefficients of the product of (1 - q^(n + i)) / (1 - q^i), in integers, which cancel.
    m, n = sorted((m, n))
    ways = np.zeros(m * n // 2 + 1, object)
    ways[0] = 1
    for i in range(1, m + 1):
        ways[n + i :] -= ways[: -n - i].copy()
        for start in range(i):
            ways[start::i] = ways[start::i].cumsum()
    return np.array(ways.cumsum() / math.comb(m + n, m), float)
