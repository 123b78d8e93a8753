"""Compares claims' new results with their locked ones."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from pytest_claims.declare.claims import Claim
from pytest_claims.lock import comparison as words
from pytest_claims.lock.change import Allowance, Change, find_change
from pytest_claims.lock.columns import columns, mismatch
from pytest_claims.lock.comparison import Comparison, Status, shown
from pytest_claims.lock.entry import Baseline, Entry
from pytest_claims.lock.staleness import Checkout
from pytest_claims.lock.weakening import weakenings
from pytest_claims.stats.collapse import count_collapsed
from pytest_claims.stats.rounding import with_interval

FALSE_ALARMS = 0.01
"""How often a whole suite may fail when nothing but the random draws has changed."""

_RATE_DROP_ALPHA = 0.001
"""Not divided further in a suite of many rates, where no fall to 0.75 in 40 seeds would show."""

_RANK = {"inconclusive": 1, "refuted": 1, "measured": 1, "supported": 2}
_FINDINGS = ("regressed", "suspect", "improved", None)


def alpha_for(claims: Iterable[Claim]) -> float:
    """The error allowed on each side of each claim's change (Bonferroni)."""
    return FALSE_ALARMS / 2 / max(1, len({claim.id for claim in claims if not claim.is_exact}))


def compare_all(old: dict[str, Entry], new: dict[str, Entry]) -> list[Comparison]:
    """The gate's view of two whole records, by id."""
    gate = Gate(old)
    return [gate.compare(new[id]) if id in new else gate.deleted(id) for id in sorted({*old, *new})]


