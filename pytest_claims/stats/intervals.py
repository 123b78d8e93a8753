"""Intervals for a number of values that was fixed in advance. Each end is wrong α of the time.

An arm is an array of [runs, tasks]. The scores of one run may depend on each other, so the run is
the unit of sampling. Two arms are independent, and the interval is for the first minus the second.
The distributions come from scipy.special, which loads in a fraction of the time of scipy.stats; the
tests compare the two.
"""

import math
from bisect import bisect_left
from functools import lru_cache
from statistics import NormalDist

import numpy as np
lazy from scipy.special import bdtr, betaincinv, stdtrit

from pytest_claims.declare.claims import Claim
from pytest_claims.declare.regions import CHANCES, Interval
from pytest_claims.declare.returns import Array
from pytest_claims.stats import betting
from pytest_claims.stats.estimates import estimate, level, mean, won
from pytest_claims.stats.iqm import compute_iqm_interval
from pytest_claims.stats.precision import snap_to_threshold
from pytest_claims.stats.ranks import Pairs


def fixed_interval(claim: Claim, arms: list[Array], alpha: float) -> Interval:
    """The interval for the claim's statistic, of one arm or between two."""
    if claim.statistic == "shift":
        ends = _pairs(arms).interval(alpha)  # averages of scores, which rounding can move
        return Interval(*(snap_to_threshold(claim, end) for end in ends))
    if claim.statistic == "wins" and len(arms) == 2:
        return _wins_interval(*arms, alpha=alpha)
    if claim.statistic == "iqm":
        return _compute_iqm_interval(claim, arms, alpha)
    if claim.normal or claim.is_measure:
        return _t_interval(claim, arms, alpha)
    if len(arms) == 2:  # an end holds if one end of each arm's own interval does
        first, second = (fixed_interval(claim, [arm], 1 - math.sqrt(1 - alpha)) for arm in arms)
        return Interval(first.low - second.high, first.high - second.low)
    has_tasks = arms[0].shape[1] > 1
    if claim.bounds or (has_tasks and claim.statistic == "rate"):
        return _bounded_interval(arms[0].mean(axis=1), Interval(*claim.bounds or CHANCES), alpha)
    values = arms[0].ravel()
    if has_tasks:
        low = _find_lower_quantile_bound(arms[0], level(claim), alpha)
        return Interval(low, -_find_lower_quantile_bound(-arms[0], 1 - level(claim), alpha))
    if claim.statistic in ("median", "quantile"):
        return _order_statistics(np.sort(values), level(claim), alpha)
    passes = won(values) if claim.statistic == "wins" else values
    return _clopper_pearson(float(passes.sum()), len(passes), alpha)


def arms_estimate(claim: Claim, arms: list[Array]) -> float:
    """The number that `fixed_interval` is an interval for."""
    if claim.statistic == "shift":
        return _pairs(arms).median()
    if len(arms) == 1:
        return estimate(claim, arms[0])
    if claim.statistic == "wins":
        return mean(_placements(*arms).ravel())
    return estimate(claim, arms[0]) - estimate(claim, arms[1])


def fixed_method(claim: Claim, *, two_arms: bool = False, tasks: int = 1) -> str:
    """The name of the method that `fixed_interval` uses."""
    by_run = ", with the run as the unit" if tasks > 1 else ""
    averaged = ", on each run's mean over tasks" if tasks > 1 else ""
    if claim.statistic == "shift":
        kind = "rank-sum" if two_arms else "signed-rank"
        return f"{kind} interval{averaged}, assuming {'a pure shift' if two_arms else 'symmetry'}"
    if claim.statistic == "iqm":
        return f"approximate interval from bounds on the middle quantiles{by_run}"
    if claim.statistic == "wins" and two_arms:
        return f"approximate score interval for the chance of a win{by_run}"
    if claim.normal or claim.is_measure:
        kind = "Welch's approximate t" if two_arms else "t"
        return f"{kind} interval{averaged}, assuming normal values"
    each = " of each arm" if two_arms else ""
    if claim.bounds:
        return f"betting interval for the bounded mean{each}{averaged}"
    if tasks > 1:
        return f"betting interval for the {claim.statistic_name}{each}{by_run}"
    if claim.statistic in ("median", "quantile"):
        return f"order statistics for the {claim.statistic_name}{each}"
    return "Clopper-Pearson interval"


def _pairs(arms: list[Array]) -> Pairs:
    return Pairs(*(arm.mean(axis=1) for arm in arms))


def _t_interval(claim: Claim, arms: list[Array], alpha: float) -> Interval:
    """Student's interval on each run's mean over tasks, or for two arms Welch's."""
    if min(map(len, arms)) < 2:
        return Interval()
    centre = arms_estimate(claim, arms)
    radius = _compute_t_radius([(arm - arm[0]).mean(axis=1) for arm in arms], alpha)
    return Interval(centre - radius, centre + radius)


