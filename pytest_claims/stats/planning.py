"""How many seeds or runs a claim takes: at the least, and if its values go on as they began."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from itertools import cycle, islice, repeat

import numpy as np
from msgspec.structs import replace

from pytest_claims.declare.claims import Claim
from pytest_claims.declare.regions import CHANCES, Interval, above, below
from pytest_claims.declare.returns import Array
from pytest_claims.stats.judge import decide, judge_at_once


def fewest_seeds(claim: Claim, limit: int) -> int | None:
    """The fewest seeds, up to `limit`, on which any values could give the expected verdict.

    A null result says something only if there could have been a verdict, so it needs either one.
    """
    return _fewest(claim, limit, _seeds_to_show)


def fewest_planned(claim: Claim, limit: int) -> int | None:
    """The same for `seeds=N`, or for one arm of existing runs: the smallest such N."""
    return _fewest(claim, limit, _size_to_show)


def seeds_to_settle(claim: Claim, values: list[float], limit: int) -> int | None:
    """How many seeds would decide the claim if further ones repeated these, up to `limit`."""
    return decide(claim, islice(cycle(values), limit)).decided_at


def size_to_settle(claim: Claim, arms: list[Array], limit: int) -> int | None:
    """The same for a fixed size, as the count of the smaller arm. Both arms grow in proportion."""
    now = min(map(len, arms))

    def settles(size: int) -> bool:
        grown = [_repeated(arm, len(arm) * size // now) for arm in arms]
        return judge_at_once(claim, grown).verdict != "inconclusive"

    return _first(settles, now + 1, limit)


def _repeated(arm: Array, size: int) -> Array:
    """`size` runs like those of `arm`, evenly from the lowest to the highest."""
    order = np.argsort(arm.reshape(len(arm), -1).sum(axis=1))
    return arm[order[(2 * np.arange(size) + 1) * len(arm) // (2 * size)]]


def _fewest(
    claim: Claim, limit: int, to_show: Callable[[Claim, float, int], int | None]
) -> int | None:
    assert claim.region is not None
    if claim.statistic in ("rate", "wins"):
        limits, best = CHANCES, Interval(-1.0 if claim.statistic == "wins" else 0.0, 1.0)
    elif claim.bounds:
        limits = best = Interval(*claim.bounds)
    else:  # a constant is the best case, and where it lies is of no account
        limits, best = Interval(), Interval(-1.0, 1.0)
    method = Claim(id="", **{name: getattr(claim, name) for name in Claim.METHOD_FIELDS})

    def to_clear(end: float | None, *, upwards: bool) -> float:
        assert end is not None
        side = (above if upwards else below)(0 if limits == Interval() else end)
        return to_show(replace(method, region=side), best[upwards], limit) or math.inf

    region, closed = claim.region, claim.region.closed
    ends = [(region.low, True)] if closed.low > limits.low else []
    ends += [(region.high, False)] if closed.high < limits.high else []
    counts = []
    if claim.expect != "refuted":  # each end must be cleared
        counts.append(max((to_clear(end, upwards=up) for end, up in ends), default=1))
    if claim.expect != "supported":  # either end may be overshot
        counts += [to_clear(end, upwards=not up) for end, up in ends]
    fewest = min(counts, default=math.inf)
    return int(fewest) if fewest <= limit else None


@cache
def _seeds_to_show(claim: Claim, constant: float, limit: int) -> int | None:
    judge = decide(claim, repeat(constant, limit))
    return judge.decided_at if judge.verdict == "supported" else None


def _size_to_show(claim: Claim, constant: float, limit: int) -> int | None:
    def shows(size: int) -> bool:
        return judge_at_once(claim, [np.full(size, constant)]).verdict == "supported"

    return _first(shows, 1, limit)


def _first(holds: Callable[[int], bool], low: int, limit: int) -> int | None:
    """The first size from `low` to `limit` for which something holds, which more sizes keep."""
    high = low
    while low <= limit:
        if holds(high):
            return bisect_left(range(high), True, low, key=holds)
        low, high = high + 1, min(2 * high, limit)
    return None
