"""The claims that are refused at collection, before anything is computed."""

import inspect
from collections.abc import Iterator

import pytest

from pytest_claims.declare.claims import SEED_LIMIT, Claim
from pytest_claims.plugin import explain, internals
from pytest_claims.plugin.plans import Plan
from pytest_claims.plugin.settings import Settings
from pytest_claims.stats.planning import fewest_planned, fewest_seeds


def refusals(
    plans: dict[pytest.Function, Plan], selected: set[pytest.Item], settings: Settings
) -> Iterator[tuple[pytest.Function, str]]:
    """Each claim that is ill posed, or selected but hopeless, with the cause and the remedy."""
    if plans and (lock := settings.overlooked_lock):
        remedy = "put a pytest.ini beside that file"
        yield next(iter(plans)), f"pytest's root is below {lock}, so no gate would run: {remedy}"
    owners: dict[str, pytest.Function] = {}
    for item, plan in plans.items():
        id = plan.claim.id
        judged = item in selected and settings.replay is None
        if (owner := owners.setdefault(id, item)) is not item:
            yield item, f"duplicate claim id {id!r}, also on {owner.nodeid}: rename one of them"
        elif flaw := _misuse(item, plan.claim) or (judged and _hopeless(plan)):
            yield item, f"{explain.named(plan.claim)} {flaw}"


def _misuse(item: pytest.Function, claim: Claim) -> str | None:
    definitions = internals.fixture_definitions(item).get("seed", ())
    on_param = item.callspec.marks if hasattr(item, "callspec") else []
    overriding = sum(mark.name == "claim" for mark in on_param)
    if type(item) is not pytest.Function or inspect.iscoroutinefunction(item.function):
        return "is a unittest case or a coroutine: write it as a plain test function or method"
    if (overriding or len(list(item.iter_markers("claim")))) > 1:
        return "shares its test with another @claim or @measure: write one test for each"
    if "subtests" in item.fixturenames:
        return "uses `subtests`, whose failures it would not see: use plain asserts"
    if definitions and definitions[-1].func.__module__ != "pytest_claims.plugin":
        return "gets `seed` from your own fixture or parametrize: remove that, the plugin gives it"
    if claim.seedless and (claim.planned_seeds or claim.max_seeds):
        option = "seeds=" if claim.planned_seeds else "max_seeds="
        return (
            f"has {option} but never uses `seed`, so every seed would give one result: take "
            f"`seed`, or a fixture that does; or, to judge existing runs(), drop {option}"
        )
    if claim.is_exact and definitions:
        return (
            "is exact, and runs once, but uses `seed`, so it could hold by luck: "
            "give it a statistic, such as rate=above(0.9), or make it a @measure"
        )
    return None


def _hopeless(plan: Plan) -> str | None:
    claim, budget = plan.claim, len(plan.seeds)
    if not (claim.region and claim.uses_seeds):
        return None
    if claim.bounds and not claim.bounds[0] < _edge(claim) < claim.bounds[1]:
        claim = claim.of_differences()  # no arm could get there, but a difference might
    if fewest_seeds(claim, budget):
        return None
    goal = "decided" if claim.expect == "inconclusive" else claim.expect
    cannot = f"cannot be {goal} within {budget} seeds"
    if claim.planned_seeds and fewest_seeds(claim, claim.planned_seeds[1]):
        return (
            f"{cannot}, as its seeds= plans up to {claim.planned_seeds[1]}: raise "
            "--claims-max-seeds, change seeds=, or deselect the claim"
        )
    needed = (fewest_planned if claim.planned_seeds else fewest_seeds)(claim, SEED_LIMIT)
    if needed is None:
        return (
            f"cannot be {goal} within {SEED_LIMIT:,} seeds: {claim.requirement} lies at or "
            "beyond the values' limits. Choose a region inside them, such as rate=above(0.9)"
        )
    if claim.planned_seeds:
        remedy = f"seeds={needed}"
    else:
        remedy = f"max_seeds={needed} or --claims-max-seeds {needed}"
    return (
        f"{cannot}, whatever their values: {claim.requirement} needs at least {needed}. "
        f"Set {remedy} (more leaves room), or ask for less. {explain.alternatives(claim, budget)}"
    )


def _edge(claim: Claim) -> float:
    """An end of the claim's region."""
    assert claim.region is not None
    return next(end for end in (claim.region.high, claim.region.low) if end is not None)
