"""How far values moved, by tests that assume nothing of their distribution.

Each function gives the change from `old` to `new`, with an interval that is wrong on each side at
most `alpha` often.
"""

import math
import operator
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate, count
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_claims.declare.regions import Interval

Floats = NDArray[np.float64]

MOST_PAIRS = 1000
_SHARE = 7 / 16  # of the error, for each of two main tests
_MOST_DIFFERENCES = MOST_PAIRS**2
_MOST_FOR_EXACT = 2000  # differences; beyond, the normal law errs on the safe side


def shift(old: Sequence[float], new: Sequence[float], alpha: float) -> tuple[float, Interval]:
    """For values by seed, whether or not a seed's new value resembles its old one.

    Three tests share the error. Pairs show a small change that all seeds have in common. Where
    the values were drawn anew, comparing each with all others shows more. Counting those beyond
    the other side's extreme shows a shift even if a few seeds collapse on both sides.
    """
    old, new = old[:MOST_PAIRS], new[:MOST_PAIRS]
    estimate, paired = paired_shift(old, new, alpha * _SHARE)
    _, independent = independent_shift(old, new, alpha * _SHARE)
    exceeding = _exceedance_interval(old, new, alpha * (1 - 2 * _SHARE))
    low = max(paired.low, independent.low, exceeding.low)
    high = min(paired.high, independent.high, exceeding.high)
    return estimate, Interval(min(low, estimate), max(high, estimate))


def paired_shift(
    old: Sequence[float], new: Sequence[float], alpha: float
) -> tuple[float, Interval]:
    """The Hodges-Lehmann estimate of the differences, with Wilcoxon's signed-rank interval.

    Seeds that did not move say nothing of the direction. They are left out, and the result is
    scaled by the share that moved.
    """
    pairs = min(len(old), len(new), MOST_PAIRS)
    moved = np.array([b - a for a, b in zip(old[:pairs], new, strict=False) if a != b])
    if not moved.size:
        return 0.0, Interval()
    first, second = _pairs_of(moved.size)
    averages = (moved[first] + moved[second]) * (moved.size / pairs / 2)
    return _middle(averages, _signed_rank_limit(moved.size, alpha))


def independent_shift(
    old: Sequence[float], new: Sequence[float], alpha: float, tasks: int = 1
) -> tuple[float, Interval]:
    """The median of all differences within a task, with the interval of Mann and Whitney's test.

    The values are runs × tasks, row after row. Where a run's scores move together, as those of
    one model on several tasks do, the interval is widened to match, and is approximate.
    """
    before, after = _by_task(old, tasks), _by_task(new, tasks)
    differences = (after[:, None] - before).ravel()
    n, m = len(before), len(after)
    k = _rank_sum_limit(n, m, tasks, alpha)
    if tasks > 1 and (inflation := estimate_variance_inflation(old, new, tasks)) > 1:
        k = min(k, _normal_rank_sum_limit(n, m, tasks, alpha, inflation))
    return _middle(differences, k)


def rate_shift(
    old: Sequence[float], new: Sequence[float], alpha: float, *, paired: bool
) -> tuple[float, Interval]:
    """For passes and failures.

    Fisher's exact test and, for pairs, McNemar's decide whether the interval holds zero, and share
    the error. Its ends are otherwise Newcombe's approximation.
    """
    old, new = (
        each[:MOST_PAIRS] if paired else _by_task(each, 1).ravel().tolist() for each in (old, new)
    )
    n, m, was, now = len(old), len(new), int(sum(old)), int(sum(new))
    estimate = now / m - was / n
    test_alpha = alpha * _SHARE if paired else alpha
    if 1 / math.comb(n + m, n) > alpha * _SHARE:
        return estimate, Interval()
    before, after = _wilson(was, n, alpha), _wilson(now, m, alpha)
    low = estimate - math.hypot(now / m - after.low, before.high - was / n)
    high = estimate + math.hypot(after.high - now / m, was / n - before.low)
    steps = [b - a for a, b in zip(old, new, strict=False) if paired and a != b]
    against = sum(step * estimate <= 0 for step in steps)
    counts = (now, m, was, n) if estimate < 0 else (was, n, now, m)
    if min(_fisher(*counts), _sign_test(against, len(steps))) > test_alpha:
        return estimate, Interval(min(low, 0), max(high, 0))
    step = min(1 / m, abs(estimate))
    return estimate, Interval(low, min(high, -step)) if estimate < 0 else Interval(
        max(low, step), high
    )


def pairs_for_power(alpha: float) -> int:
    """Enough pairs for a clear shift to show even if a few of them move the other way."""
    return max(16, math.ceil(-math.log2(alpha)) + 4)


def fewest_to_bound(alpha: float) -> int:
    """The fewest seeds or runs on each side for which the intervals here have ends."""
    return next(n for n in count(1) if math.comb(2 * n, n) >= 1 / (alpha * _SHARE))


