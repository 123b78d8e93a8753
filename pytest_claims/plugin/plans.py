"""Which collected tests are claims, and the seeds that each may use."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest
from msgspec.structs import replace

from pytest_claims.declare.claims import Claim, first_paragraph
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.gate import alpha_for
from pytest_claims.plugin import internals
from pytest_claims.plugin.numbered import numbered_parameters
from pytest_claims.plugin.parameters import id_suffix, parameters
from pytest_claims.plugin.settings import Settings
from pytest_claims.stats.shift import MOST_PAIRS, pairs_for_power

DEFAULT_BUDGET = 100
MEASURE_SEEDS = 5
_FAMILIES = "claims/families"


@dataclass(frozen=True)
class Plan:
    """A claim, with all that collection can tell of it."""

    claim: Claim
    seeds: range
    """All that it may use."""
    floor: int
    """How many it uses even if fewer decide it."""
    parameters: dict[str, str]
    numbered_parameters: dict[str, str]
    position: int
    """Its place among the parametrisations of its test."""
    locked: Entry | None
    """Its entry in the lock."""


def make_plans(
    session: pytest.Session, items: list[pytest.Item], settings: Settings, locked: dict[str, Entry]
) -> dict[pytest.Function, Plan]:
    """A plan for each of `items` that is a claim. No plan depends on which others are selected."""
    collected = list(dict.fromkeys([*internals.collected_tests(session), *items]))
    claims = {
        item: _completed(declared, item)
        for item in collected
        if isinstance(item, pytest.Function) and (declared := _declared(item))
    }
    families = _family_sizes(session.config, claims.values(), collected, locked.values())
    positions = _positions(claims)
    for_power = pairs_for_power(alpha_for([*claims.values(), *locked.values()]))
    plans = {}
    for item in items:
        if not isinstance(item, pytest.Function) or not (claim := claims.get(item)):
            continue
        if claim.family:
            claim = replace(claim, family_size=families[claim.family])
        for_gate = min(locked[claim.id].compared_seeds, MOST_PAIRS) if claim.id in locked else 1
        if settings.update and not (claim.planned_seeds or claim.is_measure):
            for_gate = max(for_gate, for_power)
        floor, budget = _seed_counts(claim, settings, for_gate)
        seeds = range(settings.first_seed, settings.first_seed + budget)
        plans[item] = Plan(
            claim,
            seeds,
            floor,
            parameters(item),
            numbered_parameters(item),
            positions[item],
            locked.get(claim.id),
        )
    return plans


def _declared(item: pytest.Function) -> Claim | None:
    """The mark of a `pytest.param` stands in for that of its test."""
    own = item.callspec.marks if hasattr(item, "callspec") else []
    marks = (mark for mark in [*own, *item.iter_markers("claim")] if mark.name == "claim")
    return next((mark.args[0] for mark in marks), None)


def _completed(claim: Claim, item: pytest.Function) -> Claim:
    return replace(
        claim,
        id=claim.id + id_suffix(item),
        statement=first_paragraph(item.function.__doc__ or ""),
        seedless=not claim.is_exact and not internals.fixture_definitions(item).get("seed"),
    )


def _family_sizes(
    config: pytest.Config,
    claims: Iterable[Claim],
    collected: list[pytest.Item],
    locked: Iterable[Entry],
) -> Counter[str | None]:
    """`--lf` does not collect what passed, so the run before it leaves word of the members."""
    is_rerun, cache = config.getoption("lf", False), getattr(config, "cache", None)
    unseen = _not_collected(locked, [] if is_rerun else collected, config.rootpath)
    members = {claim.id: claim.family for claim in [*unseen, *claims]}
    if cache and is_rerun:
        members = cache.get(_FAMILIES, {}) | members
    elif cache and any(members.values()):
        cache.set(_FAMILIES, members)
    return Counter(members.values())


def _not_collected(
    locked: Iterable[Entry], collected: list[pytest.Item], root: Path
) -> list[Entry]:
    """The locked members of families that may still exist where this run did not look."""

    def parent(nodeid: str) -> str:
        return nodeid.partition("[")[0].rpartition("::")[0]

    seen = {parent(item.nodeid) for item in collected}
    elsewhere = (entry for entry in locked if entry.family and parent(entry.test) not in seen)
    return [entry for entry in elsewhere if (root / entry.test.partition("::")[0]).exists()]


def _positions(items: Iterable[pytest.Function]) -> dict[pytest.Function, int]:
    tests = defaultdict(list)
    for item in items:
        tests[item.parent, item.originalname].append(item)
    return {item: position for test in tests.values() for position, item in enumerate(test)}


def _seed_counts(claim: Claim, settings: Settings, for_gate: int) -> tuple[int, int]:
    """The floor and the budget. A budget that the user has set is never exceeded."""
    if not claim.uses_seeds:
        return 1, 1
    floor = max(settings.min_seeds, for_gate)
    if claim.planned_seeds:
        fewest, most = claim.planned_seeds
        floor, budget = max(floor, fewest), min(most, settings.forced_budget or most)
    else:
        limit = settings.forced_budget or claim.max_seeds or settings.default_budget
        if claim.is_measure:
            floor = max(floor, MEASURE_SEEDS)
            budget = min(floor, limit or floor)
        else:
            budget = limit or max(floor, DEFAULT_BUDGET)
    return min(floor, budget), budget
