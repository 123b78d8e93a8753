"""The interval for an interquartile mean.

The IQM is the average of the quantile function from 1/4 to 3/4, so each end of its interval is the
average of a confidence bound for those quantiles (as in Woodruff's method). Unlike a t interval on
the winsorised variance, that follows skewed and tied scores.
"""

import math
from statistics import NormalDist

import numpy as np
lazy from scipy.special import stdtrit

from pytest_claims.declare.regions import Interval
from pytest_claims.declare.returns import Array

_MIN_SCORE_COUNT = 3


def compute_iqm_interval(arm: Array, alpha: float) -> Interval:
    """Return the interval for the IQM of `arm`, [runs, tasks], with the error `alpha` per end."""
    run_count, task_count = arm.shape
    if run_count < 2 or arm.size < _MIN_SCORE_COUNT:
        return Interval()
    ordered = np.sort(arm, axis=None)
    if not (score_range := float(ordered[-1] - ordered[0])):
        return Interval(float(ordered[0]), float(ordered[0]))
    t = float(-stdtrit(run_count - 1, alpha))
    if task_count == 1:
        z2 = NormalDist().inv_cdf(alpha) ** 2 / run_count
    else:
        z2 = t**2 / _estimate_effective_size(arm)
    # Score i is a lower bound for the quantiles above Wilson's upper bound for the share below it.
    shares = np.arange(arm.size) / arm.size
    starts = (shares + z2 / 2 + np.sqrt(z2 * (shares * (1 - shares) + z2 / 4))) / (1 + z2)
    weights = 2 * np.diff(starts.clip(0.25, 0.75), prepend=0.25, append=0.75)
    # With under about 12 scores, none bounds the quartile: a point beyond the extreme is used.
    margin = 2 * t * score_range * float(np.std((ordered - ordered[0]) / score_range, ddof=1))
    center = ordered[arm.size // 2]
    low, high = (
        float(center + weights @ (np.append(scores[0] + offset, scores) - center))
        for scores, offset in ((ordered, -margin), (ordered[::-1], margin))
    )
    return Interval(low, high)


def _estimate_effective_size(arm: Array) -> float:
    """Return how many independent scores would vary as little as the runs' totals do (Kish)."""
    low, high = np.quantile(arm, [0.25, 0.75])
    if low == high:
        low, high = arm.min(), arm.max()
    winsorized = (arm.clip(low, high) - low) / (high - low)
    variance = float(winsorized.mean(axis=1).var(ddof=1)) / len(arm)
    return float(winsorized.var(ddof=1)) / variance if variance else math.inf
