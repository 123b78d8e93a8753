import math
import statistics
from itertools import repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from benchmarks import simulation
from pytest_claims import above, below, between, near
from pytest_claims.declare.claims import Claim
from pytest_claims.stats.judge import Judge, decide
from pytest_claims.stats.planning import fewest_seeds, seeds_to_settle


def declared(statistic, region, confidence=0.9, **more):
    return Claim(id="", statistic=statistic, region=region, confidence=confidence, **more)


def judged(claim, values):
    judge = Judge(claim)
    for value in values:
        judge.add(value)
    return judge


METHODS = [
    {"statistic": "rate"},
    {"statistic": "median"},
    {"statistic": "mean", "bounds": (0, 1)},
    {"statistic": "mean", "normal": True},
    {"statistic": "quantile", "quantile": 0.25},
    {"statistic": "shift"},
    {"statistic": "shift", "planned_seeds": (4, 60)},
    {"statistic": "rate", "planned_seeds": (1, 60)},
]
tenths = st.integers(0, 10).map(lambda n: n / 10)
regions = st.one_of(
    tenths.map(above),
    tenths.map(below),
    st.tuples(tenths, tenths).map(lambda ends: between(*sorted(ends))),
)
# Runs of equal values: ties, constants, and drifts that no independent seeds would give.
runs = st.lists(st.tuples(tenths, st.integers(1, 15)), min_size=1, max_size=4)


@pytest.mark.parametrize("method", METHODS, ids=str)
@given(regions, runs)
def test_verdict_and_interval_agree_at_every_seed(method, region, runs):
    judge = Judge(declared(region=region, **method))
    values = [round(v) if method["statistic"] == "rate" else v for v, n in runs for _ in range(n)]
    for value in values:
        judge.add(value)
        interval = judge.finding().interval
        assert interval.low <= interval.high
        assert region.covers(interval) == (judge.verdict == "supported")
        assert region.misses(interval) == (judge.verdict == "refuted")


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_further_seeds_only_narrow_the_interval(method):
    values = np.random.default_rng(0).beta(8, 2, 60)
    values = (values > 0.6 if method["statistic"] == "rate" else values).astype(float)
    judge, intervals = Judge(declared(region=above(0.3), **method)), []
    for value in values:
        judge.add(value)
        intervals.append(judge.finding().interval)
    lows, highs = np.array(intervals[judge.decided_at - 1 :]).T
    assert np.diff(lows).min() >= 0 >= np.diff(highs).max()
    assert highs[-1] - lows[-1] < highs[0] - lows[0]


@pytest.mark.parametrize(
    ("region", "verdict"),
    [(above(1), "refuted"), (below(1), "refuted"), (near(1, 0), "supported")],
)
@pytest.mark.parametrize("method", [METHODS[1], METHODS[3]], ids=str)
def test_a_constant_on_the_threshold(method, region, verdict):
    assert decide(declared(region=region, **method), repeat(1.0, 100)).verdict == verdict


def test_ties_with_the_threshold_are_not_wins():
    assert decide(declared("median", above(0)), [1.0, 0.0, 0.0] * 100).verdict == "refuted"
    assert decide(declared("median", above(0)), [1.0, 1.0, 0.0] * 100).verdict == "supported"


def test_the_rate_bound_matches_the_continuous_mixture():
    def wealth(p):  # after 37 passes and 3 failures, which ruined the all-in stake
        return integrate.quad(lambda s: (1 - s) ** 3 * (1 - s + s / p) ** 37, 0, 1)[0] / 2

    low = (
        judged(declared("rate", above(0)), ([0.0] + [1.0] * 12) * 3 + [1.0]).finding().interval.low
    )
    assert wealth(low) == pytest.approx(20, rel=0.02)  # 31 stakes stand for the integral


def test_the_t_bound_matches_the_likelihood_ratio_by_quadrature():
    values = np.array([0.0, 2.0, 0.5, 1.5, 1.0, 1.1, 0.9, 1.0])
    low = judged(declared("mean", above(-9), normal=True), values).finding().interval.low
    n, t = len(values), stats.ttest_1samp(values, low).statistic
    mixed = integrate.quad(lambda d: stats.nct.pdf(t, n - 1, d * n**0.5) * stats.norm.pdf(d), -2, 7)
    assert mixed[0] / stats.t.pdf(t, n - 1) == pytest.approx((20 + 1) / 2, rel=1e-4)


@pytest.mark.parametrize("case", [case for case in simulation.cases() if case.promised], ids=str)
def test_wrong_verdicts_stay_within_their_share(case):
    trials = 60 if case.design.counts[0] == simulation.BUDGET else 150
    allowed = stats.binom.ppf(0.9995, trials, 0.05) / trials
    assert max(simulation.wrong_verdicts(case, trials)) <= allowed


@pytest.mark.parametrize("data", ["normal", "skewed"])
def test_a_planned_comparison_finds_a_gap_of_one_deviation_early(data):
    claim = declared("shift", above(0), 0.95, planned_seeds=(4, 25))
    power, seeds = simulation.power(claim, data, 1, 1500)
    assert power >= 0.83
    assert seeds <= 16.7


@pytest.mark.parametrize("data", ["normal", "skewed", "heavy-tailed"])
def test_an_iqm_of_three_runs_on_many_tasks_is_covered(data):
    case = simulation.Case("iqm=", simulation.ON_TASKS, data)
    assert sum(simulation.wrong_verdicts(case, 1000, confidence=0.95)) <= 0.07


def test_stopping_early_inflates_the_estimates_of_supported_claims():
    rng, claim = np.random.default_rng(0), declared("mean", above(0), 0.95, normal=True)
    judges = [decide(claim, rng.normal(0.3, 1, 100).tolist()) for _ in range(500)]
    assert statistics.mean(j.finding().estimate for j in judges if j.verdict == "supported") > 0.5


def test_a_true_rate_just_under_the_bar_is_seldom_supported():
    rng, claim = np.random.default_rng(0), declared("rate", above(0.9), 0.95)
    verdicts = [decide(claim, 1.0 * (rng.random(100) < 0.89)).verdict for _ in range(1000)]
    assert verdicts.count("supported") <= 25


def test_few_seeds_decide():
    def needed(claim, mean, deviation, trials):
        return simulation.seeds_needed(claim, lambda rng, n: rng.normal(mean, deviation, n), trials)

    assert decide(declared("rate", above(0.9)), repeat(1.0)).decided_at <= 36
    assert statistics.median(needed(declared("median", above(0)), 2, 1, 200)) <= 6
    assert statistics.mean(needed(declared("mean", above(0), normal=True), 0.5, 1, 5000)) <= 35
    assert max(needed(declared("mean", near(0.92, 0.02), bounds=(0, 1)), 0.92, 0.01, 20)) <= 300


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize(("expect", "best"), [("supported", 1.0), ("refuted", 0.0)])
def test_fewest_seeds_is_what_the_best_values_take(method, expect, best):
    claim = declared(region=above(0.8), expect=expect, **method)
    fewest = decide(claim, repeat(best)).decided_at
    assert fewest_seeds(claim, 100) == fewest
    assert fewest_seeds(claim, fewest - 1) is None


def test_the_outlook_grows_as_the_margin_shrinks():
    claim = declared("mean", above(0), normal=True)
    outlook = [seeds_to_settle(claim, [gap - 1, gap + 1], 5000) for gap in (0.4, 0.1, 0)]
    assert outlook[0] < outlook[1] / 10 < math.inf
    assert outlook[2] is None
