"""Computes an entry's verdict, estimate and interval from its values, and verifies locked ones."""

import math
from functools import lru_cache

from msgspec.structs import replace
lazy import numpy as np

from pytest_claims.declare.claims import Claim
from pytest_claims.declare.regions import Interval
from pytest_claims.lock.entry import Entry
from pytest_claims.stats.precision import get_tolerance, is_constant, snap_to_threshold
from pytest_claims.stats.rounding import with_interval
lazy from pytest_claims.stats.judge import Finding, Judge, judge_at_once

_RELATIVE_TOLERANCE = 1e-6  # of the interval's width: other versions of NumPy and SciPy agree
_SCORE_LIMITS = (0, 1, 100)


def evaluate_entry(entry: Entry, judge: Judge | None = None) -> Entry:
    """Return `entry` with the verdict, estimate, interval and method that its values give.

    `judge` is one that has been given those values already.
    """
    if entry.is_exact:
        verdict = "supported" if entry.values[0] else "refuted"
        return replace(entry, verdict=verdict, estimate=None, interval=None, method="one exact run")
    if entry.region and entry.uses_seeds:
        finding = judge.finding() if judge else _judge_seeds(entry)
    elif entry.existing_runs:
        arms = [np.reshape(scores, (-1, entry.tasks)) for scores in _list_columns(entry)]
        finding = judge_at_once(entry, arms)
    else:
        finding = judge_at_once(entry, [np.array(_snap_values(entry))])
    if lacks_variation(entry):
        finding = finding._replace(verdict="inconclusive", interval=Interval())
    entry = replace(entry, verdict=finding.verdict, estimate=finding.estimate)
    if entry.is_measure and not math.isfinite(finding.interval.high):
        return replace(entry, interval=None, method="one run")
    method = finding.method
    if entry.earlier_looks:
        method += f", at a level for look {len(entry.earlier_looks) + 1}"
    interval = tuple(end if math.isfinite(end) else None for end in finding.interval)
    return replace(entry, interval=interval, method=method)


def lacks_variation(entry: Entry) -> bool:
    """Return whether a statistical claim has equal values that may be one deterministic result.

    Different trainings often give equal passes or saturated scores, so those are evidence. So are
    other integers, for a method that assumes nothing of their distribution.
    """
    if entry.region is None or entry.seeds < 2 or entry.seeds_differ or entry.statistic == "rate":
        return False
    columns, tasks = _list_columns(entry), entry.tasks
    if not all(is_constant(column[task::tasks]) for column in columns for task in range(tasks)):
        return False
    values = [value for column in columns for value in column[:tasks]]
    if not all(is_constant([value, round(value)]) for value in values):
        return True
    is_saturated = all(abs(round(value)) in _SCORE_LIMITS for value in values)
    return (entry.normal or entry.statistic == "iqm") and not is_saturated


def find_discrepancy(entry: Entry) -> str | None:
    """Return how a locked result differs from what its values give, or None if it does not."""
    if not entry.has_result:
        return None
    try:
        if not _matches_arms(entry):
            return "the lock's values are not the differences of its arms"
        expected = evaluate_entry(entry)
    except ArithmeticError, AssertionError, LookupError, TypeError, ValueError:
        return "the lock's values and declaration give no result"
    if _is_same_result(entry, expected):
        return None
    return (
        f"the lock says {_format_result(entry)}, but its values give {_format_result(expected)} "
        "(it was edited, merged wrongly, or judged by an earlier release's method)"
    )


def _list_columns(entry: Entry) -> list[list[float]]:
    return [entry.arms[arm] for arm in entry.arm_order or entry.arms] or [entry.values]


def _snap_values(entry: Entry) -> list[float]:
    rows = zip(entry.values, *entry.arms.values(), strict=True)
    return [snap_to_threshold(entry, value, operands) for value, *operands in rows]


def _judge_seeds(entry: Entry) -> Finding:
    declared = {name: getattr(entry, name) for name in Claim.METHOD_FIELDS}
    claim = Claim(id="", region=entry.region, earlier_looks=entry.earlier_looks, **declared)
    return _judge_values(claim.of_differences() if entry.arms else claim, *_snap_values(entry))


@lru_cache(maxsize=1024)  # many rates have the same passes
def _judge_values(claim: Claim, *values: float) -> Finding:
    judge = Judge(claim)
    for value in values:
        judge.add(value)
    return judge.finding()


def _matches_arms(entry: Entry) -> bool:
    if entry.existing_runs:
        return entry.seeds == min(map(len, _list_columns(entry))) // entry.tasks
    if not entry.arms:
        return True
    rows = zip(entry.values, *_list_columns(entry), strict=True)
    return all(abs(a - b - value) <= get_tolerance(a, b) for value, a, b in rows)


def _is_same_result(locked: Entry, expected: Entry) -> bool:
    if locked.verdict != expected.verdict:
        return False
    if locked.estimate is None or expected.estimate is None:
        return locked.estimate == expected.estimate and locked.interval == expected.interval
    width = expected.span.high - expected.span.low
    tolerance = _RELATIVE_TOLERANCE * width if math.isfinite(width) else 0.0
    pairs = zip((locked.estimate, *locked.span), (expected.estimate, *expected.span), strict=True)
    return all(math.isclose(a, b, rel_tol=1e-12, abs_tol=tolerance) for a, b in pairs)


def _format_result(entry: Entry) -> str:
    if entry.estimate is None:
        return entry.verdict
    return f"{entry.verdict}, {with_interval(entry.estimate, entry.span)}"
