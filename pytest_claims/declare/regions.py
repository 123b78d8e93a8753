"""Where a claim says that its statistic lies."""

import math
from decimal import Decimal
from numbers import Real
from typing import Literal, NamedTuple

from msgspec import Struct

from pytest_claims.errors import ClaimsError


class Interval(NamedTuple):
    """A closed interval, whose ends may be infinite."""

    low: float = -math.inf
    high: float = math.inf


CHANCES = Interval(0.0, 1.0)


class Region(Struct, frozen=True, omit_defaults=True):
    """A strict half-line (`above`, `below`) or a closed interval (`between`, `near`)."""

    kind: Literal["above", "below", "between", "near"]
    low: float | None = None
    high: float | None = None

    @property
    def closed(self) -> Interval:
        """The same set of floats, as a closed interval."""
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        if self.kind == "above":
            return Interval(math.nextafter(low, math.inf), high)
        if self.kind == "below":
            return Interval(low, math.nextafter(high, -math.inf))
        return Interval(low, high)

    def __contains__(self, value: float) -> bool:
        return self.covers(Interval(value, value))

    def covers(self, interval: Interval) -> bool:
        low, high = self.closed
        return low <= interval.low and interval.high <= high

    def misses(self, interval: Interval) -> bool:
        low, high = self.closed
        return interval.high < low or high < interval.low

    def distance(self, value: float) -> float:
        """How far `value` lies outside; inside, minus its distance to the nearest end."""
        low, high = self.closed
        return max(low - value, value - high)

    def __str__(self) -> str:
        if self.low is None:
            return f"< {self.high:.12g}"
        if self.high is None:
            return f"> {self.low:.12g}"
        if self.kind == "between":
            return f"{self.low:.12g} to {self.high:.12g}"
        low, high = _decimal(self.low), _decimal(self.high)
        return f"{float((low + high) / 2):.12g} ± {float((high - low) / 2):.6g}"


def above(x: float) -> Region:
    """Strictly more than `x`."""
    return Region("above", low=finite(x, "above()"))


def below(x: float) -> Region:
    """Strictly less than `x`."""
    return Region("below", high=finite(x, "below()"))


def between(low: float, high: float) -> Region:
    """From `low` to `high`, both included."""
    if finite(low, "between()") > finite(high, "between()"):
        raise ClaimsError(f"between({low}, {high}) is empty: give the lower end first")
    return Region("between", float(low), float(high))


def near(x: float, tolerance: float) -> Region:
    """At most `tolerance` away from `x`."""
    # In decimal, so that near(0.3, 0.1) ends on 0.2 and 0.4 as written.
    centre, radius = _decimal(finite(x, "near()")), _decimal(finite(tolerance, "near()"))
    if radius < 0:
        raise ClaimsError(f"near({x}, {tolerance}) is empty: give a tolerance of 0 or more")
    return Region("near", float(centre - radius), float(centre + radius))


def finite(number: object, where: str) -> float:
    if isinstance(number, bool) or not isinstance(number, Real) or not math.isfinite(number):
        raise ClaimsError(f"{where} takes a finite number, not {number!r}")
    return float(number)


def _decimal(number: float) -> Decimal:
    return Decimal(repr(number))
