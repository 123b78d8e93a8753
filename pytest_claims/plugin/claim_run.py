"""One claim as a pytest test: run its seeds, hold the result to the lock, and pass or fail."""

import os
import traceback
from typing import NoReturn

import pytest

from pytest_claims.declare.observations import recording
from pytest_claims.errors import ClaimsError
from pytest_claims.lock.comparison import Comparison
from pytest_claims.lock.entry import Entry
from pytest_claims.plugin import explain
from pytest_claims.plugin.messages import for_record
from pytest_claims.plugin.regression import explain_regression
from pytest_claims.plugin.sample import Sample
from pytest_claims.plugin.seed_runner import SeedRunner
from pytest_claims.stats.estimates import estimate


class ClaimRun:
    """Holds the entry of a claim, and its comparison with the lock, once it has them."""

    def __init__(self, seeds: SeedRunner) -> None:
        self.seeds = seeds
        self.sample = Sample(seeds.plan, seeds.item.nodeid)
        self.entry: Entry | None = None
        self.comparison: Comparison | None = None
        self.replayed: str | None = None
        _, separator, inside = seeds.item.nodeid.partition("::")
        file = os.path.relpath(seeds.item.path, seeds.item.config.invocation_params.dir)
        self._test = file + separator + inside

    def judge(self) -> None:
        """Run seeds until the claim is decided, and make its entry."""
        __tracebackhide__ = True
        try:
            while not self.sample.is_over:
                self.sample.add(self.seeds.observe(self.sample.next_seed))
        except (Exception, pytest.fail.Exception) as error:
            self._abort(error, self.sample.next_seed)
        usage, observations = self.seeds.usage, self.sample.observations
        try:
            uses = usage.uses()
        except ClaimsError as error:  # the test itself read an outdated output
            self._abort(error, observations[-1].seed)
        failure = observations[0].failure if self.seeds.plan.claim.is_exact else ""
        self.entry = self.sample.entry(uses, usage.provenance(), self._for_record(failure))

    def conclude(self, *, update: bool) -> None:
        """Pass, fail or xfail the test."""
        __tracebackhide__ = True
        assert self.entry is not None
        entry, complaints = self.entry, []
        if not entry.is_measure and entry.verdict != entry.expect:
            complaints.append(explain.unmet(entry, self.sample.observations, self._test))
        if self.comparison and is_stopped(self.comparison, update=update):
            complaints.append(explain_regression(self.comparison, self._test))
        if complaints and entry.is_exact and self.seeds.failure:
            self.seeds.failure.add_note(f"claim {entry.id!r} is refuted")
            raise self.seeds.failure
        if complaints:
            _fail("\n\n".join(complaints))
        if entry.verdict == "refuted":
            pytest.xfail(f"refuted: {entry.because}")
        if entry.verdict == "inconclusive":
            outlook = explain.outlook(entry, self.sample.observations)
            pytest.xfail(f"inconclusive: {'; '.join(filter(None, [entry.because, outlook]))}")

    def replay(self, seed: int) -> None:
        """Run one seed as an ordinary test, so that a debugger finds its fixtures alive."""
        __tracebackhide__ = True
        claim = self.seeds.plan.claim
        with self.seeds.usage.seed(seed), recording():
            observation = self.seeds.run(seed)
        if claim.counts_passes:
            outcome = "failed" if observation.failure else "passed"
        else:
            outcome = "existing runs" if observation.runs else explain.shown(observation)
        self.replayed = f"{claim.id}, seed {seed}: {outcome}"
        if self.seeds.failure:
            raise self.seeds.failure
        if observation.failure:
            _fail(f"seed {seed} {observation.failure}")
        if claim.region and claim.uses_seeds:
            own = estimate(claim, [observation.value])
            if not claim.counts_passes and own not in claim.region:
                _outside(f"seed {seed} gave {own}, not {claim.region}", self.seeds.item.funcargs)

    def _abort(self, error: BaseException, seed: int) -> NoReturn:
        __tracebackhide__ = True
        if isinstance(error, pytest.xfail.Exception | pytest.exit.Exception):
            raise error
        claim = self.seeds.plan.claim
        where = f" at seed {seed}" if claim.uses_seeds else ""
        text = traceback.format_exception_only(error)[0].partition(": ")[2]
        message = f"{type(error).__name__}{where}: {text}".rstrip(": \n")
        self.entry = self.sample.error(self._for_record(message))
        said = f"{explain.named(claim)} is an error{where}"
        how = f"\n{explain.replay(self._test, seed)}" if claim.uses_seeds else ""
        if isinstance(error, ClaimsError):
            _fail(f"{said}: {error}{how}")
        error.add_note(said + how)
        raise error

    def _for_record(self, text: str) -> str:
        return for_record(text, self.seeds.item.config.rootpath)


def is_stopped(comparison: Comparison | None, *, update: bool) -> bool:
    """Whether the gate fails the claim. An update accepts any change that is not refused."""
    return comparison is not None and comparison.fails and (not update or comparison.refused)


def _fail(message: str) -> NoReturn:
    raise pytest.fail.Exception(message, pytrace=False) from None


def _outside(message: str, fixtures: dict[str, object]) -> NoReturn:
    raise AssertionError(message)  # under --pdb, `fixtures` holds what the test was given
