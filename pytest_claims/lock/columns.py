"""Which numbers of a claim are compared, and which way is wrong for each."""

from collections.abc import Iterator
from typing import Literal

from pytest_claims.lock.change import Column
from pytest_claims.lock.entry import Baseline, Entry

_EITHER_WAY = (-1, 1)


def mismatch(old: Baseline, new: Entry) -> str | None:
    """Why the numbers of two results cannot be compared, if they cannot."""
    if old.statistic != new.statistic and {old.statistic, new.statistic} & {"exact", "rate"}:
        return f"the statistic changed from {old.statistic} to {new.statistic}"
    if old.tasks != new.tasks:
        return f"the number of tasks changed from {old.tasks} to {new.tasks}"
    if not (old.values and new.values) and old.arms.keys() != new.arms.keys():
        was, now = (" and ".join(sorted(each.arms)) or "none" for each in (old, new))
        return f"the arms changed from {was} to {now}"
    if _is_fixed(new) and old.count > 1:
        return f"it has one number in place of {old.count}"
    return None


def columns(old: Baseline, locked: Entry, new: Entry) -> Iterator[Column]:
    """The values, then each arm that both have. The terms are those of the `locked` claim."""
    if new.is_exact:
        return
    kind: Literal["numbers", "passes", "fixed"] = (
        "passes" if new.statistic == "rate" else "fixed" if _is_fixed(new) else "numbers"
    )
    ways = _wrong_ways(locked, new)
    sides = [("", old.values, new.values, ways)]
    for place, arm in enumerate(new.arm_order or new.arms):
        # A claim's region speaks of the difference, and so does not tell a better rival from a
        # broken one.
        arm_ways = ways if new.is_measure or place == 0 else _EITHER_WAY
        sides.append((arm, old.arms.get(arm, []), new.arms[arm], arm_ways))
    for arm, before, after, wrong in sides:
        if before and after:
            rounding = _rounding(locked, before)
            yield Column(
                arm=arm,
                old=before,
                new=after,
                kind=kind,
                paired=not (old.existing_runs or new.existing_runs),
                tasks=new.tasks,
                wrong_ways=wrong,
                tolerance=rounding if locked.tolerance is None else locked.tolerance,
                rounding=rounding,
            )


def _wrong_ways(locked: Entry, new: Entry) -> tuple[int, ...]:
    """-1 if a fall is bad, 1 if a rise is. A negative finding may move neither way."""
    if locked.direction is None or "supported" not in (locked.expect, new.verdict):
        return _EITHER_WAY
    return (-1,) if locked.direction == "higher" else (1,)


def _is_fixed(entry: Entry) -> bool:
    return entry.seedless and not entry.existing_runs


def _rounding(entry: Entry, values: list[float]) -> float:
    """A change too small to mean anything: a ten-thousandth of the values' size, plus a floor.

    The floor is for values that are zero but for rounding. It shrinks for a claim that is itself
    about tiny numbers, and a measure has none.
    """
    middle = len(values) // 2
    margin = abs(entry.region.distance(sorted(values)[middle])) if entry.region else 0
    return 1e-4 * sorted(map(abs, values))[middle] + min(1e-6, margin / 100)
