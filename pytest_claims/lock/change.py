"""How one column of numbers moved: a claim's values, or one of its arms."""

import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from pytest_claims.declare.regions import Interval
from pytest_claims.stats import collapse
from pytest_claims.stats.mean_change import MeanChange
from pytest_claims.stats.shift import fewest_to_bound, independent_shift, rate_shift, shift

Finding = Literal["regressed", "suspect", "improved"]

_T_SHARE = 1 / 4  # on skewed values the t test errs more often than it is allowed to
_ONE_WAY_FACTOR = 1.5  # where only one direction can fail, it takes part of the other's error


class Column(Struct, frozen=True, kw_only=True):
    """Old and new numbers, and the terms on which they are compared."""

    arm: str
    """Empty for the claim's own values."""
    old: list[float]
    new: list[float]
    kind: Literal["numbers", "passes", "fixed"]
    """A fixed number involves no chance, as a count of parameters does not."""
    paired: bool
    """Whether the numbers go by seed. If not, they are runs × tasks in any order of runs."""
    tasks: int
    wrong_ways: tuple[int, ...]
    """-1 if a fall is bad, 1 if a rise is, or both."""
    tolerance: float
    rounding: float

    @property
    def name(self) -> str:
        """As the subject of a sentence."""
        return f"the values of {self.arm}" if self.arm else "the values"

    @property
    def is_unchanged(self) -> bool:
        """Whether every number that both sides have is the same, but for rounding."""
        limit = min(self.rounding, self.tolerance)
        if self.paired:
            return all(abs(a - b) <= limit for a, b in zip(self.old, self.new, strict=False))
        if len(self.old) != len(self.new):
            return all(max(*old, *new) - min(*old, *new) <= limit for old, new in self.by_task())
        return all(
            abs(a - b) <= limit
            for old, new in self.by_task()
            for a, b in zip(sorted(old), sorted(new), strict=True)
        )

    def by_task(self, way: int = 1) -> Iterator[tuple[list[float], list[float]]]:
        """The old and new numbers of each task, signed so that a move `way` is a rise."""
        for task in range(self.tasks):
            old, new = (numbers[task :: self.tasks] for numbers in (self.old, self.new))
            yield (old, new) if way > 0 else ([-a for a in old], [-b for b in new])


class Allowance(Struct, frozen=True):
    """How often each test may raise a false alarm, on each side."""

    shift: float
    collapse: float
    rate_drop: float
    """For a rate that had no failure."""
    usual_collapses: dict[int, float] = {}
    """For each wrong way, the share of seeds that are known to collapse."""


class Change(Struct, frozen=True):
    """What the tests found in a column."""

    column: Column
    estimate: float
    interval: Interval
    seeds_needed: int
    """For the interval to have ends."""
    finding: Finding | None = None
    reason: str = ""
    places: list[int] = []
    """Of the new numbers that show it, worst first."""

    @property
    def largest_loss(self) -> float:
        """The loss beyond which the interval rules all out."""
        ends = (
            self.interval.high if way > 0 else -self.interval.low for way in self.column.wrong_ways
        )
        return max(0.0, *ends)


def find_change(column: Column, allowance: Allowance) -> Change:
    """Test a column for a shift, and then for seeds that are far worse."""
    estimate, interval = _shift(column, allowance.shift)
    needed = fewest_to_bound(allowance.shift)
    way = 1 if estimate > 0 else -1
    shifted = interval.low > column.tolerance or interval.high < -column.tolerance
    moved = f"{column.name} {'rose' if way > 0 else 'fell'}"
    significant = f"{moved} by more than the tolerance of {column.tolerance:.2g}"

    def found(finding: Finding, reason: str, places: list[int]) -> Change:
        return Change(column, estimate, interval, needed, finding, reason, places)

    if shifted and way in column.wrong_ways:
        return found("regressed", significant, _moved_most(column, way))
    for wrong_way in column.wrong_ways:
        if far := _far_worse(column, wrong_way, allowance):
            finding, reason, places = far
            return found(finding, reason, sorted(places, key=lambda i: -wrong_way * column.new[i]))
    if shifted:
        return found("improved", significant, [])
    if column.kind != "passes" and all(
        collapse.separated(old, new, allowance.collapse * _T_SHARE, column.tolerance)
        for old, new in column.by_task(way)
    ):
        return found("improved", f"{moved} far beyond all locked ones", [])
    if column.kind == "numbers" or column.tasks > 1:
        # A stated bound must hold for the mean too, which ties and outliers hide from ranks.
        low, high = _get_mean_change(column).compute_bounds(allowance.shift)
        interval = Interval(min(interval.low, low), max(interval.high, high))
    return Change(column, estimate, interval, needed)


def _shift(column: Column, alpha: float) -> tuple[float, Interval]:
    old, new = column.old, column.new
    tied_alpha = alpha * (_ONE_WAY_FACTOR if len(column.wrong_ways) == 1 else 1)
    match column.kind:
        case "fixed":
            return new[0] - old[0], Interval(new[0] - old[0], new[0] - old[0])
        case "passes" if column.tasks == 1:
            return rate_shift(
                old, new, alpha if column.paired else tied_alpha, paired=column.paired
            )
    estimate, interval = (
        shift(old, new, alpha)
        if column.paired
        else independent_shift(old, new, alpha, column.tasks)
    )
    is_significant = interval.low > column.tolerance or interval.high < -column.tolerance
    if is_significant or math.isinf(interval.high) or len({*old, *new}) == len(old) + len(new):
        return estimate, interval
    if not (change := _get_mean_change(column)).is_heavily_tied():
        return estimate, interval
    return change.estimate, change.compute_permutation_interval(tied_alpha)


def _get_mean_change(column: Column) -> MeanChange:
    """Seeds that only one side has are left out, so that the others stay paired."""
    count = min(len(column.old), len(column.new)) if column.paired else None
    return MeanChange(column.old[:count], column.new[:count], column.tasks, paired=column.paired)


def _far_worse(
    column: Column, way: int, allowance: Allowance
) -> tuple[Finding, str, list[int]] | None:
    alpha, tolerance = allowance.collapse / column.tasks, column.tolerance
    usual = allowance.usual_collapses.get(way, 0.0)
    beyond = f"far {'above' if way > 0 else 'below'} all locked ones"
    for task, (old, new) in enumerate(column.by_task(way)):
        if column.kind == "passes":
            places = collapse.began_to_occur(old, new, allowance.rate_drop)
            if len(places) / len(new) > tolerance:
                outcome = "pass" if way > 0 else "fail"
                return (
                    "suspect",
                    f"{len(places)} of {len(new)} seeds {outcome}, and none did",
                    places,
                )
            continue
        if column.paired and (places := collapse.broke_away(old, new, tolerance)):
            return "regressed", f"most seeds are as before, but {len(places)} collapsed", places
        places = collapse.collapsed(old, new, alpha, tolerance, usual)
        if not places and collapse.separated(old, new, alpha * _T_SHARE, tolerance):
            places = list(range(len(new)))
        if places:
            where = f" on task {task}" if column.tasks > 1 else ""
            reason = f"{len(places)} of {column.name}{where} lie {beyond}"
            return "suspect", reason, [place * column.tasks + task for place in places]
    return None


def _moved_most(column: Column, way: int) -> list[int]:
    """The places of the seeds that moved `way`, furthest first. Runs have no counterparts."""
    if column.kind == "fixed" or not column.paired:
        return []
    moves = [way * (b - a) for a, b in zip(column.old, column.new, strict=False)]
    return sorted((i for i, move in enumerate(moves) if move > 0), key=lambda i: -moves[i])
