"""Floating-point rounding error: numbers that differ by no more than that count as equal."""

import math
from collections.abc import Sequence
from fractions import Fraction

from pytest_claims.declare.claims import Claim

_FLOAT32_TOLERANCE = 2.0**-20  # relative: 8 times the machine epsilon
_FLOAT64_TOLERANCE = 2.0**-44  # relative: 256 times the machine epsilon
_MAX_RESIDUE = 2.0**-18
_MAX_ITEM_COUNTS = {_FLOAT32_TOLERANCE: 200, _FLOAT64_TOLERANCE: 100_000}


def get_tolerance(*numbers: float) -> float:
    """Return the largest difference between `numbers` that rounding error explains.

    Integers are exact. A number that fills the significand of a float32, and no more, was computed
    in that precision.
    """
    if all(abs(number) < 2**53 and number % 1 == 0 for number in numbers):
        return 0.0
    return max(map(_get_relative_tolerance, numbers)) * max(map(abs, numbers))


def is_constant(values: Sequence[float]) -> bool:
    """Return whether `values` are all equal, up to rounding error."""
    low, high = min(values), max(values)
    return high - low <= get_tolerance(low, high)


def is_discrete(value: float) -> bool:
    """Return whether `value` is a count or a ratio of counts, such as an accuracy."""
    tolerance = _get_relative_tolerance(value)
    ratio = Fraction(value).limit_denominator(_MAX_ITEM_COUNTS[tolerance])
    return math.isclose(ratio, value, rel_tol=tolerance / 8)


def snap_to_threshold(claim: Claim, value: float, operands: Sequence[float] = ()) -> float:
    """Return the threshold of `claim` that `value` equals up to rounding error, or else `value`.

    If `value` is a difference, `operands` are the numbers that were subtracted, and zero is a
    threshold too.
    """
    thresholds = [0.0] if operands else []
    if claim.region and claim.statistic not in ("rate", "wins"):
        thresholds += [end for end in (claim.region.low, claim.region.high) if end is not None]
    if not thresholds or math.isinf(value):
        return value
    nearest = min(thresholds, key=lambda threshold: abs(value - threshold))
    if abs(value - nearest) <= get_tolerance(*(operands or [value])):
        return nearest
    # Subtracting numbers that differ only by rounding leaves a small multiple of their last bit.
    is_residue = abs(value) <= _MAX_RESIDUE and _fits_in_bits(value, 4)
    return nearest if is_residue and not operands and nearest == 0 else value


def _get_relative_tolerance(number: float) -> float:
    is_float32 = _fits_in_bits(number, 24) and not _fits_in_bits(number, 16)
    return _FLOAT32_TOLERANCE if is_float32 else _FLOAT64_TOLERANCE


def _fits_in_bits(number: float, bit_count: int) -> bool:
    return math.ldexp(math.frexp(number)[0], bit_count).is_integer()
