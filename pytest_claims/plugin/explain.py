"""What a claim that fails, or cannot be decided, says for itself."""

import shlex
import textwrap

import numpy as np
from msgspec.structs import replace

from pytest_claims.declare.claims import SEED_LIMIT, Claim
from pytest_claims.declare.observations import Observation
from pytest_claims.declare.regions import Interval
from pytest_claims.declare.returns import Array
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.evaluation import lacks_variation
from pytest_claims.stats.planning import fewest_planned, seeds_to_settle, size_to_settle
from pytest_claims.stats.rounding import with_interval

_WORST = 3
_FORESEEN = 10_000
_MEANING = {
    "rate": "the share of runs that pass",
    "median": "in most runs",
    "mean": "on average",
    "shift": "the typical difference, by ranks",
    "wins": "the chance that the first arm scores higher",
    "iqm": "the mean of the middle half",
    "quantile": "the value with that share of runs below it",
}


def named(claim: Claim) -> str:
    """The claim or measure, as a message begins with it."""
    return f"{'measure' if claim.is_measure else 'claim'} {claim.id!r}"


def replay(test: str, seed: int) -> str:
    """The command that runs one seed of `test` again."""
    command = f"pytest {shlex.quote(test)} --claims-seed {seed}"
    return f"replay seed {seed} (add --pdb to debug):\n  {command}"


def unmet(entry: Entry, observations: list[Observation], test: str) -> str:
    """Why the verdict is not the expected one. `test` names the claim on a command line."""
    lines = [f"claim {entry.id!r} is {entry.verdict}", entry.statement]
    if entry.expect != "supported":
        lines[0] += f", but was expected to be {entry.expect}"
        lines[0] += f" because: {entry.because}" if entry.because else ""
    if entry.region is None or entry.estimate is None:
        return "\n".join(filter(None, [*lines, observations[0].failure]))
    lines += [
        f"  required: {entry.requirement} ({_MEANING[entry.statistic]})",
        f"  observed: {entry.statistic_name} {with_interval(entry.estimate, entry.span)} "
        f"over {_size(entry)}, at confidence {entry.confidence}",
    ]
    if entry.arm_order:
        means = (f"{name} {np.mean(entry.arms[name]):.4g}" for name in entry.arm_order)
        lines.append(f"  means:    {', '.join(means)}")
    if entry.estimate not in entry.region:
        lines.append(f"  off by:   {entry.region.distance(entry.estimate):.3g}")
    if entry.verdict == "inconclusive":
        lines += [outlook(entry, observations), 'to report a null result: expect="inconclusive"']
    if entry.uses_seeds:
        lines += _worst_seeds(entry, observations, test)
    return "\n".join(filter(None, lines))


def outlook(entry: Entry, observations: list[Observation]) -> str:
    """About how many seeds or runs would settle an inconclusive claim."""
    if lacks_variation(entry):
        return explain_missing_variation(entry)
    if runs := observations[0].runs:
        looks = (*entry.earlier_looks, entry.seeds) if entry.interval != (None, None) else ()
        return _outlook_of_runs(replace(entry, earlier_looks=looks), list(runs.values()))
    claim = entry.of_differences() if entry.arms else entry
    planned = entry.planned_seeds[1] if entry.planned_seeds else None
    limit = min(SEED_LIMIT, max(_FORESEEN, 10 * entry.seeds))
    if needed := seeds_to_settle(claim, entry.values, planned or limit):
        return (
            f"about {needed - entry.seeds} more seeds would settle it, if they are like these: "
            f"try --claims-max-seeds {min(planned or SEED_LIMIT, needed * 3 // 2)}"
        )
    fresh = replace(claim, earlier_looks=())
    if planned and (needed := size_to_settle(fresh, [np.array(entry.values)], limit)):
        return (
            f"about {needed} seeds would settle it, if they are like these. A second look at these "
            f"seeds gets a wider interval: set seeds={min(SEED_LIMIT, 2 * needed)} (twice that, "
            f"to be fairly sure), and run with --claims-first-seed {entry.first_seed + entry.seeds}"
        )
    return f"even {limit - entry.seeds} more seeds like these would not settle it: it is too close"


def explain_missing_variation(entry: Entry) -> str:
    """Return why equal values give `entry` no verdict, and the remedies."""
    unit = "seeds" if entry.uses_seeds else "runs"
    remedy = "record() a value that differs between the trainings, or " * entry.uses_seeds
    return (
        f"the {unit} show no variation, so there is no statistical verdict. If the result is "
        "deterministic, write an exact claim: no statistic, no `seed`, and an assert. If the score "
        f"is discrete or saturated, {remedy}claim a rate="
    )


def _outlook_of_runs(entry: Entry, arms: list[Array]) -> str:
    growth = max(2, 20 * _FORESEEN // max(arm.size for arm in arms))
    limit = min(max(_FORESEEN, 2 * entry.seeds), growth * entry.seeds)
    if (needed := size_to_settle(entry, arms, limit)) is None:
        return f"even {limit} runs like these would not settle it: it is too close"
    each = " of the smaller arm, and the other in proportion," if len(arms) == 2 else ""
    said = f"about {needed} runs{each} would settle it, if they are like these"
    return f"{said}. {alternatives(entry, entry.seeds)}" if entry.span == Interval() else said


def alternatives(claim: Claim, count: int) -> str:
    """What else `count` seeds or runs could show, where they are too few for `claim`."""
    plan = f", seeds={count}" if claim.uses_seeds else ""
    options = []
    if claim.uses_seeds and not claim.planned_seeds and fewest_planned(claim, count):
        options.append(f"the same claim with seeds={count} in place of a budget")
    t = replace(claim, statistic="mean", normal=True, bounds=None, quantile=None)
    if not claim.normal and claim.statistic not in ("rate", "wins") and fewest_planned(t, count):
        options.append(f"mean=..., normal=True{plan} (a t interval, if the values are normal)")
    options.append(f"@measure(...{plan}), which keeps the numbers without a verdict")
    return f"With {count}, you can use {'; or '.join(options)}"


def _size(entry: Entry) -> str:
    if entry.uses_seeds:
        return f"{entry.seeds} seeds"
    counts = [len(scores) // entry.tasks for scores in entry.arms.values()] or [entry.seeds]
    tasks = f" × {entry.tasks} tasks" if entry.tasks > 1 else ""
    return f"{' and '.join(map(str, counts))} runs{tasks}"


def _worst_seeds(entry: Entry, observations: list[Observation], test: str) -> list[str]:
    assert entry.region is not None
    region = entry.region
    worst = sorted(observations, key=lambda each: -region.distance(each.value))[:_WORST]
    lines = ["worst seeds:"]
    for each in worst:
        said = each.failure or ("passed" if entry.counts_passes else shown(each))
        lines.append(f"  seed {each.seed}: {textwrap.indent(said, '    ').lstrip()}")
    return [*lines, replay(test, worst[0].seed)]


def shown(observation: Observation) -> str:
    """What a seed returned: its number, and the arms that it is the difference of."""
    arms = ", ".join(f"{name} {value:.6g}" for name, value in observation.arms.items())
    return f"{observation.value:.6g}" + (f" ({arms})" if arms else "")
