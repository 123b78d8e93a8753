"""Numbers written to the precision that their interval warrants."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from pytest_claims.declare.regions import Interval

SIGNIFICANT = 4
_MOST_ZEROS = 6  # a smaller number gets an exponent
_EXACT = Context(prec=1000)


def places(estimate: float, interval: Interval) -> int:
    """The decimals that show two digits of the interval's width.

    A narrow interval far from zero gets no more than four significant digits.
    """
    size = max(abs(number) for number in (estimate, *interval) if math.isfinite(number))
    most = SIGNIFICANT - 1 - _magnitude(size) if size else 0
    width = interval.high - interval.low
    if 0 < width < math.inf:
        return max(0, min(most, 1 - _magnitude(width)))
    return written_places(float(fixed(estimate, max(0, most))))


def written_places(number: float) -> int:
    """The decimals that write `number` in full."""
    return max(0, -int(Decimal(repr(number)).normalize(_EXACT).as_tuple().exponent))


def fixed(number: float, decimals: int, rounding: str = ROUND_HALF_EVEN) -> str:
    if math.isinf(number):
        return "∞" if number > 0 else "-∞"
    rounded = Decimal(repr(number)).quantize(Decimal(1).scaleb(-decimals), rounding, _EXACT)
    if decimals > _MOST_ZEROS and rounded.adjusted() < -_MOST_ZEROS:
        return f"{rounded:e}" if rounded else "0"
    return f"{rounded if rounded else abs(rounded):f}"


def outwards(interval: Interval, decimals: int) -> tuple[str, str]:
    """The ends of an interval, rounded so that it only grows."""
    return fixed(interval.low, decimals, ROUND_FLOOR), fixed(interval.high, decimals, ROUND_CEILING)


def with_interval(estimate: float, interval: Interval) -> str:
    decimals = places(estimate, interval)
    return f"{fixed(estimate, decimals)} [{', '.join(outwards(interval, decimals))}]"


def _magnitude(number: float) -> int:
    return math.floor(math.log10(number))
