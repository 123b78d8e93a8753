"""The change of a mean, for the gate. Rank tests cannot see it in tied scores, such as 0/1 ones.

The values are runs × tasks, row after row. Each end of an interval is wrong about `alpha` often.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from pytest_claims.declare.regions import Interval
from pytest_claims.stats.shift import Floats, estimate_variance_inflation

_MIN_HIDDEN_DEVIATIONS = 0.3
_PAIRED_SHARE = 0.7  # of alpha, for each of two tests that have the same statistic


class MeanChange:
    """Old and new values, scaled to a range of 1 so that their squares cannot underflow."""

    def __init__(
        self, old: Sequence[float], new: Sequence[float], tasks: int, *, paired: bool
    ) -> None:
        pooled = np.array([*old, *new]).reshape(-1, tasks)
        pooled -= pooled[0].copy()
        self._scale = float(np.ptp(pooled)) or 1.0
        self._pooled: Floats = pooled / self._scale
        self._old, self._new = self._pooled[: len(old) // tasks], self._pooled[len(old) // tasks :]
        self._paired = paired and len(old) == len(new)
        self._gaps = np.diff(np.sort(self._pooled, axis=0), axis=0)
        self.estimate = float(self._new.mean() - self._old.mean()) * self._scale

    def is_heavily_tied(self) -> bool:
        """Return whether ties cost a rank test, which counts them against a change, much power."""
        if self._gaps.all():
            return False
        (size, tasks), n, m = self._pooled.shape, len(self._old), len(self._new)
        counts = (np.unique(column, return_counts=True)[1] for column in self._pooled.T)
        tied_share = sum(count @ (count - 1) for count in counts) / (tasks * size * (size - 1))
        return bool(tied_share * math.sqrt(3 * tasks * n * m / size) >= _MIN_HIDDEN_DEVIATIONS)

    def compute_permutation_interval(self, alpha: float) -> Interval:
        """Return an interval that excludes zero when a permutation test of the mean rejects.

        Values are permuted within tasks, and those of a seed are also swapped. The distribution is
        the normal one, with half of Yates's correction, which in full would waste much of `alpha`,
        and a correction for skewness where that widens it.
        """
        (size, tasks), n, m = self._pooled.shape, len(self._old), len(self._new)
        z = -NormalDist().inv_cdf(alpha * (_PAIRED_SHARE if self._paired else 1))
        residuals = self._pooled - self._pooled.mean(axis=0)
        variance = float(np.sum(residuals**2)) * n * m / (size * (size - 1))  # of the new total
        if not variance:
            return Interval()
        cumulant = float(np.sum(residuals**3)) * n * m * (n - m)
        cumulant /= size * (size - 1) * max(size - 2, 1)
        skew = (z * z - 1) / 6 * cumulant / variance  # Cornish and Fisher
        if tasks > 1:
            variance *= max(1, estimate_variance_inflation(self._old, self._new, tasks))
        step = float(self._gaps[self._gaps > 0].min())
        radius = z * math.sqrt(variance) + step / 4
        unit = size / (n * m * tasks)
        lower, upper = (unit * (radius + max(0, sign * skew)) for sign in (1, -1))
        if self._paired:
            paired = (z * float(np.linalg.norm(self._new - self._old)) + step) / n
            lower, upper = min(lower, paired), min(upper, paired)
        return Interval(self.estimate - lower * self._scale, self.estimate + upper * self._scale)

    def compute_bounds(self, alpha: float) -> Interval:
        """Return a t interval, widened for outliers too rare to have occurred in the sample."""
        n, m, tasks = len(self._old), len(self._new), self._pooled.shape[1]
        if min(n, m) < 2:
            return self.compute_permutation_interval(alpha)
        if self._paired:
            change = self._new - self._old
            variance, freedom, span = float(change.var(ddof=1)) / n, n - 1.0, float(np.ptp(change))
        else:
            sides = self._old, self._new
            parts = [float(side.mean(axis=1).var(ddof=1)) / len(side) for side in sides]
            variance, span = sum(parts), 1.0
            squares = parts[0] ** 2 / (n - 1) + parts[1] ** 2 / (m - 1)
            freedom = variance**2 / squares if squares else math.inf
        radius = _approximate_t_quantile(alpha, freedom) * math.sqrt(variance)
        if not self._gaps.all():
            radius = math.hypot(radius, span * -math.log(alpha) / (min(n, m) * tasks))
        return Interval(self.estimate - radius * self._scale, self.estimate + radius * self._scale)


def _approximate_t_quantile(alpha: float, freedom: float) -> float:
    """Invert Wallace's normal approximation, so that the gate need not import SciPy."""
    z = -NormalDist().inv_cdf(alpha)
    if math.isinf(freedom):
        return z
    z *= (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(z * z / freedom))
