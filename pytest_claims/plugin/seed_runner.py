"""Runs a claim's test for one seed at a time, with its function-scoped fixtures set up afresh."""

import traceback

import pytest

from pytest_claims.declare.observations import Observation, observation_of, recording
from pytest_claims.errors import ClaimsError
from pytest_claims.plugin import internals
from pytest_claims.plugin.plans import Plan
from pytest_claims.plugin.usage import Usage


class SeedRunner:
    """Observes the seeds of one claim."""

    def __init__(self, item: pytest.Function, plan: Plan, usage: Usage) -> None:
        self.item, self.plan, self.usage = item, plan, usage
        self.seed = plan.seeds[0]
        self.returned: object = None
        self.failure: BaseException | None = None
        """The failed assert of the last seed."""

    def observe(self, seed: int) -> Observation:
        """Run one seed, and tear its fixtures down."""
        __tracebackhide__ = True
        try:
            with self.usage.seed(seed) as results, recording() as recorded:
                try:
                    observation = self.run(seed)
                    self.usage.note_fixtures()
                finally:
                    internals.tear_down(self.item)
        except pytest.skip.Exception as skip:
            if seed == self.plan.seeds[0]:
                raise
            raise ClaimsError(
                f"skipped ({skip.msg}), but no seed may be dropped: skip all of them or none"
            ) from None
        if self.failure and self.plan.claim.uses_seeds:  # its frames would keep this seed's models
            traceback.clear_frames(self.failure.__traceback__)
        observation.recorded, observation.results = recorded, results
        return observation

    def run(self, seed: int) -> Observation:
        """Set up the fixtures and call the test, and leave them set up."""
        __tracebackhide__ = True
        self.seed, self.failure = seed, None
        internals.set_up(self.item)
        try:
            pytest.Function.runtest(self.item)
        except (AssertionError, pytest.fail.Exception) as error:
            if not self.plan.claim.counts_passes or not _is_evidence(error):
                raise
            self.failure = error
            output = "".join(traceback.format_exception_only(error)).strip()
            return Observation(seed, 0.0, failure=output)
        return observation_of(self.returned, self.plan.claim, seed)


def _is_evidence(error: BaseException) -> bool:
    """`pytest.fail` counts as an assert, unless it is how an xfail or a timeout stops the test."""
    frames = traceback.walk_tb(error.__traceback__)
    timed_out = any(frame.f_globals.get("__name__") == "pytest_timeout" for frame, _ in frames)
    return not timed_out and not isinstance(error, pytest.xfail.Exception)
