"""What a citation gives: numbers and words, not yet rounded or typeset."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from math import isfinite
from typing import NamedTuple

from pytest_claims.declare.regions import Interval
from pytest_claims.stats.rounding import fixed

DIGITS = range(7)
"""The numbers of decimals that an author may ask for."""


class Style(NamedTuple):
    """How an author wants numbers written."""

    digits: int | None = None
    percent: bool = False
    plain: bool = False


DEFAULT = Style()


class Number(NamedTuple):
    value: float
    decimals: int
    """How many it shows by default."""
    rounding: str = ROUND_HALF_EVEN

    def written(self, style: Style = DEFAULT) -> str:
        """The bare numeral, without a percent sign."""
        value, decimals = self.value, self.decimals
        if style.percent:
            value, decimals = float(Decimal(repr(value)).scaleb(2)), max(0, decimals - 2)
        return fixed(value, decimals if style.digits is None else style.digits, self.rounding)


def ends(interval: Interval, decimals: int) -> tuple[Number, Number]:
    """The ends of an interval, which rounding can only widen."""
    low, high = interval
    return Number(low, decimals, ROUND_FLOOR), Number(high, decimals, ROUND_CEILING)


class Value(NamedTuple):
    """Numbers set in a pattern such as `{} ± {}`, and then words. Either may be absent."""

    pattern: str = ""
    numbers: tuple[Number, ...] = ()
    words: str = ""
    sample: tuple[float, ...] = ()
    """The number per seed that the first number summarises."""

    @property
    def has_plain(self) -> bool:
        """Whether one finite number can stand for it."""
        return self.pattern.startswith("{}") and isfinite(self.numbers[0].value)

    def numerals(self, style: Style = DEFAULT, *, unit: bool = True) -> str:
        """Its numbers as text. Without `unit`, percentages have no sign."""
        if style.plain:
            return self.numbers[0].written(style)
        sign = "%" if style.percent and unit else ""
        return self.pattern.format(
            *(each.written(style) + sign * isfinite(each.value) for each in self.numbers)
        )

    def remarking(self, *remarks: str) -> Value:
        """The same, followed by those remarks that are not empty, in parentheses."""
        words = self.words
        if self.numbers and words:  # earlier remarks
            remarks, words = (*remarks, words[1:-1]), ""
        said = "; ".join(filter(None, remarks))
        return self._replace(words=f"{words} ({said})".strip()) if said else self

    def __str__(self) -> str:
        return f"{self.numerals()} {self.words}".strip()


def single(number: float, decimals: int = 0, sample: tuple[float, ...] = ()) -> Value:
    return Value("{}", (Number(number, decimals),), sample=sample)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
