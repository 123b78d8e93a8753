"""What can be cited of a claim or a measure."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from pytest_claims.lock.entry import Entry
from pytest_claims.stats import cautions
from pytest_claims.stats.precision import snap_to_threshold
from pytest_claims.stats.rounding import places, written_places
from pytest_claims.writeup import summaries
from pytest_claims.writeup.drafts import key
from pytest_claims.writeup.recorded import Series, elements, label
from pytest_claims.writeup.summaries import SPREADS, SUMMARIES
from pytest_claims.writeup.values import Number, Value, ends, single
lazy from pytest_claims.stats.estimates import estimate as compute_estimate

ALIKE = "only in spaces, backslashes or #, which citations ignore: rename one"
WITH_VERDICT = "*"
"""The field that `result` gives by default. That of `claim` and `refuted` has no name."""


class Unfit(NamedTuple):
    """A field that exists, but that no one value can stand for."""

    why: str


Field = tuple[str, Value | Unfit]


def unit(entry: Entry) -> str:
    """What one value of the entry comes from."""
    return "run" if entry.existing_runs else "seed"


def per_run(entry: Entry, values: list[float]) -> tuple[float, ...]:
    """A number per seed or run. That of a run over several tasks is its mean."""
    if entry.tasks == 1:
        return tuple(values)
    starts = range(0, len(values), entry.tasks)
    return tuple(summaries.mean(values[start : start + entry.tasks]) for start in starts)


def arms(entry: Entry) -> dict[str, list[float]]:
    """The arms of a comparison, the first one first."""
    return {name: entry.arms[name] for name in entry.arm_order or entry.arms if name in entry.arms}


def estimate(entry: Entry, *, number: bool = True, interval: bool = True) -> Value | None:
    """The estimate, its interval or both, with what a reader must know of them."""
    if entry.estimate is None or (entry.is_measure and not number and not entry.interval):
        return None
    decimals = _decimals(entry)
    middle = Number(entry.estimate, decimals)
    if cautions.identical(entry, entry.values):
        seeds = f"{entry.seeds} " if number and interval else ""
        remarks = [f"identical in all {seeds}{unit(entry)}s"]
        interval = False
    else:
        remarks = [_unexpected_statistic(entry, middle), entry.caveat]
    if not interval or (entry.is_measure and not entry.interval):
        value = Value("{}", (middle,))
    elif number:
        value = Value("{} [{}, {}]", (middle, *ends(entry.span, decimals)))
    else:
        value = Value("[{}, {}]", ends(entry.span, decimals))
    return value._replace(sample=per_run(entry, entry.values)).remarking(*remarks)


def headline(entry: Entry) -> Value | None:
    """A measure's mean ± sd, or a claim's estimate with its interval."""
    sample = per_run(entry, entry.values) if entry.is_measure else ()
    if len(sample) < 2 or cautions.identical(entry, entry.values):
        return estimate(entry)
    numbers = (Number(SUMMARIES[name](sample), _decimals(entry)) for name in ("mean", "sd"))
    return Value("{} ± {}", tuple(numbers), sample=sample)


def reported(entry: Entry) -> Value | None:
    if entry.reported is None:
        return None
    return single(entry.reported, written_places(entry.reported))


def passes(entry: Entry) -> int:
    """How many seeds passed their asserts, or returned a number inside the region."""
    if entry.statistic == "wins":
        return sum(value > 0 for value in entry.values)
    if entry.region is None or entry.statistic == "rate":
        return entry.values.count(1.0)
    rows = zip(entry.values, *entry.arms.values(), strict=True)
    return sum(snap_to_threshold(entry, value, arms) in entry.region for value, *arms in rows)


def arm_statistic(entry: Entry) -> str:
    """What stands for an arm: its mean, unless the estimate is a difference of something else."""
    subtracts = entry.existing_runs and entry.statistic in ("median", "iqm", "quantile")
    return entry.statistic_name if subtracts else "mean"


def arm(entry: Entry, name: str) -> Value:
    """An arm's number, chosen so that the two arms differ by the field `difference`."""
    values = entry.arms[name]
    sample = per_run(entry, values)
    centre = summaries.mean(sample)
    if arm_statistic(entry) != "mean":
        centre = compute_estimate(entry, values)
    return single(centre, _arm_decimals(entry), sample)


def difference(entry: Entry) -> Value | None:
    if len(entry.arms) != 2:
        return None
    first, second = (arm(entry, name).numbers[0] for name in arms(entry))
    return single(first.value - second.value, first.decimals)


def _unexpected_statistic(entry: Entry, estimate: Number) -> str:
    """The statistic's name, where a reader who took it for a difference of means would err."""
    gap = None if entry.statistic in ("wins", "mean", "measure") else difference(entry)
    if gap and gap.numerals() != estimate.written():
        is_own = entry.statistic == "shift" or not entry.values
        return entry.statistic_name + " of the differences" * (not is_own)
    return entry.statistic_name if cautions.mean_disagrees(entry, entry.values) else ""


def _decimals(entry: Entry) -> int:
    if entry.is_measure and entry.values:
        sample = per_run(entry, entry.values)
        return Series(sample).sd_decimals
    return 0 if entry.estimate is None else places(entry.estimate, entry.span)


