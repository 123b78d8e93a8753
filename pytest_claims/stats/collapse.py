"""New values that lie far beyond all old ones, and are too few to make a significant shift.

No test can find those without an assumption on the tails. Every function here looks for values
that are too high: negate both samples to look for the opposite.
"""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
lazy from scipy.special import bdtrc, stdtr

from pytest_claims.stats.rounding import written_places

_PLAIN_COLLAPSE = 5  # ranges
_FEWEST_REPEATS = 8
_WEIBULL_SHAPE = 0.7


def collapsed(
    old: Sequence[float], new: Sequence[float], alpha: float, tolerance: float, usual: float = 0
) -> list[int]:
    """The places of two or more new values that a wide gap parts from all other values.

    The gap is measured in ranges of those others. The more values lie beyond it, the narrower it
    may be. `usual` is the share of seeds that are known to collapse without any change.
    """
    ceiling, floor = max(old), min(*old, *new)
    beyond = sorted((value for value in new if value > ceiling), reverse=True)
    n, m = len(old), len(new)
    for k in range(len(beyond), 1, -1):
        rest = beyond[k] if k < len(beyond) else ceiling
        gap = beyond[k - 1] - rest - tolerance
        if gap <= rest - floor or n + m - k < 2:
            continue
        ranges = gap / max(rest - floor, _step(old, new))
        chance = math.comb(m, k) / math.comb(n + m, k) * _chance_of_gap(ranges, k, n + m)
        if chance <= alpha / (k * (k - 1)) and not (usual and _late_start(n, m, k, usual) > alpha):
            return [place for place, value in enumerate(new) if value > rest]
    return []


def separated(old: Sequence[float], new: Sequence[float], alpha: float, tolerance: float) -> bool:
    """Whether each new value exceeds each old one, and by enough for Student's t test."""
    n, m = len(old), len(new)
    if min(n, m) < 2 or min(new) <= max(old) + tolerance:
        return False
    norms = (math.sqrt(len(side) - 1) * statistics.stdev(side) for side in (old, new))
    spread = math.hypot(math.hypot(*norms) / math.sqrt(n + m - 2), _step(old, new) / math.sqrt(2))
    distance = statistics.fmean(new) - statistics.fmean(old) - tolerance
    return not spread or stdtr(n + m - 2, -distance / spread / math.sqrt(1 / n + 1 / m)) <= alpha


def began_to_occur(old: Sequence[float], new: Sequence[float], alpha: float) -> list[int]:
    """The places of an event that never occurred before, if it is now too frequent for that.

    Whatever the event's true rate, chance alone gives this at most `alpha` often.
    """
    places = [place for place, value in enumerate(new) if value > max(old)]
    rare = len(places) > 1 and _worst_late_start(len(old), len(new), len(places)) <= alpha
    return places if rare else []


def broke_away(old: Sequence[float], new: Sequence[float], tolerance: float) -> list[int]:
    """The places that rose by more than the old range, while most kept their own, distinct value.

    Those repeats show that the random draws are as before, so no chance is involved.
    """
    pairs, limit = list(zip(old, new, strict=False)), max(old) - min(old) + tolerance
    places = [place for place, (a, b) in enumerate(pairs) if b - a > limit]
    if not places:
        return []
    counts = Counter(old)
    repeats = sum(counts[a] == 1 and math.isclose(a, b, rel_tol=1e-6) for a, b in pairs)
    return places if repeats >= max(_FEWEST_REPEATS, len(pairs) / 2) else []


def count_collapsed(values: Sequence[float]) -> int:
    """How many values of one sample, fewer than half, lie plainly apart from the others."""
    ordered = sorted(values)
    for place in range(max(len(ordered) // 2, 3), len(ordered) - 1):
        spread = ordered[place] - ordered[0]
        if 0 < _PLAIN_COLLAPSE * spread < ordered[place + 1] - ordered[place]:
            return len(ordered) - 1 - place
    return 0


def _chance_of_gap(ranges: float, k: int, size: int) -> float:
    """That such a gap lies below the k highest of `size` values, by the likelier of two laws.

    Weibull's allows for a range that is small by chance, as skewed values often have. It is a
    power of the exponential law, whose spacings are independent. A power law of index 2 allows for
    tails so heavy that they have no variance.
    """
    as_exponential = math.pow(1 + ranges, _WEIBULL_SHAPE) - 1
    weibull = math.prod(1 / (1 + as_exponential * k / i) for i in range(k + 1, size))
    return max(weibull, math.pow(1 + ranges, -2 * k))


def _step(old: Sequence[float], new: Sequence[float]) -> float:
    """The unit in which values are counted, if ties show that there is one."""
    distinct = sorted({*old, *new})
    if len(distinct) == len(old) + len(new):
        return 0.0
    if min(old) == max(old) and min(new) == max(new):  # the change itself may be many steps
        return math.pow(10, -max(map(written_places, distinct)))
    return min(b - a for a, b in pairwise(distinct))


def _late_start(n: int, m: int, k: int, rate: float) -> float:
    """The chance that an event occurs in none of n seeds, and then in k or more of m."""
    return float((1 - rate) ** n * bdtrc(k - 1, m, rate))


@cache
def _worst_late_start(n: int, m: int, k: int) -> float:
    return max(
        _late_start(n, m, k, rate) for rate in k / (n + m) * np.linspace(0.5, 1.1, 25) if rate < 1
    )
