"""From values to a verdict: seed by seed, or for all existing runs at once."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pytest_claims.declare.claims import Claim, Verdict
from pytest_claims.declare.regions import Interval
from pytest_claims.declare.returns import Array
from pytest_claims.stats.estimates import estimate
from pytest_claims.stats.intervals import arms_estimate, fixed_interval, fixed_method
from pytest_claims.stats.precision import get_tolerance, snap_to_threshold
from pytest_claims.stats.sequences import sequence_for


class Finding(NamedTuple):
    """What a sample shows."""

    verdict: Verdict
    estimate: float
    interval: Interval
    method: str


class Judge:
    """Takes a statistical claim's values in seed order; the first decision is final."""

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._fewest = claim.planned_seeds[0] if claim.planned_seeds else 1
        self._sequence = sequence_for(claim)
        self.values = self._sequence.values
        self.verdict: Verdict = "inconclusive"
        self.decided_at: int | None = None
        self.is_final = False
        """Whether the claim is decided, or the rest of its planned seeds could not decide it."""

    def add(self, value: float) -> None:
        """Take the next seed's value, or with two arms their difference."""
        self._sequence.add(value)
        if not self.is_final and (seeds := len(self.values)) >= self._fewest:
            self.verdict = _verdict(self._claim, self._sequence.rough)
            self.decided_at = None if self.verdict == "inconclusive" else seeds
            self.is_final = bool(self.decided_at) or self._sequence.is_futile()

    def finding(self) -> Finding:
        """The interval remembers earlier seeds, so a late drift can leave the estimate outside."""
        sequence = self._sequence
        centre = estimate(self._claim, self.values)
        return Finding(self.verdict, centre, sequence.interval(), sequence.method)


def decide(claim: Claim, values: Iterable[float]) -> Judge:
    """Judge `values` up to the one that makes the verdict final."""
    judge = Judge(claim)
    for value in values:
        judge.add(value)
        if judge.is_final:
            break
    return judge


def judge_at_once(claim: Claim, arms: list[Array]) -> Finding:
    """Judge or measure one arm or two independent ones, each [runs] or [runs, tasks].

    The order of the runs has no effect.
    """
    arms = [np.reshape(arm, (len(arm), -1)) for arm in arms]
    if claim.region:
        arms = _remove_rounding_error(claim, arms)
    interval = fixed_interval(claim, arms, claim.alpha)
    if claim.region and len(arms) == 2 and claim.statistic != "wins":
        operands = [float(np.sort(arm, axis=None)[arm.size // 2]) for arm in arms]
        interval = Interval(*(snap_to_threshold(claim, end, operands) for end in interval))
    method = fixed_method(claim, two_arms=len(arms) == 2, tasks=arms[0].shape[1])
    return Finding(_verdict(claim, interval), arms_estimate(claim, arms), interval, method)


def _remove_rounding_error(claim: Claim, arms: list[Array]) -> list[Array]:
    """Make scores equal to a threshold, or two arms' to each other, if only rounding differs."""
    distinct = np.unique(np.concatenate(arms, axis=None))
    scores = distinct.tolist()
    if len(arms) == 1:
        scores = [snap_to_threshold(claim, score) for score in scores]
    else:
        for index in range(1, len(scores)):
            if scores[index] - scores[index - 1] <= get_tolerance(*scores[index - 1 : index + 1]):
                scores[index] = scores[index - 1]
    return [np.array(scores)[distinct.searchsorted(arm)] for arm in arms]


def _verdict(claim: Claim, interval: Interval) -> Verdict:
    if claim.region is None:
        return "measured"
    if claim.region.covers(interval):
        return "supported"
    return "refuted" if claim.region.misses(interval) else "inconclusive"
