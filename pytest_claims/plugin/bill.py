"""What `--claims-plan` prints."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from pytest_claims.compute.durations import duration

_MOST_LINES = 20


class _Missing(NamedTuple):
    arguments: str
    reason: str
    seconds: float | None
    resumption: str = ""
    """What becomes of its checkpoint, if it has one."""


class Bill:
    """Gathers what the planners of all processes tell, and counts each call once."""

    def __init__(self) -> None:
        self._calls: dict[tuple[str, str, int], _Missing | None] = {}
        """None for one that is cached."""
        self._caveats: dict[str, list[str]] = defaultdict(list)

    def add(self, *event: Any) -> None:
        match event:
            case ("cached", [function, key, seed]):
                self._calls[function, key, seed] = None
            case ("missing", [function, key, seed], *particulars):
                self._calls[function, key, seed] = _Missing(*particulars)
            case ("inner", [function, key, seed], outer, *particulars):
                guess = _Missing(f", within {outer}", *particulars)
                self._calls.setdefault((function, key, seed), guess)
            case ("later calls", claim):
                self._caveats["further calls may follow from results that are missing"].append(
                    claim
                )
            case ("later seeds", claim, counted, budget):
                self._caveats[
                    f"{counted} seeds are counted, and the results may call for up to {budget}"
                ].append(claim)

    def lines(self, *, verbose: bool) -> Iterator[str]:
        for function, group in groupby(sorted(self._calls), lambda call: call[0]):
            calls = {call: self._calls[call] for call in group}
            missing = {call: each for call, each in calls.items() if each}
            yield f"{function}: {len(calls) - len(missing)} cached, {_tally([*missing.values()])}"
            alike = defaultdict(list)
            for (_, key, seed), each in missing.items():
                why = f"{each.reason} changed" if each.reason else "not computed before"
                alike[each.arguments, each.resumption or why, key].append(seed)
            shown = sorted(alike.items())[: None if verbose else _MOST_LINES]
            for (arguments, why, _), seeds in shown:
                yield f"  {function}(seed={_ranges(seeds)}{arguments}): {why}"
            if len(alike) > len(shown):
                yield f"  and {len(alike) - len(shown)} more, which -v lists"
        for caveat, claims in self._caveats.items():
            more = f" and {len(claims) - 3} more" * (len(claims) > 3)
            yield f"{', '.join(sorted(claims)[:3])}{more}: {caveat}"
        missing_calls = [each for each in self._calls.values() if each]
        yield f"in all: {len(self._calls) - len(missing_calls)} cached, {_tally(missing_calls)}"


def _tally(calls: list[_Missing]) -> str:
    known = [each.seconds for each in calls if each.seconds is not None]
    if not calls:
        return "nothing to compute"
    time = f"about {duration(sum(known))}" if known else "no earlier run to time them by"
    untimed = f", and {len(calls) - len(known)} untimed" * (0 < len(known) < len(calls))
    return f"{len(calls)} to compute, {time}{untimed}"


def _ranges(seeds: list[int]) -> str:
    runs = (
        [seed for _, seed in run]
        for _, run in groupby(enumerate(sorted(seeds)), lambda p: p[1] - p[0])
    )
    return " ".join(f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs)