class Gate:
    """Holds new results against the `locked` ones.

    With the project's `root`, changed files are found there, and not in the new results.
    """

    def __init__(self, locked: dict[str, Entry], root: Path | None = None) -> None:
        self._locked = locked
        self._checkout = Checkout(root) if root else None
        self._alpha = alpha_for(locked.values())
        rates = sum(entry.statistic == "rate" for entry in locked.values())
        self._rate_alpha = max(FALSE_ALARMS / max(2, rates), _RATE_DROP_ALPHA)
        self._siblings: dict[str, list[Entry]] = defaultdict(list)
        for entry in locked.values():
            self._siblings[entry.name].append(entry)
        in_suite = cache(lambda: _usual_collapses(locked.values(), share=0.25))
        self._usual_collapses = cache(
            lambda name: in_suite() | _usual_collapses(self._siblings[name], share=0.1)
        )

    def deleted(self, id: str) -> Comparison:
        """For a locked claim that no longer exists."""
        return Comparison(id, "deleted", shown(self._locked[id]), reasons=["the claim was deleted"])

    def compare(self, new: Entry) -> Comparison:
        """For a claim that ran, or was skipped."""
        old = self._locked.get(new.id)
        if new.verdict == "skipped":
            was, why = shown(old) if old else "", [new.message] if new.message else []
            return Comparison(new.id, "skipped", was, new.verdict, reasons=why)
        last = (old.result or old.baseline) if old else None
        if old and old.verdict == new.verdict == "error":
            return Comparison(new.id, "unchanged", old.verdict, new.verdict)
        if old is None or last is None:
            return Comparison(new.id, "new", new=shown(new))
        if self._names_another_value(old, new):
            reason = (
                f"pytest only numbers its parameter {', '.join(new.numbered_parameters)}, and this "
                "number now stands for another value: name the values with ids="
            )
            found = Comparison(
                new.id, "regressed", shown(old), shown(new), "", [reason], refused=True
            )
        elif new.has_result:
            found = self._compare_results(old, last, new)
        else:
            why = [f"the verdict went from {last.verdict} to error", *filter(None, [new.message])]
            found = Comparison(new.id, "regressed", shown(last), new.verdict, reasons=why)
        return replace(found, differs=self._differences(old, new, failed=found.fails))

    def _compare_results(self, old: Entry, last: Baseline, new: Entry) -> Comparison:
        worse, better = list(weakenings(old, new)), []
        if not old.has_result:
            better.append("it is no longer an error")
        if new.verdict != last.verdict:
            rose = _RANK[new.verdict] > _RANK[last.verdict] or new.verdict == old.expect
            (better if rose else worse).append(
                f"the verdict went from {last.verdict} to {new.verdict}"
            )
        if unlike := mismatch(last, new):
            worse += [] if unlike in worse else [unlike]
        recent, overall = ([], []) if unlike else self._changes(old, last, new)
        findings = sorted(
            (each for each in (*recent, *overall) if each.finding),
            key=lambda each: _FINDINGS.index(each.finding),
        )
        main = next(iter(findings or recent), None)
        finding = main.finding if main else None
        status: Status = (
            "regressed" if worse else finding or ("improved" if better else "unchanged")
        )
        reasons = worse + better
        since_baseline = old.baseline and main and not any(main is each for each in recent)
        if main and finding:
            reasons.append(main.reason + (" since the baseline" if since_baseline else ""))
        elif main and status == "unchanged":
            status, reasons = _without_finding(recent, overall)
        paired = main and main.places and main.column.paired
        return Comparison(
            new.id,
            status,
            shown(old.baseline if old.baseline and (since_baseline or not old.has_result) else old),
            shown(new),
            _shown_change(main) if main else "",
            reasons,
            seeds=words.moved_most(main, new.first_seed) if main else "",
            worst_seed=new.first_seed + main.places[0] if main and paired else None,
            # A small gain over the last update must not carry a larger loss into the baseline.
            moves_baseline=bool(unlike)
            or finding in ("regressed", "suspect")
            or any(each.finding for each in overall or recent),
        )

    def _changes(self, old: Entry, last: Baseline, new: Entry) -> tuple[list[Change], list[Change]]:
        """Of the columns that moved: since the last update, and since an older baseline."""
        compared = list(columns(last, old, new))
        if not (moved := [column for column in compared if not column.is_unchanged]):
            return [], []
        alpha = self._alpha / len(compared)
        allowance = Allowance(alpha, alpha, self._rate_alpha, self._usual_collapses(new.name))
        if not (old.has_result and old.baseline) or mismatch(old.baseline, new):
            return [find_change(column, allowance) for column in moved], []
        # The last update is compared too, as seeds that pair with it show smaller changes.
        recent = [find_change(column, Allowance(alpha / 2, 0, 0)) for column in moved]
        names, allowance = {column.name for column in moved}, replace(allowance, shift=alpha / 2)
        older = (column for column in columns(old.baseline, old, new) if column.name in names)
        return recent, [find_change(column, allowance) for column in older]

    def _names_another_value(self, old: Entry, new: Entry) -> bool:
        if not new.numbered_parameters:
            return False
        if old.numbered_parameters not in ({}, new.numbered_parameters):
            return True
        # Format 1 has no digests, and some values have none that tells them apart.
        numbers = new.values, new.arms
        return numbers != (old.values, old.arms) and any(
            numbers == (each.values, each.arms)
            for each in self._siblings[new.name]
            if each.has_result and each.numbered_parameters == old.numbered_parameters
        )

    def _differences(self, old: Entry, new: Entry, *, failed: bool) -> list[str]:
        if not old.has_result:
            return ["unknown, as the lock holds an error"] if failed else []
        if self._checkout:
            files = self._checkout.changed(old.uses) if failed else []
        elif old.uses == new.uses:
            return []
        else:  # the digests of format 1 cannot be compared with later ones
            comparable = new.has_result and bool(old.uses.code) == bool(new.uses.code)
            files = new.uses.files_that_differ(old.uses) if comparable else []
        return files + [
            f"{name} {old.uses.libraries[name]} → {version}"
            for name, version in new.uses.libraries.items()
            if old.uses.libraries.get(name, version) != version
        ]


def _without_finding(recent: list[Change], overall: list[Change]) -> tuple[Status, list[str]]:
    """How much can be said of numbers that moved, but not significantly."""
    for changes, since in ((overall, " since the baseline"), (recent, "")):
        if changes and all(math.isfinite(each.largest_loss) for each in changes):
            return "within noise", [words.ruled_out(changes) + since]
    return "cannot tell", [words.too_few(max(recent, key=lambda each: each.largest_loss))]


def _shown_change(change: Change) -> str:
    low, high = change.interval
    bounded = change.column.kind != "fixed" and math.isfinite(high - low)
    size = with_interval(change.estimate, change.interval) if bounded else f"{change.estimate:.3g}"
    return size + (f" in {change.column.arm}" if change.column.arm else "")


def _usual_collapses(entries: Iterable[Entry], share: float) -> dict[int, float]:
    """For each way, how often seeds collapse, if that `share` of the entries shows that they do.

    The seeds of one claim often miss a rare collapse that those of related claims have met.
    """
    samples = [each.values for each in entries if len(each.values) > 1 and each.tasks == 1]
    usual = {}
    for way in (-1, 1) if len(samples) > 2 else ():
        counts = [count_collapsed([way * value for value in values]) for values in samples]
        if sum(map(bool, counts)) >= max(2, share * len(samples)):
            usual[way] = sum(counts) / sum(map(len, samples))
    return usual
