"""What the gate says about one claim, and the words in which it says so."""

import math
from collections import Counter
from collections.abc import Iterable
from decimal import ROUND_CEILING
from typing import Literal, get_args

from msgspec import Struct

from pytest_claims.declare.regions import Interval
from pytest_claims.lock.change import Change
from pytest_claims.lock.entry import Baseline, Entry
from pytest_claims.stats.rounding import fixed, places

Status = Literal[
    "regressed",
    "suspect",
    "deleted",
    "cannot tell",
    "skipped",
    "improved",
    "new",
    "within noise",
    "unchanged",
]
STATUSES: tuple[Status, ...] = get_args(Status)
"""In the order in which they need attention."""

_MOST_SEEDS = 5


class Comparison(Struct, frozen=True, omit_defaults=True):
    """A claim's new result, held against the lock."""

    id: str
    status: Status
    old: str = ""
    new: str = ""
    change: str = ""
    """With its interval."""
    reasons: list[str] = []
    """Why it has this status."""
    seeds: str = ""
    """The seeds or runs that moved most, with their values."""
    worst_seed: int | None = None
    differs: list[str] = []
    """The code, data and libraries that are not as in the lock."""
    moves_baseline: bool = False
    """Whether the numbers changed significantly, so that an update makes them the baseline."""
    refused: bool = False
    """Whether not even an update accepts it."""

    @property
    def fails(self) -> bool:
        """Whether it stops the change."""
        return self.status in ("regressed", "suspect", "deleted")


def tally(comparisons: Iterable[Comparison]) -> str:
    """How many have each status, as in "1 regressed, 19 unchanged"."""
    counts = Counter(each.status for each in comparisons)
    return ", ".join(f"{counts[each]} {each}" for each in STATUSES if counts[each]) or "none"


def by_urgency(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """Those that are not unchanged, failures first."""
    moved = (each for each in comparisons if each.status != "unchanged")
    return sorted(moved, key=lambda each: (STATUSES.index(each.status), each.id))


def shown(result: Entry | Baseline) -> str:
    """The estimate and the verdict."""
    if result.estimate is None:
        return result.verdict
    span = result.span if isinstance(result, Entry) else Interval()
    number = fixed(result.estimate, places(result.estimate, span))
    return number if result.verdict == "measured" else f"{number} ({result.verdict})"


def ruled_out(changes: list[Change]) -> str:
    """How large a loss each column rules out, rounded up."""

    def bound(change: Change) -> str:
        loss, column = change.largest_loss, change.column
        size = fixed(loss, max(0, 1 - math.floor(math.log10(loss or 1))), ROUND_CEILING)
        what = "a loss" if len(column.wrong_ways) == 1 else "a change"
        return f"{what} of more than {size}" + (f" in {column.arm}" if column.arm else "")

    return "rules out " + ", and ".join(map(bound, changes))


def too_few(change: Change) -> str:
    """How many seeds or runs it would take to rule out a loss."""
    column = change.column
    count = min(len(column.old), len(column.new)) // column.tasks
    unit = "seeds" if column.paired else "runs"
    needed = max(change.seeds_needed, count + 1)
    return f"too few {unit} ({count}) to rule out any loss; {needed} would"


def moved_most(change: Change, first_seed: int) -> str:
    """The numbers that show a finding, as in "seed 3: 0.92 → 0.1"."""
    column, parts = change.column, []
    for place in change.places[:_MOST_SEEDS]:
        run, task = divmod(place, column.tasks)
        where = f"seed {first_seed + place}" if column.paired else f"run {run}"
        where += f" of task {task}" if column.tasks > 1 else ""
        was = f"{column.old[place]:.4g} → " if column.paired and place < len(column.old) else ""
        parts.append(f"{where}: {was}{column.new[place]:.4g}")
    more = len(change.places) - len(parts)
    return ", ".join(parts) + (f", and {more} more" if more else "")
