"""What a reader should know about a sample before they cite it. Needs the standard library only."""

import math
import statistics
from collections.abc import Sequence

from pytest_claims.declare.claims import Claim

_FALSE_ALARMS = 0.01


def cautions(claim: Claim, values: Sequence[float]) -> list[str]:
    """A sentence for each way in which `values` would mislead as the claim's evidence."""
    found = []
    if identical(claim, values):
        unit = "runs" if claim.seedless else "seeds"
        found.append(f"all {len(values)} {unit} gave one result, the same value {values[0]:.6g}")
    if mean_disagrees(claim, values):
        found.append(
            f"the median is {statistics.median(values):.4g} but the mean is "
            f"{_mean(values):.4g}: only one of them is {claim.region}"
        )
    if not claim.seedless:  # one list of existing runs may hold several tasks
        found += doubts(claim, values)
    return found


def identical(claim: Claim, values: Sequence[float]) -> bool:
    """Whether several seeds all gave one number. That all of them pass is nothing odd."""
    return claim.statistic != "rate" and len(values) > 1 and min(values) == max(values)


def mean_disagrees(claim: Claim, values: Sequence[float]) -> bool:
    """Whether a claim about typical values has just one of their median and mean in its region."""
    if claim.statistic not in ("median", "shift") or claim.region is None or not values:
        return False
    median, mean = statistics.median(values), _mean(values)
    return (median in claim.region) != (mean in claim.region) and not math.isclose(median, mean)


def doubts(claim: Claim, values: Sequence[float]) -> list[str]:
    """A sentence if the claim takes `values` to be normal, and they do not look it."""
    if not claim.normal or len(values) < 3 or min(values) == max(values):
        return []
    n, mean = len(values), _mean(values)
    length = math.hypot(*(value - mean for value in values))
    residuals = [(value - mean) / length for value in values]
    furthest = max(range(n), key=lambda i: abs(residuals[i]))
    if _lies_far_out(residuals[furthest], n):
        sign = f"{values[furthest]:.4g} lies far from the other values"
    elif _is_skewed(residuals):
        sign = "the values are skewed"
    else:
        return []
    return [f"the assumption normal=True looks false, as {sign}: use median=, or bounds="]


def _mean(values: Sequence[float]) -> float:
    return math.fsum(value / len(values) for value in values)  # the sum itself might overflow


def _lies_far_out(residual: float, n: int) -> bool:
    """Grubbs's test, with Wallace's normal approximation to the t distribution."""
    df, rest = n - 2, 1 - residual**2 * n / (n - 1)  # the share of the variance left without it
    if rest < 1e-12:  # the others are equal, as two coarse scores often are
        return n > 3
    z = (8 * df + 1) / (8 * df + 3) * math.sqrt(-df * math.log(rest))
    return n * math.erfc(z / math.sqrt(2)) < _FALSE_ALARMS


def _is_skewed(residuals: list[float]) -> bool:
    """Whether the skewness is over three and a half of its standard errors from zero."""
    n = len(residuals)
    skewness = math.sqrt(n) * math.fsum(residual**3 for residual in residuals)
    return abs(skewness) > 3.5 * math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
