"""What `record()` kept, regrouped from a structure per seed to a series of seeds per element."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_claims.declare.regions import Interval
from pytest_claims.stats.rounding import places
from pytest_claims.writeup import summaries

Address = tuple[int | str, ...]
"""The list indices and mapping keys that lead to an element."""


class Series:
    """One element of a recorded value, over the seeds."""

    def __init__(self, by_seed: Sequence[Any]) -> None:
        self.by_seed = by_seed
        """With None where a seed gave nothing, or no finite number."""
        self.items = [item for item in by_seed if item is not None]
        self.seeds = len(by_seed)
        self.numeric = bool(self.items) and str not in map(type, self.items)

    @property
    def flaw(self) -> str | None:
        """Why no one value can stand for all the seeds."""
        if missing := self.seeds - len(self.items):
            return f"is missing or not finite in {missing} of {self.seeds} seeds"
        if not self.numeric and len(set(self.items)) != 1:
            return "is text that differs between seeds"
        return None

    @property
    def median(self) -> float:
        return float(statistics.median(self.items))

    @property
    def range(self) -> Interval:
        return Interval(float(min(self.items)), float(max(self.items)))

    def decimals(self, summary: float) -> int:
        """Enough for two digits of the range; none where counts are summed up by a count."""
        if all(number % 1 == 0 for number in (summary, *self.items)):
            return 0
        return places(summary, self.range)

    @property
    def sd_decimals(self) -> int:
        """Enough for two digits of the sd, or for a mean that has none."""
        centre = summaries.mean(self.items)
        spread = summaries.sd(self.items) if len(self.items) > 1 else 0
        return places(centre, Interval(centre - spread / 2, centre + spread / 2))


def elements(per_seed: Sequence[Any]) -> dict[Address, Series]:
    """Every element that any seed has: in numerical order, and then by name."""
    found: dict[Address, list[Any]] = defaultdict(lambda: [None] * len(per_seed))
    for seed, value in enumerate(per_seed):
        for address, item in _leaves(value, ()):
            found[address][seed] = item
    return {
        address: Series(found[address])
        for address in sorted(found, key=lambda address: [_rank(step) for step in address])
        if address or len(found) == 1  # a seed that recorded nothing is no element of its own
    }


def label(name: str, address: Address) -> str:
    return name + "".join(f"[{step}]" for step in address)


def setting(step: int | str) -> float | None:
    """The number that an index or key stands for, if it is one."""
    try:
        number = float(step)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _rank(step: int | str) -> tuple[float, str]:
    if (number := setting(step)) is not None:
        return number, ""
    return math.inf, re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(step))


def _leaves(value: Any, address: Address) -> Iterator[tuple[Address, Any]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*address, step))
    else:
        yield address, value
