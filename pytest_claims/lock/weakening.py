"""Edits to a declaration that make a claim easier to satisfy, or its gate easier to pass."""

import math
from collections.abc import Iterator

from pytest_claims.declare.claims import Claim


def weakenings(old: Claim, new: Claim) -> Iterator[str]:
    """Each way in which `new` asks for less than `old`."""
    if (new.tolerance or 0) > (old.tolerance or 0):
        yield f"the tolerance was raised to {new.tolerance}"
    if old.planned_seeds and new.planned_seeds and new.planned_seeds[1] < old.planned_seeds[1]:
        yield f"the seeds were cut from {old.planned_seeds[1]} to {new.planned_seeds[1]}"
    if old.is_measure:  # whatever it has become asks for no less
        if old.better and new.direction not in (old.better, None):
            yield f"{new.direction} is now said to be better"
    elif (old.statistic, old.quantile) != (new.statistic, new.quantile):
        yield f"the statistic changed from {_statistic(old)} to {_statistic(new)}"
    elif old.region and new.region:
        # A smaller region is harder to support, and easier to refute.
        was, now = old.region, new.region
        strict, lax = (was, now) if new.expect == "refuted" else (now, was)
        if not lax.covers(strict.closed):
            yield f"the region was loosened from {was} to {now}"
        if (new.confidence or 0) < (old.confidence or 0):
            yield f"the confidence was lowered from {old.confidence} to {new.confidence}"
        if new.family_size < old.family_size:
            yield f"it shares its error with fewer claims than in the family {old.family!r}"
        low, high = new.bounds or (-math.inf, math.inf)
        if new.normal > old.normal or (
            old.bounds and (low > old.bounds[0] or high < old.bounds[1])
        ):
            yield "the claim assumes more than it did"


def _statistic(claim: Claim) -> str:
    return claim.statistic if claim.quantile is None else claim.statistic_name
