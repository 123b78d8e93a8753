"""What one run of a claim's test gives: what it returned, and whatever it kept with `record()`."""

import math
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

from msgspec import Struct

from pytest_claims.declare.claims import Claim
from pytest_claims.declare.not_computed import NotComputed
from pytest_claims.declare.returns import FIELDS, Array, Runs, Versus, unwrapped
from pytest_claims.errors import ClaimsError

RECORD_LIMIT = 100_000

_LARGEST = 1e150  # its square is still a float
_WINS_NEEDS_ARMS = "wins= compares two arms: return versus(ours=..., baseline=...)"

_recordings: list[dict[str, Any]] = []


class Observation(Struct):
    """One seed, or the only run of a test that takes none."""

    seed: int
    value: float = math.nan
    """The number returned, the difference between two arms, or 1 for a pass and 0 for a failure."""
    arms: dict[str, float] = {}
    """The numbers of a `versus`."""
    runs: dict[str, Array] = {}
    """In place of `value`, existing runs: by arm, or under "" if there is no `versus`."""
    failure: str = ""
    """The output of the assert that failed."""
    recorded: dict[str, Any] = {}
    results: dict[str, str] = {}
    """For each `@seeded` call, a digest of its result."""


def record(**values: Any) -> None:
    """Keep numbers, lists or arrays of numbers, or `{setting: number}` curves with this seed."""
    __tracebackhide__ = True
    if not _recordings:
        raise ClaimsError(
            "record() works in a claim and its fixtures only. A @seeded function does not run "
            "when its result is cached: return the numbers from it, and record them in the claim"
        )
    for name, value in values.items():
        if name in FIELDS:
            raise ClaimsError(f"record({name}=...): every claim has that field; use another name")
        _recordings[-1][name] = plain = _plain(value, name)
        if _count(plain) > RECORD_LIMIT:
            raise ClaimsError(
                f"record({name}=...) holds over {RECORD_LIMIT:,} numbers: thin or summarise them"
            )


@contextmanager
def recording() -> Iterator[dict[str, Any]]:
    """Collect the calls of `record()`."""
    _recordings.append({})
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def observation_of(returned: object, claim: Claim, seed: int) -> Observation:
    """What a test's return value stands for, if it is something that `claim` can judge."""
    __tracebackhide__ = True
    if claim.counts_passes:
        return _pass_or_failure(returned, claim, seed)
    if isinstance(returned, Runs):
        return _existing_runs({"": returned.scores}, claim)
    if isinstance(returned, Versus) and returned.runs:
        return _existing_runs(returned.runs, claim)
    if claim.seedless and not claim.is_measure:
        raise ClaimsError(
            f"it has {claim.statistic}= but never uses `seed`, and returned no runs(): take "
            "`seed`, or a fixture that does; or return runs(scores); or drop the statistic for "
            "an exact claim"
        )
    if isinstance(returned, Versus):
        first, second = (_number(number, claim) for number in returned.numbers.values())
        return Observation(seed, _number(first - second, claim.of_differences()), returned.numbers)
    if claim.statistic == "wins":
        raise ClaimsError(_WINS_NEEDS_ARMS)
    return Observation(seed, _number(returned, claim))


def _pass_or_failure(returned: object, claim: Claim, seed: int) -> Observation:
    value = unwrapped(returned)
    if value is False:
        return Observation(seed, 0.0, failure="returned False")
    if value is None or value is True:
        return Observation(seed, 1.0)
    shown = f"{type(value).__name__.lower()}()" if isinstance(value, Runs | Versus) else ""
    raise ClaimsError(
        f"returned {shown or reprlib.repr(returned)}, but {claim.statistic} claims pass or fail by "
        "their asserts: assert something about it, judge it with median= or mean=, or keep it "
        "without a verdict with @measure"
    )


def _existing_runs(runs: dict[str, Array], claim: Claim) -> Observation:
    if claim.uses_seeds:
        raise ClaimsError(
            "returned runs(), which holds all runs at once, but it also uses `seed`: take no "
            "`seed`, nor a fixture that does, or return this seed's number alone"
        )
    if claim.statistic == "wins" and len(runs) == 1:
        raise ClaimsError(_WINS_NEEDS_ARMS)
    for scores in runs.values():
        _number(scores.min(), claim)
        _number(scores.max(), claim)
        if claim.statistic == "rate" and (len(runs) == 2 or ((scores != 0) & (scores != 1)).any()):
            raise ClaimsError(
                "rate= takes one runs() of passes and failures, such as runs(scores > 0.9): to "
                "compare two arms, use wins=, or mean= with bounds=(0, 1)"
            )
    return Observation(0, runs=runs)


def _number(returned: object, claim: Claim) -> float:
    value = unwrapped(returned)
    if isinstance(value, bool) and not claim.is_measure:
        raise ClaimsError(f"returned {value}, not a number: to count passes, use rate=")
    if not isinstance(value, float | Real):
        raise ClaimsError(
            f"returned {reprlib.repr(returned)}, but it must return one number or versus() (an "
            "assert or an array is none); a test that takes no `seed` may return runs(scores)"
        )
    number = float(value)
    if not math.isfinite(number):
        raise ClaimsError(
            f"returned {number}, and no seed may be dropped: fix the cause, or claim how often "
            "it happens with rate="
        )
    if abs(number) > _LARGEST and claim.statistic not in ("median", "quantile"):
        raise ClaimsError(
            f"returned {number:.3g}, which is too large to compute with: has training diverged? "
            "Fix the cause, or judge it with median="
        )
    if claim.bounds and not claim.bounds[0] <= number <= claim.bounds[1]:
        raise ClaimsError(
            f"returned {number}, outside bounds={claim.bounds}: the bounds must hold for every "
            "seed, and with versus() for each arm"
        )
    return number


def _plain(value: Any, name: str) -> Any:
    """`value` as JSON data. A number that is not finite becomes None."""
    __tracebackhide__ = True
    if isinstance(value, NotComputed):
        return None
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple | range):
        return [_plain(item, name) for item in value]
    if isinstance(value, Mapping):
        return {str(unwrapped(key)): _plain(item, name) for key, item in value.items()}
    raise ClaimsError(
        f"record({name}=...) cannot keep a {type(value).__name__}: "
        "give numbers, text, or lists, arrays or mappings of them"
    )


def _count(plain: Any) -> int:
    if isinstance(plain, dict):
        plain = list(plain.values())
    return sum(map(_count, plain)) if isinstance(plain, list) else 1
