"""What the report shows of one claim or measure, whatever the page's format."""

import shlex
from typing import NamedTuple

from pytest_claims.lock.entry import Entry, Provenance
from pytest_claims.lock.evaluation import lacks_variation
from pytest_claims.writeup import fields
from pytest_claims.writeup.evidence import Evidence, notes
from pytest_claims.writeup.outputs import slug
from pytest_claims.writeup.report import plots
from pytest_claims.writeup.report.records import Listing, Records, listed

_UPDATE = "pytest --claims-update"


class Trouble(NamedTuple):
    """Why an entry cannot be relied on as it was meant, and what to do about it."""

    state: str
    reason: str
    remedy: str


class Section:
    def __init__(self, entry: Entry, evidence: Evidence) -> None:
        self.entry = entry
        self.anchor = slug(entry.id)
        self.state = evidence.state(entry)
        self.trouble = _trouble(entry, self.state, evidence)
        self.notes = _notes(entry, self.trouble)
        is_shown = entry.has_result and not evidence.find_discrepancy(entry.id)
        self.result = fields.headline(entry) if is_shown else None
        self.reported = fields.reported(entry) or ""
        self.command = _command(entry)
        facts = _facts(entry, evidence.commits[entry.id], is_shown=is_shown)
        self.facts = {name: text for name, text in facts.items() if text}
        self.uses = {name: items for name, items in _uses(entry).items() if items}
        self.plots = [*plots.of_values(entry)] if is_shown else []
        self.records = Records(entry)
        self.listings = [*filter(None, [_listing(entry)]), *self.records.listings]
        words = [entry.id, entry.statement, self.state, *map("=".join, entry.parameters.items())]
        self.search = " ".join(words)
        """The text by which a search finds it."""


def _trouble(entry: Entry, state: str, evidence: Evidence) -> Trouble | None:
    if state == "stale":
        was = "" if entry.is_measure else f"The verdict was “{entry.verdict}”, but "
        reason = f"{was}{', '.join(evidence.changed(entry.id))} changed after it."
        if not evidence.changed(entry.id):
            reason = f"It needs an update: {evidence.find_discrepancy(entry.id)}."
        return Trouble(state, reason, f"Run “{_UPDATE}”, then write the report again.")
    if state == "error":
        reason = entry.message or " ".join(entry.notes) or "It raised an exception."
        return Trouble(state, reason, f"Fix the cause, then run “{_UPDATE}”.")
    if state == "skipped":
        reason = entry.message or "It has not run yet."
        return Trouble(state, reason, f"Run “{_UPDATE}” where it is not skipped.")
    if state in (entry.expect, "measured"):
        return None
    if state == "inconclusive":
        reason = "The interval lies partly inside the required region, and partly outside."
        if lacks_variation(entry):
            return Trouble(state, "Its values show no variation.", "Write an exact claim.")
        remedy = "Run a larger plan on fresh seeds" if entry.planned_seeds else "Give it more seeds"
        return Trouble(state, reason, f'{remedy}, or declare expect="inconclusive".')
    if entry.expect != "supported":
        return Trouble(state, f"It was expected to be {entry.expect}.", "Correct its expect=.")
    reason = "Its test failed." if entry.is_exact else "The interval lies outside the region."
    remedy = 'Fix the model, or report the finding with expect="refuted".'
    return Trouble(state, entry.message or reason, remedy)


def _notes(entry: Entry, trouble: Trouble | None) -> list[str]:
    found = []
    if entry.because and entry.verdict == entry.expect:
        found.append(
            f"Why it {'fails' if entry.verdict == 'refuted' else 'is open'}: {entry.because}"
        )
    if names := ", ".join(sorted(entry.uses.variables)):
        found.append(f"Computed with {names} set in the environment.")
    found += filter(None, [entry.message, *notes(entry)])
    return [note for note in found if not trouble or note not in trouble.reason]


