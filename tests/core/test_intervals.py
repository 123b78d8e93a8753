"""Fixed sizes and planned looks, against SciPy and against exact enumeration."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from pytest_claims import above, below
from pytest_claims.declare.claims import Claim
from pytest_claims.stats import ranks
from pytest_claims.stats.cautions import doubts
from pytest_claims.stats.judge import decide, judge_at_once
from pytest_claims.stats.planning import fewest_planned, size_to_settle
from pytest_claims.stats.spending import levels

seeds, sizes = st.integers(0, 2**32), st.integers(2, 40)


def declared(statistic, region=None, **more):
    return Claim(id="", statistic=statistic, region=region or above(0), confidence=0.95, **more)


def found(statistic, *arms, **more):
    return judge_at_once(declared(statistic, **more), [np.array(arm, float) for arm in arms])


def draw(seed, *counts):
    rng = np.random.default_rng(seed)
    return [rng.exponential(1 + i, count) for i, count in enumerate(counts)]


@given(seeds, sizes, sizes)
def test_means_have_the_intervals_of_student_and_welch(seed, m, n):
    a, b = draw(seed, m, n)
    one, two = found("mean", a, normal=True), found("mean", a, b, normal=True)
    assert one.interval == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    assert two.interval == pytest.approx(
        stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    )
    assert found("iqm", a).estimate == pytest.approx(stats.trim_mean(a, 0.25))


@pytest.mark.skipif(not hasattr(stats, "quantile_test"), reason="needs SciPy 1.12")
@given(seeds, st.integers(1, 80), st.sampled_from([0.1, 0.25, 0.5, 0.9]))
def test_quantiles_have_the_interval_of_order_statistics(seed, n, q):
    (a,) = draw(seed, n)
    low, high = stats.quantile_test(a, p=q).confidence_interval()
    expected = np.nan_to_num(low, nan=-math.inf), np.nan_to_num(high, nan=math.inf)
    assert found("quantile", a, quantile=q).interval == expected
    assert found("quantile", a, quantile=q).estimate == pytest.approx(np.quantile(a, q))


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_rates_have_the_interval_of_clopper_and_pearson(passes):
    expected = stats.binomtest(sum(passes), len(passes)).proportion_ci()
    assert found("rate", passes).interval == pytest.approx(expected)


@given(seeds, st.integers(6, 30), st.integers(4, 30))
def test_a_shift_ends_where_wilcoxons_tests_begin_to_reject(seed, m, n):
    a, b = draw(seed, m, n)
    # The exact distribution applies unless the smaller arm has the larger spread.
    a, b = (a, b / 8) if m > n else (a / 2, b)
    assume(ranks.Pairs(a, b)._estimate_variance_ratio() <= 1.1)

    def signed(x, side):
        return stats.wilcoxon(a - x, alternative=side, method="exact").pvalue

    def summed(x, side):
        return stats.mannwhitneyu(a - x, b, alternative=side, method="exact").pvalue

    for p, (low, high) in [(signed, found("shift", a)[2]), (summed, found("shift", a, b)[2])]:
        assert p(low - 1e-9, "greater") <= 0.025 < p(low + 1e-9, "greater")
        assert p(high + 1e-9, "less") <= 0.025 < p(high - 1e-9, "less")
    assert found("shift", a, b).estimate == pytest.approx(np.median(np.subtract.outer(a, b)))


@pytest.mark.parametrize("digits", [0, 9])
@pytest.mark.parametrize("counts", [(150,), (90, 120)])
def test_large_arms_get_the_shift_that_listing_every_pair_gives(monkeypatch, counts, digits):
    arms = [arm.round(digits) for arm in draw(0, *counts)]
    listed = found("shift", *arms)
    monkeypatch.setattr(ranks, "_LISTED_PAIRS", 0)
    assert found("shift", *arms) == listed
    monkeypatch.setattr(ranks, "_EXACT_PAIRS", 0)
    assert found("shift", *arms).interval == pytest.approx(listed.interval, abs=1e-3)


@given(seeds, sizes, sizes)
def test_wins_are_the_mann_whitney_share_averaged_over_tasks(seed, m, n):
    a, b = (arm.round() for arm in draw(seed, (m, 3), (n, 3)))
    wins = found("wins", a, b)
    assert wins.estimate == pytest.approx(stats.mannwhitneyu(a, b).statistic.mean() / (m * n))
    assert 0 <= wins.interval.low <= wins.estimate <= wins.interval.high <= 1


@pytest.mark.parametrize("n", [6, 11, 20])
def test_ties_that_count_half_do_not_add_false_wins(n):
    lows = {
        (won, tied): found("wins", [1] * won + [0] * tied + [-1] * (n - won - tied)).interval.low
        for won in range(n + 1)
        for tied in range(n + 1 - won)
    }
    counts = np.array([(won, tied, n - won - tied) for won, tied in lows])
    for p, ties in product(np.linspace(0.01, 0.99, 25), (0.02, 0.1, 0.5, 0.9)):
        shares = np.array([p * (1 - ties), ties, (1 - p) * (1 - ties)])
        wrong = np.array(list(lows.values())) > shares[0] + ties / 2
        assert stats.multinomial.pmf(counts[wrong], n, shares).sum() <= 0.025


@pytest.mark.parametrize(
    "method",
    [("median", {}), ("shift", {}), ("iqm", {}), ("mean", {"normal": True})],
    ids=str,
)
@given(seeds, sizes)
def test_a_fixed_number_of_seeds_is_judged_as_the_same_runs_are(method, seed, n):
    (a,) = draw(seed, n)
    judge = decide(declared(method[0], planned_seeds=(n, n), **method[1]), a.tolist())
    assert judge.finding() == found(method[0], a, **method[1])
    assert len(judge.values) == n


def test_sorting_existing_runs_changes_no_bounded_interval():
    a = np.random.default_rng(0).beta(2, 2, 50)
    intervals = {found("mean", order, bounds=(0, 1)).interval for order in (a, sorted(a))}
    (interval,) = intervals
    assert 0.3 < interval.low < a.mean() < interval.high < 0.7


def test_gaps_between_tasks_do_not_widen_a_mean():
    (a,) = draw(0, (3, 10))
    near, far = (found("mean", a + gap * np.arange(10), normal=True).interval for gap in (0, 100))
    assert far.high - far.low == pytest.approx(near.high - near.low)


@pytest.mark.parametrize("statistic", ["iqm", "measure"])
def test_one_model_scored_on_many_tasks_is_one_piece_of_evidence(statistic):
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(500, 5, 1)) + rng.normal(size=(500, 5, 26))
    intervals = [found(statistic, table).interval for table in tables]
    assert np.mean([low <= 0 <= high for low, high in intervals]) >= 0.88


@pytest.mark.parametrize("planned", [(2, 3), (3, 10), (4, 25)])
def test_looks_at_normal_values_spend_just_their_error(planned):
    values = np.random.default_rng(0).normal(size=(100_000, planned[1]))
    sums, squares, missed = values.cumsum(axis=1).T, (values**2).cumsum(axis=1).T, False
    for n, level in levels(0.025, planned, 0.0).items():
        t = sums[n - 1] / np.sqrt((n * squares[n - 1] - sums[n - 1] ** 2) / (n - 1))
        missed |= t > stats.t.isf(level, n - 1)
    assert missed.mean() == pytest.approx(0.025, abs=0.0015)


@pytest.mark.parametrize("alpha", [0.05, 0.025, 0.002])
@pytest.mark.parametrize("planned", [(1, 8), (4, 25), (10, 60), (5, 150)])
def test_looks_at_a_count_never_spend_more_than_their_error(alpha, planned):
    for p in (0.01, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.95):
        looks, going = levels(alpha, planned, p), np.ones(1)
        for n in range(1, planned[1] + 1):
            going = np.convolve(going, [1 - p, p])
            if n in looks:
                going[int(stats.binom.isf(looks[n], n, p)) + 1 :] = 0
        assert 1 - going.sum() <= alpha


@pytest.mark.parametrize("statistic", ["shift", "median", "wins"])
@pytest.mark.parametrize("side", [above, below])
def test_a_plan_gives_up_only_when_no_values_could_decide_it(statistic, side):
    claim = declared(statistic, side(0.5 if statistic == "wins" else 0), planned_seeds=(4, 25))
    judges = [decide(claim, row) for row in np.random.default_rng(0).normal(size=(30, 25)).tolist()]
    given_up = [j.values for j in judges if j.verdict == "inconclusive" and len(j.values) < 25]
    assert len(given_up) > 20
    for values, best in product(given_up, (-1e6, 1e6)):
        whole = np.array(values + [best] * (25 - len(values)))[:, None]
        level = levels(0.025, (4, 25), 0.5)[25]
        last = Claim(id="", statistic=statistic, region=claim.region, confidence=1 - 2 * level)
        assert judge_at_once(last, [whole]).verdict == "inconclusive"


def test_the_smallest_plans_are_those_of_the_textbooks():
    assert fewest_planned(declared("mean", normal=True), 100) == 2
    assert fewest_planned(declared("shift"), 100) == fewest_planned(declared("median"), 100) == 6
    assert fewest_planned(declared("rate", above(0.9)), 100) == math.ceil(math.log(0.025, 0.9))
    assert fewest_planned(declared("quantile", below(0), quantile=0.1), 100) == 2
    assert fewest_planned(declared("wins", above(0.5), family_size=4), 100) == 8


def test_the_size_that_would_settle_a_mean_is_the_usual_one():
    needed = size_to_settle(declared("mean", normal=True), [np.array([-0.9, 1.1])], 10_000)
    assert needed == pytest.approx((1.96 / 0.1) ** 2, rel=0.3)


@pytest.mark.parametrize("n", [3, 5, 16, 100])
def test_normal_values_are_seldom_doubted_and_a_collapse_is(n):
    claim, samples = declared("mean", normal=True), np.random.default_rng(0).normal(size=(2000, n))
    assert np.mean([bool(doubts(claim, sample)) for sample in samples.tolist()]) < 0.02
    assert doubts(claim, [-1000, *samples[0, 1:]])
