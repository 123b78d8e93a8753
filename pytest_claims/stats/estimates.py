"""A claim's statistic, as the sample itself has it."""

import math
from collections.abc import Sequence

import numpy as np

from pytest_claims.declare.claims import Claim
from pytest_claims.declare.returns import Array
from pytest_claims.stats.ranks import Pairs


def estimate(claim: Claim, values: Sequence[float] | Array) -> float:
    """The statistic of one arm's values, or of the differences between paired arms."""
    sample = np.ravel(values)
    match claim.statistic:
        case "median" | "quantile":
            ordered, position = np.sort(sample), (len(sample) - 1) * level(claim)
            low, share = math.floor(position), position % 1
            below, above = float(ordered[low]), float(ordered[math.ceil(position)])
            return below if below == above else below * (1 - share) + above * share
        case "shift":
            return Pairs(sample).median()
        case "wins":
            return mean(won(sample))
        case "iqm":
            cut = trimmed(claim, sample.size)
            return mean(np.sort(sample)[cut : sample.size - cut])
    return mean(sample)


def mean(values: Array) -> float:
    """The mean, which for equal values is that value to the last digit."""
    return min(max(math.fsum(values) / len(values), float(values.min())), float(values.max()))


def won(differences: Array) -> Array:
    """1 where the first arm won, 0 where it lost, and a half for a tie."""
    return np.asarray(np.heaviside(differences, 0.5))


def level(claim: Claim) -> float:
    """The share of values below a median or quantile."""
    return claim.quantile or 0.5


def trimmed(claim: Claim, count: int) -> int:
    """How many of `count` values a mean leaves out at each end."""
    return count // 4 if claim.statistic == "iqm" else 0
