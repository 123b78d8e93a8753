"""Confidence sequences: intervals that hold at every number of seeds that is looked at.

Each end is wrong, at any time at all, with probability at most α = (1 - confidence) / 2. An end
therefore never has to move back: a sequence keeps the intersection of its intervals so far.
"""

import bisect
import math
from abc import ABC, abstractmethod

import numpy as np

from pytest_claims.declare.claims import Claim
from pytest_claims.declare.regions import CHANCES, Interval, Region
from pytest_claims.stats.betting import LowerBound, log_gains, log_wealth
from pytest_claims.stats.estimates import level
from pytest_claims.stats.intervals import fixed_interval, fixed_method
from pytest_claims.stats.spending import levels

_FAR = 1e300  # beyond any score, yet safe to add


class Sequence(ABC):
    """An interval that narrows as values are added."""

    method: str

    def __init__(self, alpha: float, limits: Interval) -> None:
        self.alpha = alpha
        self.values: list[float] = []
        self.rough = limits
        """Contains `interval()`, and lies to the region just as that does."""
        self._narrowed_by = 0

    def add(self, value: float) -> None:
        self.values.append(value)
        low, high = self._next(value)
        low, high = max(low, self.rough.low), min(high, self.rough.high)
        # With probability below 2α the ends cross. The last interval before that stands.
        if low <= high and self._narrowed_by == len(self.values) - 1:
            self.rough, self._narrowed_by = Interval(low, high), len(self.values)

    def interval(self) -> Interval:
        return self.rough

    def is_futile(self) -> bool:
        """Whether it is known that no values of the seeds still planned could decide the claim."""
        return False

    @abstractmethod
    def _next(self, value: float) -> Interval:
        """The interval that the values give, now that `value` has joined them."""


class BoundedMean(Sequence):
    """Bets on the values for the lower end, and on their mirror image for the upper."""

    method = "betting confidence sequence for a bounded mean"

    def __init__(self, alpha: float, limits: Interval, region: Region) -> None:
        super().__init__(alpha, limits)
        self._limits = limits
        ends = [end for end in (region.low, region.high) if end is not None]
        self._ends = {self._scaled(end): end for end in ends}
        self._mirrored = {1 - mark: end for mark, end in self._ends.items()}
        self._up = LowerBound(alpha, list(self._ends))
        self._down = LowerBound(alpha, list(self._mirrored))

    def _scaled(self, value: float) -> float:
        return (value - self._limits.low) / (self._limits.high - self._limits.low)

    def _next(self, value: float) -> Interval:
        self._up.add(scaled := self._scaled(value))
        self._down.add(1 - scaled)
        low = max([-math.inf, *map(self._ends.__getitem__, self._up.beaten)])
        high = min([math.inf, *map(self._mirrored.__getitem__, self._down.beaten)])
        return Interval(math.nextafter(low, math.inf), math.nextafter(high, -math.inf))

    def interval(self) -> Interval:
        # Here the ends can cross between two marks: step back to when they had not.
        counts = range(self._narrowed_by, 0, -1)
        if not counts:
            return self.rough
        if (latest := self._after(counts[0])).low <= latest.high:
            return latest
        back = bisect.bisect(counts, False, key=lambda n: (ends := self._after(n))[0] <= ends[1])
        return self._after(counts[back]) if back < len(counts) else self.rough

    def _after(self, count: int) -> Interval:
        low, high = self._limits
        return Interval(
            max(self.rough.low, low + (high - low) * self._up.search(count)),
            min(self.rough.high, high - (high - low) * self._down.search(count)),
        )


class Rate(BoundedMean):
    method = "betting confidence sequence for a rate"


class Wins(BoundedMean):
    """A rate of positive differences, in which a tie counts half."""

    method = "betting confidence sequence for a share of wins"

    def _next(self, value: float) -> Interval:
        return super()._next(1.0 if value > 0 else 0.0 if value < 0 else 0.5)


class Quantile(Sequence):
    """From the j-th smallest value to the k-th largest.

    A value falls strictly above the q quantile with probability at most 1 - q, whatever the ties.
    So if only j - 1 values lie at or below a point, and so few are enough to win the bet against
    a rate of 1 - q, the quantile is above that point. The upper end is the mirror image.
    """

    def __init__(self, alpha: float, q: float, name: str) -> None:
        super().__init__(alpha, Interval())
        self.method = f"sign confidence sequence for a {name}"
        self._sorted: list[float] = []
        self._rates = (1 - q, q)
        self._gains = {rate: (log_gains(1.0, rate), log_gains(0.0, rate)) for rate in self._rates}
        self._ranks = dict.fromkeys(self._rates, 0)  # a median's two ends share one

    def _next(self, value: float) -> Interval:
        bisect.insort(self._sorted, value)
        for rate, (win, loss) in self._gains.items():
            losses = self._ranks[rate]
            wins = len(self._sorted) - losses
            if log_wealth(wins * win + losses * loss) >= -math.log(self.alpha):
                self._ranks[rate] += 1
        j, k = self._ranks[self._rates[0]], self._ranks[self._rates[1]]
        return Interval(
            self._sorted[j - 1] if j else -math.inf, self._sorted[-k] if k else math.inf
        )