def _facts(entry: Entry, commit: str, *, is_shown: bool) -> dict[str, str | None]:
    shared = {"Source": entry.source, **_provenance(entry.provenance, commit)}
    if not is_shown:
        return {"Required": entry.requirement, **shared}
    if entry.is_exact:
        return {"Method": "exact: runs once, and needs no seed", **shared}
    method = [entry.method, entry.confidence and f"{100 * entry.confidence:.6g}% confidence"]
    if entry.approximate and "approximate" not in entry.method:
        method.append("approximate")
    if entry.bounds:
        method.append("values bounded by {:g} and {:g}".format(*entry.bounds))
    arms = ", ".join(f"{name} {fields.arm(entry, name)}" for name in fields.arms(entry))
    has_spread = entry.is_measure and entry.interval
    return {
        "Mean ± sd": str(fields.headline(entry)) if has_spread else "",
        "Estimate": str(fields.estimate(entry) or ""),
        "Arms": arms and f"{arms} (the {fields.arm_statistic(entry)} of each)",
        "Required": entry.requirement,
        "Reported": str(fields.reported(entry) or ""),
        "Runs" if entry.seedless else "Seeds": _seeds(entry),
        "Method": ", ".join(str(part) for part in method if part),
        **shared,
    }


def _provenance(origin: Provenance, commit: str) -> dict[str, str]:
    if origin == Provenance():
        return {"Origin": "this lock holds no commit, date, hardware or compute time for it"}
    facts = {
        "Commit": commit,
        "Date": origin.date,
        "Hardware": "; ".join(origin.hardware),
        "Compute": _duration(origin.compute_seconds),
    }
    if origin.attempts > 1:
        facts["Resumed"] = f"up to {origin.attempts} attempts per call"
    if origin.accepted:
        facts["Accepted"] = f"kept despite changes to {', '.join(origin.accepted)}"
    return {name: text.removeprefix(", ") or "not recorded" for name, text in facts.items()}


def _seeds(entry: Entry) -> str:
    if entry.seedless:
        counts = (
            f"{len(values) // entry.tasks} of {name}" for name, values in fields.arms(entry).items()
        )
        tasks = f", each on {entry.tasks} tasks" * (entry.tasks > 1)
        return f"{', '.join(counts) or entry.seeds}{tasks}"
    span = f" (from {entry.first_seed} to {entry.first_seed + entry.seeds - 1})" * (entry.seeds > 0)
    return f"{entry.seeds}{span}" + f"; decided after {entry.decided_at}" * bool(entry.decided_at)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.3g} s" if seconds else ""


def _uses(entry: Entry) -> dict[str, list[str]]:
    return {
        "Files": entry.uses.files,
        "Libraries": [f"{name} {version}" for name, version in entry.uses.libraries.items()],
    }


def _listing(entry: Entry) -> Listing | None:
    if entry.is_exact or not entry.seeds:
        return None
    name = "passed" if entry.statistic == "rate" else "difference" if entry.arms else "value"
    scalars = {
        each: per_seed
        for each, per_seed in entry.recorded.items()
        if not entry.seedless and not any(isinstance(item, list | dict) for item in per_seed)
    }
    lists = [*fields.arms(entry).items(), (name, entry.values), *scalars.items()]
    unit = fields.unit(entry)
    rows = [(each, listed(values)) for each, values in lists if values]
    return Listing(f"The values, {unit} by {unit}", rows)


def _command(entry: Entry) -> str:
    """The command that runs the same seeds again, with no option that the test itself implies."""
    words = ["pytest", entry.test] if entry.test else ["pytest"]
    if entry.uses_seeds and entry.first_seed:
        words += ["--claims-first-seed", str(entry.first_seed)]
    if entry.uses_seeds and entry.has_result:
        fewest, most = entry.planned_seeds or (0, entry.max_seeds or 0)
        ran_out = entry.verdict in ("inconclusive", "measured")
        if entry.seeds > fewest:
            words += ["--claims-min-seeds", str(entry.seeds)]
        if 0 < most < entry.seeds or (ran_out and entry.seeds != most):
            words += ["--claims-max-seeds", str(entry.seeds)]
    return shlex.join(words)
