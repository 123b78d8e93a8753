"""Simulated claims, put to the product's own judge. The tests run a slice of these."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from pytest_claims import above, below
from pytest_claims.declare.claims import Claim
from pytest_claims.stats.intervals import arms_estimate
from pytest_claims.stats.judge import decide, judge_at_once

CONFIDENCE = 0.9
BUDGET = 100
TASKS = 26
_POPULATION = 400_000

Draw = Callable[[Generator, Any], Any]


class Data(NamedTuple):
    draw: Draw
    mean: float
    median: float
    bounds: tuple[float, float]


def _collapsing(rng: Generator, n: Any) -> Any:
    return np.where(rng.random(n) < 0.1, 0.1, rng.uniform(0.85, 0.95, n))


DATA = {
    "normal": Data(lambda rng, n: rng.normal(0, 1, n), 0, 0, (-10, 10)),
    "skewed": Data(lambda rng, n: rng.beta(0.5, 4, n), 1 / 9, stats.beta.median(0.5, 4), (0, 1)),
    "heavy-tailed": Data(lambda rng, n: rng.standard_t(2, n).clip(-20, 20), 0, 0, (-20, 20)),
    "tied": Data(lambda rng, n: rng.choice([0.0, 1, 2], n, p=[0.45, 0.1, 0.45]), 1, 1, (0, 2)),
    "collapsing": Data(_collapsing, 0.82, 0.85 + 0.1 * 4 / 9, (0, 1)),
}
ANY, SYMMETRIC, NORMAL = tuple(DATA), ("normal", "heavy-tailed", "tied"), ("normal",)

STATISTICS: dict[str, dict[str, Any]] = {
    "rate=": {"statistic": "rate"},
    "median=": {"statistic": "median"},
    "quantile=(0.25, …)": {"statistic": "quantile", "quantile": 0.25},
    "mean=, bounds=": {"statistic": "mean", "bounds": True},
    "mean=, normal=True": {"statistic": "mean", "normal": True},
    "shift=": {"statistic": "shift"},
    "wins=": {"statistic": "wins"},
    "iqm=": {"statistic": "iqm"},
}


class Design(NamedTuple):
    """How many values there are, and how they are laid out."""

    name: str
    counts: tuple[int, ...]
    """One for seeds, and one for each arm of existing runs."""
    planned: tuple[int, int] | None = None
    existing: bool = False
    paired: bool = False
    spread: float = 1
    """Of the first arm, as a multiple of the second's."""
    tasks: int = 1
    shared: float = 0
    """The chance that a score is its run's common draw, as for one model on all tasks."""


OPEN = Design("any size", (BUDGET,))
PLANNED = Design("`seeds=(4, 25)`", (25,), (4, 25))
THREE, TWENTY = (Design(f"`seeds={n}`", (n,), (n, n)) for n in (3, 20))
PAIRED = [
    each._replace(name=f"paired, {each.name}", paired=True) for each in (OPEN, TWENTY, PLANNED)
]
RUNS = Design("20 runs", (20,), existing=True)
ALIKE = [Design(f"{m} and {n} runs", (m, n), existing=True) for m, n in [(5, 5), (8, 24)]]
UNLIKE = Design("8 and 24 runs, spreads 4 : 1", (8, 24), existing=True, spread=4)
ON_TASKS = Design(f"3 runs × {TASKS} tasks", (3,), existing=True, tasks=TASKS)
BOTH_ON_TASKS = Design(f"3 and 5 runs × {TASKS} tasks", (3, 5), existing=True, tasks=TASKS)
ONE_MODEL = Design(
    f"8 runs × {TASKS} dependent tasks", (8,), existing=True, tasks=TASKS, shared=0.6
)
TWO_MODELS = ONE_MODEL._replace(name=f"5 and 8 runs × {TASKS} dependent tasks", counts=(5, 8))
FIVE = Design("`seeds=5`", (5,), (5, 5))

# Each method, with the data for which it promises its error.
METHODS: list[tuple[str, list[Design], tuple[str, ...]]] = [
    ("median=", [OPEN, TWENTY, PLANNED, ALIKE[1], UNLIKE, ONE_MODEL], ANY),
    ("quantile=(0.25, …)", [OPEN, TWENTY, PLANNED], ANY),
    ("mean=, bounds=", [OPEN, TWENTY, RUNS, ALIKE[1]], ANY),
    ("mean=, normal=True", [OPEN, THREE, PLANNED, ALIKE[0], UNLIKE, BOTH_ON_TASKS], NORMAL),
    ("shift=", [TWENTY, PLANNED], SYMMETRIC),
    ("shift=", [*PAIRED, *ALIKE], ANY),
    ("shift=", [UNLIKE], ()),
    ("wins=", PAIRED, ANY),
    ("wins=", [*ALIKE, UNLIKE, BOTH_ON_TASKS, TWO_MODELS], ()),
    ("iqm=", [OPEN, FIVE, TWENTY, PLANNED, UNLIKE, ON_TASKS, BOTH_ON_TASKS], ANY),
    ("iqm=", [ONE_MODEL, TWO_MODELS], SYMMETRIC),
]


