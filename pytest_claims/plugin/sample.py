"""From a claim's observations, in seed order, to its entry in the record."""

from typing import Any

from msgspec.structs import asdict, replace

from pytest_claims.declare.observations import Observation
from pytest_claims.errors import ClaimsError
from pytest_claims.lock.entry import Entry, Provenance
from pytest_claims.lock.evaluation import evaluate_entry, lacks_variation
from pytest_claims.lock.looks import is_sample_reused, list_earlier_looks
from pytest_claims.lock.uses import Uses
from pytest_claims.plugin.explain import explain_missing_variation
from pytest_claims.plugin.plans import Plan
from pytest_claims.stats.cautions import cautions, doubts, identical
from pytest_claims.stats.judge import Judge
from pytest_claims.stats.precision import is_discrete, snap_to_threshold

_MAX_EQUAL_SEEDS = 16
"""How far a decided claim continues while its seeds may be equal by chance."""


class Sample:
    """The observations of one claim so far."""

    def __init__(self, plan: Plan, nodeid: str) -> None:
        self.observations: list[Observation] = []
        self._plan, self._claim, self._nodeid = plan, plan.claim, nodeid
        self._judge: Judge | None = None
        if plan.locked:  # assumed until the values show that this is another sample
            looks = list_earlier_looks(plan.locked, plan.claim)
            self._claim = replace(plan.claim, earlier_looks=looks)

    @property
    def next_seed(self) -> int:
        return self._plan.seeds.start + len(self.observations)

    @property
    def is_over(self) -> bool:
        """Whether the verdict is final and has its floor of seeds, or all seeds are used."""
        count = len(self.observations)
        if count >= len(self._plan.seeds):
            return True
        if not (self._judge and self._judge.is_final) or count < self._plan.floor:
            return False
        return count >= _MAX_EQUAL_SEEDS or not lacks_variation(self._make_unjudged_entry())

    def add(self, observation: Observation) -> None:
        """Take the next seed's observation, which must have the arms of the first."""
        if self.observations:
            _check_arms(self.observations[0], observation)
        self.observations.append(observation)
        self._update_looks()
        if not (self._claim.region and self._claim.uses_seeds):
            return
        if self._judge is None:
            self._judge = Judge(self._claim.of_differences() if observation.arms else self._claim)
        for pending in self.observations[len(self._judge.values) :]:
            self._judge.add(snap_to_threshold(self._claim, pending.value, [*pending.arms.values()]))

    def entry(self, uses: Uses, provenance: Provenance, message: str = "") -> Entry:
        """The entry of a claim that has run to its end."""
        names = sorted({name for each in self.observations for name in each.recorded})
        entry = evaluate_entry(self._make_unjudged_entry(), self._judge)
        is_decided = entry.verdict != "inconclusive"
        return replace(
            entry,
            recorded={n: [each.recorded.get(n) for each in self.observations] for n in names},
            uses=uses,
            provenance=provenance,
            message=message,
            notes=[] if entry.is_exact else self._notes(entry),
            decided_at=self._judge.decided_at if self._judge and is_decided else None,
        )

    def error(self, message: str) -> Entry:
        """The entry of a claim that did not reach its end."""
        return self._entry(verdict="error", message=message)

    def _update_looks(self) -> None:
        """Settle the earlier looks, once every seed that the locked result shares has run."""
        locked, seeds, first = self._plan.locked, self._plan.seeds, self.observations[0]
        last = locked and (locked.result or locked.baseline)
        if not (locked and last and (self._claim.earlier_looks or first.runs)):
            return
        shared_count = last.first_seed + last.count - seeds.start
        if len(self.observations) != max(1, min(shared_count, self._plan.floor)):
            return
        score_count = sum(scores.size for scores in first.runs.values())
        looks = list_earlier_looks(locked, self._claim, score_count)
        if looks and not is_sample_reused(locked, self._make_unjudged_entry()):
            looks = ()
        if looks != self._claim.earlier_looks:
            self._claim, self._judge = replace(self._claim, earlier_looks=looks), None

    def _make_unjudged_entry(self) -> Entry:
        entry, (first, *others) = self._entry(verdict="inconclusive"), self.observations
        seeds_differ = lacks_variation(entry) and any(
            other.recorded != first.recorded
            or set(other.results.values()) != set(first.results.values())
            for other in others
        )
        return replace(entry, seeds_differ=seeds_differ)

    def _entry(self, **found: Any) -> Entry:
        declared: dict[str, Any] = {**asdict(self._claim), "estimate": None, "interval": None}
        return Entry(
            **declared | self._numbers() | found,
            test=self._nodeid,
            parameters=self._plan.parameters,
            numbered_parameters=self._plan.numbered_parameters,
            position=self._plan.position,
            first_seed=self._plan.seeds[0] if self._claim.uses_seeds else 0,
        )

    def _values(self) -> list[float]:
        """One for each seed or score. Independent arms have no differences, and so none."""
        if self.observations and (runs := self.observations[0].runs):
            return runs[""].ravel().tolist() if len(runs) == 1 else []
        return [each.value for each in self.observations]

    def _numbers(self) -> dict[str, Any]:
        numbers: dict[str, Any] = {"values": self._values(), "seeds": len(self.observations)}
        first = self.observations[0] if self.observations else Observation(0)
        arms = {name: [each.arms[name] for each in self.observations] for name in first.arms}
        if first.runs:
            seeds, tasks = min(scores.shape for scores in first.runs.values())
            numbers |= {"existing_runs": True, "seeds": seeds, "tasks": tasks}
            if len(first.runs) == 2:
                arms = {name: scores.ravel().tolist() for name, scores in first.runs.items()}
        return numbers | {"arms": arms, "arm_order": tuple(arms) or None}

    def _notes(self, entry: Entry) -> list[str]:
        claim, values, first = self._claim, entry.values, self.observations[0]
        notes = cautions(claim, values)
        constant_columns = [c for c in (values, *entry.arms.values()) if c and min(c) == max(c)]
        may_be_chance = not claim.counts_passes and any(
            is_discrete(column[0]) for column in constant_columns
        )
        if not may_be_chance and (fixed := self._fixed_calls()):
            names = ", ".join(f"{name}()" for name in fixed)
            ignored = f"all {len(values)} seeds gave one result from {names}: is the seed ignored?"
            notes[: identical(claim, values)] = [ignored]  # the cause, in place of the symptom
        if lacks_variation(entry):
            return [*notes, explain_missing_variation(entry)]
        if sizes := ", ".join(map(str, entry.earlier_looks)):
            unit = "runs" if first.runs else "seeds"
            notes.append(f"the interval allows for earlier looks at {sizes} of these {unit}")
        for name, scores in first.runs.items():
            if scores.shape[1] == 1:
                said = doubts(claim, scores.ravel().tolist())
                notes += [f"in {name}, {doubt}" if name else doubt for doubt in said]
        if first.runs and claim.region and entry.interval == (None, None):
            notes.append("so few runs could not have decided it, whatever their values")
        if entry.estimate is not None and not entry.span.low <= entry.estimate <= entry.span.high:
            notes.append(
                f"the {claim.statistic_name} of all seeds lies outside the interval, which "
                "earlier seeds had already narrowed: do later seeds differ from earlier ones?"
            )
        return notes

    def _fixed_calls(self) -> list[str]:
        """The `@seeded` functions that gave one result for every seed."""
        first, *others = self.observations
        return sorted(
            {
                call.partition(" ")[0]
                for call, result in first.results.items()
                if others and all(other.results.get(call) == result for other in others)
            }
        )


def _check_arms(first: Observation, later: Observation) -> None:
    if (first.arms or later.arms) and list(first.arms) != list(later.arms):
        before, now = (
            "versus({}=, {}=)".format(*each.arms) if each.arms else "a plain number"
            for each in (first, later)
        )
        raise ClaimsError(
            f"returned {now}, but seed {first.seed} returned {before}: "
            "every seed must return the same arms, in the same order"
        )
