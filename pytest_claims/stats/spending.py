"""How an error allowance is shared among the looks at a growing sample (Lan and DeMets).

A look at n seeds uses the fixed-size interval at a level of its own. The levels are such that,
for normal values and the t interval, the chance of a miss at any look so far is just what has been
spent so far. Ranks and counts move in steps, and miss less often; the tests check that they do.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
lazy from scipy.special import stdtr, stdtrit

from pytest_claims.declare.claims import SEED_LIMIT
from pytest_claims.declare.returns import Array

_EVERY_SEED = 100  # beyond this, a look comes when the sample has grown by a quarter
_FIRST_LOOK, _HALF_SPENT = 5, 25  # the seeds at which these happen for a claim without a plan
_SCORES = np.linspace(-4, 8.5, 400)
_NODES = (np.arange(96) + 0.5) / 48 - 1


@cache
def levels(alpha: float, planned: tuple[int, int] | None, luck: float) -> dict[int, float]:
    """For one end of an interval, the level of each look, by its number of seeds.

    n seeds can show nothing rarer than `luck`ⁿ, so a plan spends its error evenly over the seeds
    after those that could have shown nothing, and the first look waits until enough is spent.
    """
    fewest, last = planned or (_FIRST_LOOK, SEED_LIMIT)
    if fewest == last:
        return {last: alpha}

    def first(is_enough: Callable[[int], bool], start: int) -> int:
        return next(filter(is_enough, range(start, last)), last)

    idle = min(max(fewest - 1, first(lambda n: luck**n <= alpha, 1)), last - 1)

    def spent(n: int) -> float:
        return alpha * ((n - idle) / (last - idle) if planned else n / (n + _HALF_SPENT))

    n = first(lambda n: luck**n <= spent(n), idle + 1)
    found, missed = {n: spent(n)}, np.zeros_like(_SCORES)
    while n < last:
        before, n = n, n + 1 if n < _EVERY_SEED else min(last, n * 5 // 4)
        found[n] = spent(n) - spent(before)
        if n <= _EVERY_SEED:  # a miss that an earlier look has paid for costs nothing more
            missed = _missed_before(n, missed, found[before])
            found[n] = _level_that_adds(found[n], n, missed)
    return found


def _t_grid(n: int) -> Array:
    """Values of the t statistic of n seeds, about as rare as `_SCORES` are for a normal one."""
    return np.asarray(np.sign(_SCORES) * np.sqrt((n - 1) * np.expm1(_SCORES**2 / (n - 1))))


def _missed_before(n: int, missed: Array, level: float) -> Array:
    """For each t of n seeds, the chance that an earlier look missed; from the same for n - 1.

    Given t, the residuals point anywhere on their sphere. So the last of them, as a share of its
    largest possible size, is sin φ, where φ has the density cosⁿ⁻³ φ. That gives the t before it.
    """
    angles = _NODES * min(math.pi / 2, 5 / math.sqrt(n - 2))
    weights = np.cos(angles) ** (n - 3)
    earlier = (_t_grid(n)[:, None] - np.sin(angles)) / np.cos(angles) * math.sqrt((n - 2) / n)
    inside = np.interp(earlier, _t_grid(n - 1), missed)
    chances = np.where(earlier >= -stdtrit(n - 2, level), 1.0, inside)
    return np.asarray((chances * weights).sum(axis=1) / weights.sum())


def _level_that_adds(error: float, n: int, missed: Array) -> float:
    """The level at which a look at n seeds is the first to miss with the chance `error`."""
    tails, fresh = stdtr(n - 1, -_t_grid(n))[::-1], 1 - missed[::-1]
    added = np.cumsum(np.diff(tails, prepend=0) * np.append(1, (fresh[1:] + fresh[:-1]) / 2))
    return float(np.interp(error, np.append(0, added), np.append(0, tails)))