def _exceedance_interval(old: Sequence[float], new: Sequence[float], alpha: float) -> Interval:
    """The shifts that leave few of either side's values beyond all of the other's (Rosenbaum)."""
    low, high = Interval()
    before, after = sorted(old), sorted(new)
    if k := _exceedance_limit(len(new), len(old), alpha / 2):
        low, high = after[-k] - before[-1], after[k - 1] - before[0]
    if k := _exceedance_limit(len(old), len(new), alpha / 2):
        low, high = max(low, after[0] - before[k - 1]), min(high, after[-1] - before[-k])
    return Interval(low, high)


@cache
def _exceedance_limit(n: int, others: int, alpha: float) -> int:
    """The least k for which the k highest are all among the n at most `alpha` often, or 0."""
    chances = accumulate(((n - i) / (n + others - i) for i in range(n)), operator.mul)
    return next((k for k, chance in enumerate(chances, 1) if chance <= alpha), 0)


def _middle(differences: Floats, k: int) -> tuple[float, Interval]:
    """The median, and the k-th from each end."""
    differences.sort()
    half = differences.size // 2
    median = (differences.item(half) + differences.item(-1 - half)) / 2
    return median, Interval(differences.item(k - 1), differences.item(-k)) if k else Interval()


def _by_task(values: Sequence[float], tasks: int) -> Floats:
    """Runs × tasks. Of too many runs, evenly spaced quantiles stand for all."""
    runs = np.array(values, float).reshape(-1, tasks)
    most = max(2, math.isqrt(_MOST_DIFFERENCES // tasks))
    if len(runs) <= most:
        return runs
    return np.quantile(runs, (np.arange(most) + 0.5) / most, axis=0, method="inverted_cdf")


@lru_cache(maxsize=32)
def _pairs_of(n: int) -> tuple[NDArray[np.intp], ...]:
    return np.triu_indices(n)


@cache
def _signed_rank_limit(n: int, alpha: float) -> int:
    """The largest k for which n random signs give a rank sum below k at most `alpha` often."""
    if n * (n + 1) // 2 > _MOST_FOR_EXACT:
        return _normal_limit(n * (n + 1) / 4, n * (n + 1) * (2 * n + 1) / 24, alpha)
    chance = np.zeros(n * (n + 1) // 4 + 1)
    chance[0] = 1.0
    for rank in range(1, n + 1):
        chance[rank:] += chance[:-rank].copy()
        chance /= 2
    return int(np.searchsorted(chance.cumsum(), alpha, side="right"))


@cache
def _rank_sum_limit(n: int, m: int, tasks: int, alpha: float) -> int:
    """The largest k for which fewer than k differences are positive at most `alpha` often."""
    if n * m * tasks > _MOST_FOR_EXACT:
        return _normal_rank_sum_limit(n, m, tasks, alpha)
    orders = [1] + [0] * (n * m)  # by that count: the coefficients of a Gaussian binomial
    for i in range(1, min(n, m) + 1):
        for u in range(n * m, max(n, m) + i - 1, -1):
            orders[u] -= orders[u - max(n, m) - i]
        for u in range(i, n * m + 1):
            orders[u] += orders[u - i]
    one_task, chance = np.array(orders, float) / math.comb(n + m, n), np.ones(1)
    for _ in range(tasks):
        chance = np.convolve(chance, one_task)
    return int(np.searchsorted(chance.cumsum(), alpha, side="right"))


def _normal_rank_sum_limit(n: int, m: int, tasks: int, alpha: float, inflation: float = 1) -> int:
    return _normal_limit(tasks * n * m / 2, inflation * tasks * n * m * (n + m + 1) / 12, alpha)


def estimate_variance_inflation(old: ArrayLike, new: ArrayLike, tasks: int) -> float:
    """How much more a run's total varies than it would if its tasks were independent.

    Few runs tell that poorly, so any excess is taken twice, up to that of identical tasks.
    """
    tables = (np.reshape(values, (-1, tasks)) for values in (old, new))
    deviations = np.concatenate([table - table.mean(axis=0) for table in tables])
    deviations /= np.maximum(np.abs(deviations).max(axis=0), np.finfo(float).tiny)  # underflow
    scores = deviations / np.maximum(np.linalg.norm(deviations, axis=0), np.finfo(float).tiny)
    ratio = float(np.sum(scores.sum(axis=1) ** 2) / max(np.sum(scores**2), 1))
    return min(2 * ratio - 1, tasks)


def _normal_limit(mean: float, variance: float, alpha: float) -> int:
    return max(0, math.floor(NormalDist(mean, math.sqrt(variance)).inv_cdf(alpha)))


def _wilson(passes: int, n: int, alpha: float) -> Interval:
    z = NormalDist().inv_cdf(1 - alpha)
    centre, radius = passes + z * z / 2, z * math.sqrt(passes * (n - passes) / n + z * z / 4)
    return Interval((centre - radius) / (n + z * z), (centre + radius) / (n + z * z))


@cache
def _fisher(fewer: int, n: int, more: int, m: int) -> float:
    """The chance that n of the n + m seeds hold so few of the passes."""
    ways = sum(math.comb(n, k) * math.comb(m, fewer + more - k) for k in range(fewer + 1))
    return ways / math.comb(n + m, fewer + more)


@cache
def _sign_test(against: int, n: int) -> float:
    return sum(math.comb(n, k) for k in range(against + 1)) / (1 << n)