def _arm_decimals(entry: Entry) -> int:
    """Those of the difference, so that the three numbers can be seen to agree."""
    samples = [per_run(entry, values) for values in entry.arms.values()]
    own = min(Series(sample).sd_decimals for sample in samples)
    return own if entry.statistic == "wins" else _decimals(entry)


def _summary(name: str, sample: tuple[float, ...], decimals: int) -> Value | Unfit:
    if name in SPREADS:
        if len(sample) < 2:
            return Unfit("needs two seeds or more")
        spread = SUMMARIES[name](sample)
        return single(spread, max(decimals, _first_digit(spread)))
    return single(SUMMARIES[name](sample), decimals, sample)


def _first_digit(number: float) -> int:
    """The decimals that keep a number from showing as zero."""
    return written_places(float(f"{number:.0e}"))


def _of_values(name: str, entry: Entry) -> Value | Unfit | None:
    if entry.is_exact:
        return None
    if not entry.values:
        return Unfit(f"needs paired arms: cite `difference`, or an arm's, as ARM.{name}")
    return _summary(name, per_run(entry, entry.values), _decimals(entry))


def _end(side: int, entry: Entry) -> Value | None:
    if entry.estimate is None or not entry.interval:
        return None
    return Value("{}", (ends(entry.span, _decimals(entry))[side],)).remarking(entry.caveat)


def _default(entry: Entry) -> Value:
    return headline(entry) or Value(words=entry.statement or entry.id)


def _words(name: str, entry: Entry) -> Value | None:
    return Value(words=words) if (words := getattr(entry, name)) else None


_STANDARD: dict[str, Callable[[Entry], Value | Unfit | None]] = {
    "": _default,
    WITH_VERDICT: lambda entry: _default(entry).remarking(entry.verdict * (not entry.is_measure)),
    "estimate": partial(estimate, interval=False),
    "interval": partial(estimate, number=False),
    "seeds": lambda entry: single(entry.seeds),
    "passes": lambda e: None if e.is_measure or not e.values else single(passes(e)),
    "reported": reported,
    "low": partial(_end, 0),
    "high": partial(_end, 1),
    "difference": difference,
    **{name: partial(_of_values, name) for name in SUMMARIES},
    **{
        name: partial(_words, name)
        for name in ("verdict", "statement", "requirement", "because", "source")
    },
}


class _Element(NamedTuple):
    owner: str
    """The arm or recorded name that it is a part of."""
    name: str
    series: Series


class Fields:
    """The fields of one entry, each worked out when it is asked for.

    A recorded name hides an arm of that name, and either hides a standard field.
    """

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self.owners = [*{**arms(entry), **entry.recorded}]
        """The arms and the recorded names."""
        self._summaries = [] if entry.is_exact else [*SUMMARIES]
        self._elements: dict[str, list[_Element]] = {}
        self._by_key: dict[str, list[_Element]] = defaultdict(list)

    def get(self, name: str) -> Field | None:
        wanted = key(name)
        for owner in self.owners if wanted else ():
            if wanted.startswith(key(owner)):
                self._elements_of(owner)
        stem, _, summary = wanted.rpartition(".")
        found = [self._of(element, "") for element in self._by_key.get(wanted, ())]
        if summary in self._summaries:
            found += [self._of(element, summary) for element in self._by_key.get(stem, ())]
        if len(found) > 1:
            return found[0][0], Unfit(f"differs from '{found[1][0]}' {ALIKE}")
        if found:
            return found[0]
        is_standard = wanted in _STANDARD and wanted not in self.owners
        value = _STANDARD[wanted](self._entry) if is_standard else None
        return None if value is None else (wanted, value)

    def standard(self) -> Iterator[Field]:
        """The fields that come neither from an arm nor from `record()`."""
        return filter(None, (self.get(name) for name in _STANDARD if name not in self.owners))

    def under(self, owner: str) -> list[str]:
        """The names of the fields of one arm or recorded name."""
        suffixes = ["", *(f".{summary}" for summary in self._summaries)]
        return [
            element.name + suffix for element in self._elements_of(owner) for suffix in suffixes
        ]

    def names(self) -> list[str]:
        """What to offer to someone who mistyped a field."""
        standard = [name for name, _ in self.standard() if name not in ("", WITH_VERDICT)]
        return standard + [each.name for owner in self.owners for each in self._elements_of(owner)]

    def _elements_of(self, owner: str) -> list[_Element]:
        if owner not in self._elements:
            entry = self._entry
            per_seed = entry.recorded.get(owner) or per_run(entry, entry.arms.get(owner, []))
            found = [_Element(owner, label(owner, at), s) for at, s in elements(per_seed).items()]
            self._elements[owner] = found
            for element in found:
                self._by_key[key(element.name)].append(element)
        return self._elements[owner]

    def _of(self, element: _Element, summary: str) -> Field:
        owner, name, series = element
        name += summary and f".{summary}"
        if series.flaw:
            return name, Unfit(series.flaw)
        if not series.numeric:
            return name, Unfit("is text") if summary else Value(words=series.items[0])
        sample = tuple(map(float, series.items))
        if owner in self._entry.recorded:
            centre = SUMMARIES["mean" if summary in SPREADS else summary or "median"](sample)
            return name, _summary(summary or "median", sample, series.decimals(centre))
        if summary:
            return name, _summary(summary, sample, _arm_decimals(self._entry))
        return name, arm(self._entry, owner)