def _compute_t_radius(samples: list[Array], alpha: float) -> float:
    """Return the radius for a sum of the means of `samples`, with Satterthwaite's df."""
    # hypot scales its arguments, whose squares could underflow or overflow.
    errors = [math.hypot(*(s - s.mean())) / math.sqrt(len(s) * (len(s) - 1)) for s in samples]
    if not (error := math.hypot(*errors)):
        return 0.0
    shares = zip(errors, samples, strict=True)
    freedom = 1 / sum((part / error) ** 4 / (len(sample) - 1) for part, sample in shares)
    return float(-stdtrit(freedom, alpha)) * error


def _compute_iqm_interval(claim: Claim, arms: list[Array], alpha: float) -> Interval:
    """Two arms' distances from estimate to end add in quadrature (Zou and Donner)."""
    lower_radii, upper_radii = [], []
    for index, arm in enumerate(arms):
        own, (low, high) = estimate(claim, arm), compute_iqm_interval(arm, alpha)
        lower, upper = max(own - low, 0), max(high - own, 0)
        lower_radii.append(upper if index else lower)
        upper_radii.append(lower if index else upper)
    centre = arms_estimate(claim, arms)
    return Interval(centre - math.hypot(*lower_radii), centre + math.hypot(*upper_radii))


def _find_lower_quantile_bound(arm: Array, q: float, alpha: float) -> float:
    """Return the largest score that is shown to be at most the `q` quantile of all scores.

    The share of a run's scores that reach a point above the quantile has a mean of at most 1 - q.
    """

    def is_undecided(score: float) -> bool:
        gains = betting.log_gains((arm >= score).mean(axis=1), 1 - q).sum(axis=0)
        return bool(betting.log_wealth(gains) < -math.log(alpha))

    scores = np.unique(arm)
    count = bisect_left(scores, True, key=is_undecided)
    return float(scores[count - 1]) if count else -math.inf


def _wins_interval(first: Array, second: Array, *, alpha: float) -> Interval:
    """Wilson's interval, for as many trials as would give the variance of Brunner and Munzel.

    The variance is never more than that of a trial for each run of the smaller arm (Birnbaum and
    Klose). That bound stands in where the arms do not overlap, and so show no variance.
    """
    tasks, fewer = first.shape[1], min(len(first), len(second))
    if fewer < 2:
        return CHANCES
    placements = [_placements(*pair).mean(axis=1) for pair in ((first, second), (second, first))]
    chance, z = float(placements[0].mean()), -NormalDist().inv_cdf(alpha)
    if tasks == 1:
        radius = z * math.sqrt(sum(each.var(ddof=1) / len(each) for each in placements))
    else:  # means over tasks are nearly normal, and their variance comes from few runs
        radius = _compute_t_radius(placements, alpha)
    z2 = z**2 / fewer
    if radius > 1e-12:
        z2 = min(z2, radius**2 / (chance * (1 - chance)))
    step = 1 / (2 * len(first) * len(second) * tasks)  # the continuity correction

    def lower(p: float) -> float:
        p -= step
        return (p + z2 / 2 - math.sqrt(z2 * (p * (1 - p) + z2 / 4))) / (1 + z2) if p > 0 else 0.0

    return Interval(lower(chance), 1 - lower(1 - chance))


def _placements(arm: Array, other: Array) -> Array:
    """For each score, the share of the other arm's on that task that it beats. A tie is half."""
    beaten = [
        theirs.searchsorted(ours, "left") + theirs.searchsorted(ours, "right")
        for ours, theirs in zip(arm.T, np.sort(other, axis=0).T, strict=True)
    ]
    return np.asarray(np.transpose(beaten) / (2 * len(other)))


def _bounded_interval(values: Array, bounds: Interval, alpha: float) -> Interval:
    width = bounds.high - bounds.low
    scaled = (values - bounds.low) / width
    low, high = betting.final_bound(scaled, alpha), betting.final_bound(1 - scaled, alpha)
    return Interval(bounds.low + width * low, bounds.high - width * high)


def _order_statistics(ordered: Array, q: float, alpha: float) -> Interval:
    low, high = (_critical_count(len(ordered), share, alpha) for share in (q, 1 - q))
    return Interval(
        float(ordered[low - 1]) if low else -math.inf, float(ordered[-high]) if high else math.inf
    )


@lru_cache(maxsize=4096)
def _critical_count(trials: int, chance: float, alpha: float) -> int:
    """The largest k for which fewer than k successes come at most `alpha` often."""
    too_likely = alpha * (1 + 1e-9)
    return bisect_left(
        range(trials), True, key=lambda k: bool(bdtr(k, trials, chance) > too_likely)
    )


def _clopper_pearson(passes: float, trials: int, alpha: float) -> Interval:
    """An odd half of a pass, from a tie, counts against each end."""

    def lower(count: int) -> float:
        return float(betaincinv(count, trials - count + 1, alpha)) if count else 0.0

    return Interval(lower(math.floor(passes)), 1 - lower(math.floor(trials - passes)))
