"""Summaries of a number per seed."""

import math
import statistics
from collections.abc import Callable, Sequence

lazy from scipy.special import stdtr  # scipy.stats would take four times as long to import

Sample = Sequence[float]

SIGNIFICANCE = 0.05


def mean(sample: Sample) -> float:
    return sample[0] + math.fsum(each - sample[0] for each in sample) / len(sample)


def sd(sample: Sample) -> float:
    """The sample standard deviation, which divides by n − 1."""
    centre = mean(sample)
    return math.hypot(*(each - centre for each in sample)) / math.sqrt(len(sample) - 1)


def sem(sample: Sample) -> float:
    return sd(sample) / math.sqrt(len(sample))


SUMMARIES: dict[str, Callable[[Sample], float]] = {
    "mean": mean,
    "median": statistics.median,
    "sd": sd,
    "sem": sem,
    "min": min,
    "max": max,
}
SPREADS = ("sd", "sem")
"""The summaries that take two seeds or more."""

BANDS = {
    "sd": "mean ± sd",
    "sem": "mean ± sem",
    "range": "median and range",
    "quartiles": "median and quartiles",
    "none": "mean",
}
"""How each kind of band is described to a reader."""


def band(sample: Sample, spread: str) -> tuple[float, float, float]:
    """The lower edge, the centre and the upper edge, for one of `BANDS`."""
    if len(sample) == 1 or spread == "none":
        return (mean(sample),) * 3
    if spread in SPREADS:
        centre, radius = mean(sample), SUMMARIES[spread](sample)
        return centre - radius, centre, centre + radius
    lower, median, upper = statistics.quantiles(sample, method="inclusive")
    return (min(sample), median, max(sample)) if spread == "range" else (lower, median, upper)


def differ(first: Sample, second: Sample, *, paired: bool) -> bool:
    """Whether a two-sided t-test, paired or else Welch's, tells two means apart."""
    if paired:
        error = sem([a - b for a, b in zip(first, second, strict=True)])
    else:
        error = math.hypot(sem(first), sem(second))
    gap = abs(mean(first) - mean(second))
    if not error:
        return gap > 0
    freedom: float = len(first) - 1
    if not paired:
        freedom = 1 / sum((sem(each) / error) ** 4 / (len(each) - 1) for each in (first, second))
    return bool(2 * stdtr(freedom, -gap / error) < SIGNIFICANCE)
