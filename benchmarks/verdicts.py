"""How often verdicts are wrong, and how many seeds a verdict takes."""

import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from benchmarks import simulation
from benchmarks.simulation import CONFIDENCE
from benchmarks.table import Row, show
from pytest_claims import above, near
from pytest_claims.declare.claims import Claim

TRIALS = 10_000
CALIBRATION_TRIALS = 4_000


def calibration() -> None:
    """A table for rates and one for the rest. Each cell is "wrongly above / wrongly below"."""
    cases, header = list(simulation.cases()), None
    with ProcessPoolExecutor() as pool:
        cells = zip(cases, pool.map(_cell, cases), strict=True)
        for (statistic, design), row in groupby(cells, lambda cell: cell[0][:2]):
            row = {case.data: text for case, text in row}
            if header != (header := ["statistic", "design", *row]):
                print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
            print(f"| `{statistic}` | {design.name} | {' | '.join(row.values())} |", flush=True)


def _cell(case: simulation.Case) -> str:
    slow = case.design.counts == (simulation.BUDGET,)
    high, low = simulation.wrong_verdicts(case, CALIBRATION_TRIALS // (2 if slow else 1))
    text = f"{100 * high:.1f} / {100 * low:.1f}"
    return text if case.promised else f"*{text}*"


def seeds() -> None:
    from pytest_stochastic import stochastic_test

    def ours(draw: Any, trials: int = TRIALS, **declared: Any) -> list[int]:
        return simulation.seeds_needed(
            Claim(id="", confidence=CONFIDENCE, **declared), draw, trials
        )

    def normal(mean: float, deviation: float = 1) -> Callable[..., Any]:
        return lambda rng, n: rng.normal(mean, deviation, n)

    mean, median = statistics.mean, statistics.median
    t = {"statistic": "mean", "region": above(0), "normal": True}
    signs = {"statistic": "median", "region": above(0)}
    always = ours(normal(1, 0), 1, statistic="rate", region=above(0.9))
    bounded = ours(
        normal(0.92, 0.01), 500, statistic="mean", region=near(0.92, 0.02), bounds=(0, 1)
    )
    stochastic = stochastic_test(expected=0.92, atol=0.02, bounds=(0, 1), failure_prob=0.05)
    wide, slim = _peer(normal(2), 0.5, TRIALS), _peer(normal(0.5), 0.5, TRIALS)
    rows = [
        ("always true, rate above 0.9", always[0], _peer(normal(1, 0), 0.9, 1)[0]),
        ("gap of 2 sd, `median=` (median)", median(ours(normal(2), **signs)), median(wide)),
        ("gap of 2 sd, `normal=True` (median)", median(ours(normal(2), **t)), median(wide)),
        ("gap of 0.5 sd, `median=` (mean)", mean(ours(normal(0.5), **signs)), mean(slim)),
        ("gap of 0.5 sd, `normal=True` (mean)", mean(ours(normal(0.5), **t)), mean(slim)),
        ("mean 0.92 ± 0.02, sd 0.01, bounded", mean(bounded), stochastic(lambda: 0)._stochastic_n),
    ]
    show([Row(*row, "seeds") for row in rows])


def _peer(draw: Any, bar: float, trials: int) -> list[int]:
    """Where pytest-probability's sequential gate stops, given whether each value is positive."""
    from pytest_probability.stats import confidence_sequence

    rng, interval = np.random.default_rng(0), cache(confidence_sequence)

    def stop(passes: list[int]) -> int:
        intervals = (interval(x, n, CONFIDENCE) for n, x in enumerate(passes, 1))
        return next(
            (n for n, (low, high) in enumerate(intervals, 1) if not low <= bar <= high), 2000
        )

    return [stop((draw(rng, 2000) > 0).cumsum().tolist()) for _ in range(trials)]
