"""What a test may return in place of one number: `versus` and `runs`."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any, Never, cast

import numpy as np
from numpy.typing import NDArray

from pytest_claims.declare.not_computed import NotComputed
from pytest_claims.errors import ClaimsError

Array = NDArray[np.float64]

RUNS_LIMIT = 1_000_000
FIELDS = ("estimate", "interval", "seeds", "statement", "reported")
"""What any result can be cited by, and so nothing that is recorded may be called."""
_NO_ARM_NAMES = (*FIELDS, "mean", "sd", "sem", "median", "low", "high", "verdict")


@dataclass(frozen=True, eq=False)
class Runs:
    """Finite scores, as [runs, tasks], with the tasks' names if they came from a frame."""

    scores: Array
    tasks: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Versus:
    """Two arms, by name and in order: either a number each, or [runs, tasks] each."""

    numbers: dict[str, float] = field(default_factory=dict)
    runs: dict[str, Array] = field(default_factory=dict)


def runs(values: Any) -> Runs:
    """Independent runs that exist already, for a claim or measure whose test takes no seed.

    `values` holds a number for each run, or a row for each run with a number for each task. It may
    be a list, a NumPy array, a tensor, or a data frame or one of its columns.
    """
    __tracebackhide__ = True
    tasks = tuple(map(str, getattr(values, "columns", ())))
    rows = _items(values)
    if rows is None:
        raise ClaimsError(
            f"runs() takes a list, array or frame with an item for each run, not "
            f"{reprlib.repr(values)}: for a mapping, pass its .values() or a frame made from it"
        )
    table: list[list[float]] = []
    for run, item in enumerate(rows):
        row = _items(item)
        row = [item] if row is None else row
        if table and len(row) != len(table[0]):
            raise ClaimsError(
                f"runs() got {len(table[0])} scores for run 0, but {len(row)} for run {run}: "
                "each row is one run, and needs a score for every task"
            )
        if len(rows) * len(row) > RUNS_LIMIT:
            raise ClaimsError(f"runs() takes at most {RUNS_LIMIT:,} scores: summarise each run")
        table.append([_score(score, run, task, tasks, len(row)) for task, score in enumerate(row)])
    if not table or not table[0]:
        raise ClaimsError("runs() got no scores: check the file or the filter that selects them")
    return Runs(np.array(table), tasks)


def versus(*unnamed: Never, **arms: Any) -> Versus:
    """Two named arms, as in `versus(ours=a, baseline=b)`: the first minus the second is judged.

    Two numbers are paired by seed. Two `runs` are independent, and may differ in count. Both arms
    are kept, and can be cited by name.
    """
    __tracebackhide__ = True
    if unnamed or len(arms) != 2:
        raise ClaimsError(
            f"versus() takes two named arms, as in versus(ours=a, baseline=b), and got "
            f"{len(arms)}: for more, write a claim for each pair, and give them one family="
        )
    if taken := [name for name in arms if name in _NO_ARM_NAMES]:
        raise ClaimsError(f"versus({taken[0]}=...): every result has that field; rename the arm")
    (name, first), (other, second) = arms.items()
    if isinstance(first, NotComputed) or isinstance(second, NotComputed):
        return cast(Versus, NotComputed())
    if isinstance(first, Runs) and isinstance(second, Runs):
        return Versus(runs={name: first.scores, other: _aligned(second, first)})
    if isinstance(first, Runs) or isinstance(second, Runs):
        raise ClaimsError(
            f"versus({name}=..., {other}=...) mixes runs() with something else: give runs() for "
            "both arms or a number for both. To compare runs with a fixed number x, return the "
            "runs alone, and claim above(x)"
        )
    return Versus(numbers={name: _arm(name, first), other: _arm(other, second)})


def unwrapped(value: Any) -> Any:
    """A NumPy scalar or 0-d tensor as the Python scalar inside."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _items(values: Any) -> list[Any] | None:
    """The items of a sequence, array or frame, or None for anything else."""
    if hasattr(values, "columns"):
        values = np.asarray(values)  # a frame would iterate over its columns
    if isinstance(values, str | bytes | Mapping | Set) or getattr(values, "ndim", None) == 0:
        return None
    if hasattr(values, "tolist"):
        return list(values.tolist())
    return list(islice(values, RUNS_LIMIT + 1)) if isinstance(values, Iterable) else None


def _score(score: Any, run: int, task: int, names: tuple[str, ...], tasks: int) -> float:
    score = unwrapped(score)
    if isinstance(score, float | Real | Decimal) and math.isfinite(score):
        return float(score)
    where = f", column {names[task]!r}" if names else f", task {task}" if tasks > 1 else ""
    if isinstance(score, str | bytes):
        remedy = "that is text: select the columns that hold scores, and convert them to numbers"
    elif isinstance(score, Iterable):
        remedy = "a score is one number: reduce the values to a list of runs, or to runs × tasks"
    else:
        remedy = "no run may be dropped: redo it, or give it the score that a failure deserves"
    raise ClaimsError(f"runs() got {reprlib.repr(score)} for run {run}{where}, but {remedy}")


def _arm(name: str, value: Any) -> float:
    value = unwrapped(value)
    if not isinstance(value, float | Real):
        raise ClaimsError(
            f"versus({name}={reprlib.repr(value)}) is not one number: give this seed's score, "
            "or wrap all of an arm's scores in runs()"
        )
    if not math.isfinite(value):
        raise ClaimsError(
            f"versus({name}={value}), and no seed may be dropped: fix the cause, or claim how "
            "often it happens with rate="
        )
    return float(value)


def _aligned(arm: Runs, other: Runs) -> Array:
    """The scores of `arm`, with its tasks in the order of `other`."""
    counts = other.scores.shape[1], arm.scores.shape[1]
    if counts[0] != counts[1]:
        raise ClaimsError(
            f"versus() got runs on {counts[0]} and on {counts[1]} tasks: both arms need the same "
            "tasks, with a row for each run and a column for each task"
        )
    if counts[0] == 1 or not (arm.tasks and other.tasks) or arm.tasks == other.tasks:
        return arm.scores
    if sorted(arm.tasks) != sorted(set(other.tasks)):
        raise ClaimsError(
            f"versus() got frames with the columns {reprlib.repr(list(other.tasks))} and "
            f"{reprlib.repr(list(arm.tasks))}: name each task once, and alike in both arms"
        )
    return arm.scores[:, [arm.tasks.index(task) for task in other.tasks]]
