"""The gate's intervals, against SciPy's tests."""

import numpy as np
import pytest
from scipy import stats

from pytest_claims.stats.shift import (
    independent_shift,
    paired_shift,
    pairs_for_power,
    rate_shift,
    shift,
)

NUDGE = 1e-9


def samples(n, m):
    rng = np.random.default_rng(n)
    return rng.normal(0, 1, n), rng.normal(0.5, 1, m)


@pytest.mark.parametrize("n", [8, 16, 40])
def test_the_paired_interval_ends_where_wilcoxons_test_rejects(n):
    old, new = samples(n, n)
    low = paired_shift(list(old), list(new), 0.02)[1].low
    outside, inside = (
        stats.wilcoxon(new - old - low + by, alternative="greater", method="exact").pvalue
        for by in (NUDGE, -NUDGE)
    )
    assert outside <= 0.02 < inside


@pytest.mark.parametrize(("n", "m"), [(4, 9), (16, 16), (44, 30)])
def test_the_independent_interval_ends_where_mann_and_whitneys_test_rejects(n, m):
    old, new = samples(n, m)
    high = independent_shift(list(old), list(new), 0.02)[1].high
    outside, inside = (
        stats.mannwhitneyu(new - high - by, old, alternative="less", method="exact").pvalue
        for by in (NUDGE, -NUDGE)
    )
    assert outside <= 0.02 < inside


@pytest.mark.parametrize("alpha", [0.005, 1e-6])
def test_many_values_get_an_interval_that_is_no_narrower_than_the_exact_one(alpha):
    old, new = samples(70, 70)
    paired = paired_shift(list(old), list(new), alpha)[1].low - NUDGE
    assert stats.wilcoxon(new - old - paired, alternative="greater", method="exact").pvalue <= alpha
    low = independent_shift(list(old), list(new), alpha)[1].low - NUDGE
    assert stats.mannwhitneyu(new - low, old, alternative="greater", method="exact").pvalue <= alpha


def test_the_interval_over_tasks_holds_its_error():
    tables = np.random.default_rng(0).exponential(np.arange(1, 7), (2000, 2, 3, 6))
    wrong = sum(independent_shift(a.ravel(), b.ravel(), 0.05, 6)[1].low > 0 for a, b in tables)
    assert 40 < wrong <= stats.binom.ppf(0.999, 2000, 0.05)


@pytest.mark.parametrize("passes", range(10, 38, 3))
def test_a_rates_interval_excludes_zero_just_when_fishers_test_rejects(passes):
    old, new = [1] * 37 + [0] * 3, [1] * passes + [0] * (40 - passes)
    p = stats.fisher_exact([[passes, 40 - passes], [37, 3]], alternative="less").pvalue
    estimate, interval = rate_shift(old, new, 0.016, paired=False)
    assert interval.low <= estimate <= interval.high
    assert (interval.high < 0) == (p <= 0.016)


def test_a_large_suite_gets_the_seeds_to_see_a_small_drop():
    alpha = 0.005 / 1000
    old = list(np.random.default_rng(0).normal(size=pairs_for_power(alpha)))
    assert shift(old[:16], [x - 0.1 for x in old[:16]], alpha)[1].high > 0
    assert shift(old, [x - 0.1 for x in old], alpha)[1].high < 0
