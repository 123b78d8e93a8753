"""`--claims-plan` and `--claims-fill`, which go through the claims without judging them."""

import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

import pytest

from pytest_claims.cache.store import Entry, Slot
from pytest_claims.compute.calls import Request
from pytest_claims.compute.engine import Engine
from pytest_claims.compute.leases import BEAT_SECONDS, Leases
from pytest_claims.compute.rehearsal import Rehearsal, rehearsing
from pytest_claims.plugin.journal import Journal
from pytest_claims.plugin.plans import Plan
from pytest_claims.plugin.sample import Sample
from pytest_claims.plugin.seed_runner import SeedRunner
from pytest_claims.stats.planning import fewest_seeds
lazy from pytest_claims.compute.resuming import find_checkpoint

_NOTHING = object()


@dataclass
class _Lack:
    """What a claim needs that the cache does not have."""

    calls: dict[Slot, tuple[Request, int]] = field(default_factory=dict)
    seeds: int = 0
    """How many of the claim's seeds they are for, counting from its first."""
    is_incomplete: bool = False
    """Whether those seeds may make calls that could not be found."""


class Planner:
    """Takes the place of judging, in each process that runs tests."""

    def __init__(self, engine: Engine, journal: Journal, *, fills: bool) -> None:
        """If it `fills`, it computes each missing call that no other process is computing."""
        self._engine, self._journal, self._fills = engine, journal, fills
        self._told: set[Slot] = set()
        self._served: set[Slot] = set()
        """To the present claim, or to its fixtures."""
        engine.on_entry = lambda entry: self._served.add(entry.slot)
        self._rehearsal = Rehearsal()
        self._spoilt_fixtures = ExitStack()
        """Tears down those that outlive a seed, and were given stand-ins."""

    def go_through(self, seeds: SeedRunner) -> None:
        """Plan or fill for one claim, and skip its test."""
        __tracebackhide__ = True
        self._served.clear()
        sample = Sample(seeds.plan, seeds.item.nodeid)
        lack = self._rehearse(seeds, sample)
        while self._fills and lack.calls and (new := self._fill(lack)):
            lack = self._rehearse(seeds, sample)  # new results lead to further calls or seeds
            if new.isdisjoint(self._served):
                self._journal.note(
                    f"{seeds.plan.claim.id} did not use what was computed for it: give "
                    f"{min(new).function}() the same arguments and inputs in every run"
                )
                break
        if not self._fills:
            self._tell(seeds, lack)
        pytest.skip("not judged")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not item.get_closest_marker("claim"):
            pytest.skip("not a claim")

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        before = self._rehearsal.stand_ins
        try:
            return (yield)
        finally:
            if fixturedef.scope != "function" and self._rehearsal.stand_ins > before:
                self._spoilt_fixtures.callback(fixturedef.finish, request)
                self._rehearsal.has_lasting_stand_ins = True

    def _rehearse(self, seeds: SeedRunner, sample: Sample) -> _Lack:
        """Add to the sample as far as the cache allows, then rehearse the seeds that are sure."""
        __tracebackhide__ = True
        plan, lack = seeds.plan, _Lack()
        self._rehearsal, seed = Rehearsal(), sample.next_seed
        with self._spoilt_fixtures:
            while lack.seeds < _sure_seeds(plan) if lack.seeds else not sample.is_over:
                seeds.returned, lasting = _NOTHING, self._rehearsal.has_lasting_stand_ins
                with rehearsing(self._engine) as rehearsal:
                    self._rehearsal, rehearsal.has_lasting_stand_ins = rehearsal, lasting
                    observation = seeds.observe(seed)
                seed += 1
                if lack.seeds or rehearsal.is_lacking:
                    lack.seeds = seed - plan.seeds.start
                else:
                    sample.add(observation)
                lack.calls |= {r.batch(each): (r, each) for r, each, _ in rehearsal.misses}
                lack.is_incomplete |= rehearsal.has_dependent_calls or (
                    rehearsal.was_cut_short and seeds.returned is _NOTHING
                )
        return lack

    @cached_property
    def _leases(self) -> Leases:
        leases = Leases()
        self._engine.scheduler.try_lock = leases.try_lock
        return leases

    def _fill(self, lack: _Lack) -> set[Slot]:
        """What it has computed: nothing if others are at work on all. The last of them goes on."""
        __tracebackhide__ = True
        # Calls with one seed tend to share inner calls, so each seed gets a process first.
        turns: defaultdict[int, Iterator[int]] = defaultdict(count)
        calls = sorted(lack.calls.values(), key=lambda call: next(turns[call[1]]))
        while True:
            self._leases.has_doubts = False
            new = {r.slot(s) for r, s in calls if self._engine.scheduler.compute_if_free(r, s)}
            if new or not self._leases.has_doubts:
                return new
            time.sleep(BEAT_SECONDS / 4)

    def _tell(self, seeds: SeedRunner, lack: _Lack) -> None:
        id, budget = seeds.plan.claim.id, len(seeds.plan.seeds)
        for slot in self._served:
            self._tell_hit(slot)
        for request, seed in lack.calls.values():
            for slot in map(request.slot, request.options.batch_of(seed)):
                self._tell_miss(request, slot)
        if lack.is_incomplete:
            self._journal.planned("later calls", id)
        if 0 < lack.seeds < budget:
            self._journal.planned("later seeds", id, lack.seeds, budget)

    def _tell_hit(self, slot: Slot) -> None:
        if slot not in self._told:
            self._told.add(slot)
            self._journal.planned("cached", slot)

    def _tell_miss(self, request: Request, slot: Slot) -> None:
        if slot in self._told:
            return
        self._told.add(slot)
        checker, earlier = self._engine.checker, self._engine.workspace.store.earlier(slot)
        seconds = earlier and earlier.header.seconds
        if earlier and earlier.slot.key != slot.key:  # other arguments make other inner calls
            seconds = sum(each for each, _ in earlier.costs.values())
        elif earlier:
            for inner, inner_seconds in _inner_calls(earlier, slot.seed):
                if checker.find(inner, request.given):
                    self._tell_hit(inner)
                else:
                    reason = checker.reason(inner, request.given)
                    self._journal.planned("inner", inner, request.name, reason, inner_seconds)
        reason = checker.reason(slot, request.given)
        resumption = ""
        if request.options.resume:
            workspace = self._engine.workspace
            checkpoint, obstacle = find_checkpoint(request, slot.seed, workspace, is_dry=True)
            if checkpoint and obstacle:
                resumption = f"starts over, since {obstacle}"
            elif checkpoint:
                count = checkpoint.attempts
                resumption = f"will resume after {count} attempt{'s' * (count > 1)}"
                spent_seconds = checkpoint.seconds / (request.options.batch or 1)
                seconds = seconds and max(seconds - spent_seconds, 0)
        self._journal.planned("missing", slot, request.arguments, reason, seconds, resumption)


def _inner_calls(earlier: Entry, seed: int) -> Iterator[tuple[Slot, float]]:
    """Those that a call with `seed` is likely to make, and their seconds."""
    for name, (seconds, _) in earlier.header.inner.items():
        function, key, its_seed = name.split("/")
        follows = int(its_seed) == earlier.slot.seed
        yield Slot(function, key, seed if follows else int(its_seed)), seconds


def _sure_seeds(plan: Plan) -> int:
    """How many a claim uses at the least, if it is to get the verdict that it expects."""
    claim = plan.claim
    fewest = fewest_seeds(claim, len(plan.seeds)) if claim.uses_seeds and claim.region else None
    return max(plan.floor, fewest or 1)