class NormalMean(Sequence):
    """The t interval of Wang and Ramdas (arXiv:2310.03722), with a standard normal effect size.

    With S and V the sum and the sum of squares of x - μ, their scale-free martingale is
        M = (n + 1)^(-1/2) · (1 - S² / ((n + 1) V))^(-n/2).
    It averages a bet on each side, and the losing bet is worth at most 1. So M ≥ (1/α + 1) / 2
    means that the winning one has reached 1/α.
    """

    method = "anytime-valid t interval, assuming normal values"

    def __init__(self, alpha: float) -> None:
        super().__init__(alpha, Interval())
        self._mean = self._residual_norm = 0.0

    def _next(self, value: float) -> Interval:
        n, step = len(self.values), value - self._mean
        self._mean += step / n
        self._residual_norm = math.hypot(self._residual_norm, step * math.sqrt((n - 1) / n))
        goal = (1 / self.alpha + 1) / 2
        r = (n + 1) / n * (1 - (goal**2 * (n + 1)) ** (-1 / n))  # S² / (n V) where M = goal
        if r >= 1:
            return Interval()
        radius = self._residual_norm * math.sqrt(r / (1 - r) / n)
        return Interval(self._mean - radius, self._mean + radius)


class Looks(Sequence):
    """Fixed-size intervals, each at the level that its look may spend. `seeds=N` has one look."""

    def __init__(self, claim: Claim) -> None:
        chance = claim.statistic in ("rate", "wins")
        super().__init__(claim.alpha, CHANCES if chance else Interval())
        self._claim = claim
        self._levels = [levels(claim.alpha, claim.planned_seeds, luck) for luck in _luck(claim)]
        self.method = fixed_method(claim)
        if claim.planned_seeds is None:
            self.method += ", with its error spent over any number of seeds"
        elif len(set(claim.planned_seeds)) == 2:
            self.method += ", with its error spent over {} to {} seeds".format(*claim.planned_seeds)

    def _next(self, value: float) -> Interval:
        alphas = [side.get(len(self.values), 0.0) for side in self._levels]
        ends = {
            alpha: fixed_interval(self._claim, [np.array(self.values)[:, None]], alpha)
            for alpha in set(alphas)
            if alpha
        }
        return Interval(ends.get(alphas[0], self.rough).low, ends.get(alphas[1], self.rough).high)

    def is_futile(self) -> bool:
        claim, region = self._claim, self._claim.region
        if not (claim.planned_seeds and region and claim.direction):
            return False
        if claim.normal or claim.statistic == "iqm":  # values move a mean by any amount
            return False
        last, seeds = claim.planned_seeds[1], len(self.values)
        if not last / 2 < seeds < last or seeds not in self._levels[0]:
            return False
        worst, best = CHANCES if claim.statistic == "rate" else (-_FAR, _FAR)
        low, high = (
            fixed_interval(claim, [np.append(self.values, [rest] * (last - seeds))[:, None]], alpha)
            for rest, alpha in zip(
                (best, worst), (side[last] for side in self._levels), strict=True
            )
        )
        narrowest = Interval(low.low, math.inf), Interval(-math.inf, high.high)
        return not any(region.covers(ends) or region.misses(ends) for ends in narrowest)


def _luck(claim: Claim) -> tuple[float, float]:
    """The chance, on the region's edge, that a seed speaks for the lower end, and for the upper."""
    assert claim.region is not None
    if claim.statistic in ("rate", "wins"):
        ends = [
            min(max(end, 0), 1) for end in (claim.region.low, claim.region.high) if end is not None
        ]
        return ends[0], 1 - ends[-1]
    if claim.normal:
        return 0.0, 0.0
    return 1 - level(claim), level(claim)


def sequence_for(claim: Claim) -> Sequence:
    """The sequence for a claim's statistic and its plan of seeds."""
    assert claim.region is not None
    if claim.bounds:  # a plan would gain nothing over bets
        return BoundedMean(claim.alpha, Interval(*claim.bounds), claim.region)
    if claim.planned_seeds or claim.statistic in ("shift", "iqm"):
        return Looks(claim)
    if claim.statistic in ("median", "quantile"):
        return Quantile(claim.alpha, level(claim), claim.statistic_name)
    if claim.statistic in ("rate", "wins"):
        return (Rate if claim.statistic == "rate" else Wins)(claim.alpha, CHANCES, claim.region)
    return NormalMean(claim.alpha)