class Case(NamedTuple):
    statistic: str
    design: Design
    data: str
    promised: bool = True

    def __str__(self) -> str:
        return f"{self.statistic} {self.design.name}, {self.data}"


def cases() -> Iterator[Case]:
    for design in (OPEN, TWENTY, PLANNED):
        yield from (Case("rate=", design, rate) for rate in ("0.5", "0.9", "0.99"))
    for statistic, designs, promised in METHODS:
        for design in designs:
            yield from (Case(statistic, design, data, data in promised) for data in DATA)


def wrong_verdicts(case: Case, trials: int, confidence: float = CONFIDENCE) -> tuple[float, float]:
    """How often "above the truth" and "below the truth" are supported, which is always wrong."""
    rng, design = np.random.default_rng(0), case.design
    declared = {"id": "", "confidence": confidence, "planned_seeds": design.planned}
    declared |= STATISTICS[case.statistic]
    if "bounds" in declared:
        declared["bounds"] = DATA[case.data].bounds
    truth = _truth(case, Claim(**declared))
    claims = [Claim(region=side(truth), **declared) for side in (above, below)]
    wrong = np.zeros(2)
    for _ in range(trials):
        arms = draw_arms(case, rng, design.counts)
        if design.existing:
            interval = judge_at_once(claims[0], arms).interval
            wrong += [interval.low > truth, interval.high < truth]
        else:
            values = arms[0].ravel().tolist()
            wrong += [decide(claim, values).verdict == "supported" for claim in claims]
    return wrong[0] / trials, wrong[1] / trials


def draw_arms(case: Case, rng: Generator, counts: tuple[int, ...]) -> list[Any]:
    """Each arm as [runs, tasks]. Tasks differ in level and in spread."""
    design = case.design
    if case.statistic == "rate=":
        return [1.0 * (rng.random((counts[0], 1)) < float(case.data))]
    data = DATA[case.data]
    draw = partial(data.draw, rng)
    arms = [draw((count, design.tasks)) for count in counts]
    if design.shared:
        arms = [np.where(rng.random(a.shape) < design.shared, draw((len(a), 1)), a) for a in arms]
    if design.paired:
        arms[0] -= draw(arms[0].shape)
    if design.spread != 1:
        arms[0] = data.median + design.spread * (arms[0] - data.median)
    if design.tasks > 1:
        fixed = np.random.default_rng(1)
        levels = fixed.normal(0, 2, design.tasks) * data.draw(fixed, 1000).std()
        spreads = fixed.uniform(0.5, 2, design.tasks)
        arms = [levels + spreads * arm for arm in arms]
    return arms


def _truth(case: Case, claim: Claim) -> float:
    """The statistic's true value: exactly where that is known, or else from a very large sample."""
    design = case.design
    if claim.statistic == "rate":
        return float(case.data)
    if design.paired or (len(design.counts) == 2 and design.spread == 1):
        return 0.5 if claim.statistic == "wins" else 0.0
    if claim.statistic in ("median", "mean") and len(design.counts) == design.tasks == 1:
        return getattr(DATA[case.data], claim.statistic)
    if claim.statistic == "shift" and case.promised:
        return DATA[case.data].median
    counts = (_POPULATION // design.tasks,) * len(design.counts)
    return arms_estimate(claim, draw_arms(case, np.random.default_rng(2), counts))


def seeds_needed(claim: Claim, draw: Draw, trials: int) -> list[int]:
    rng = np.random.default_rng(0)
    return [decide(claim, draw(rng, 2000).tolist()).decided_at or 2000 for _ in range(trials)]


def power(claim: Claim, data: str, gap: float, trials: int) -> tuple[float, float]:
    """For two arms `gap` standard deviations apart: the share supported, and the mean seeds."""
    judges = [decide(claim, (a - b).tolist()) for a, b in two_arms(data, gap, trials)]
    supported = np.mean([judge.verdict == "supported" for judge in judges])
    return float(supported), float(np.mean([len(judge.values) for judge in judges]))


def two_arms(data: str, gap: float, trials: int) -> Any:
    """[trials, 2, 25] values, of which the first arm's are `gap` standard deviations higher."""
    rng, draw = np.random.default_rng(0), DATA[data].draw
    deviation = draw(rng, _POPULATION).std()
    return draw(rng, (trials, 2, 25)) + np.array([[gap * deviation], [0]])
