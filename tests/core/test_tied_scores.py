"""The gate on 0/1 and heavily tied scores."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import gate as simulation
from pytest_claims.lock.gate import compare_all
from pytest_claims.stats.mean_change import MeanChange


def compare(old, new, **fields):
    fields = {"statistic": "measure", "better": "higher", "existing_runs": True} | fields
    suites = ({"c": simulation.entry("c", np.ravel(v), **fields)} for v in (old, new))
    return compare_all(*suites)[0]


def get_stated_loss(comparison):
    return float(re.search(r"more than (\S+)", comparison.reasons[0])[1])


@pytest.mark.parametrize("fields", [{"better": "higher"}, simulation.RATE], ids=str)
def test_a_fall_in_240_binary_scores_is_caught(fields):
    assert simulation.simulate_item_scores(0.7, 0.55, 400, **fields) >= 0.75
    assert simulation.simulate_item_scores(0.7, 0.7, 400, **fields) <= 0.015


@pytest.mark.parametrize("existing_runs", [False, True])
@pytest.mark.parametrize(
    ("levels", "before", "after"),
    [([0, 1], [0.3, 0.7], [0.6, 0.4]), ([1, 3, 5], [0.1, 0.7, 0.2], [0.35, 0.6, 0.05])],
)
def test_tied_scores_regress_and_improve(existing_runs, levels, before, after):
    rng = np.random.default_rng(0)
    old, new = (rng.choice(levels, 240, p=shares) for shares in (before, after))
    assert compare(old, new, existing_runs=existing_runs).status == "regressed"
    assert compare(new, old, existing_runs=existing_runs).status == "improved"
    assert compare(old, new, existing_runs=existing_runs, tolerance=0.9).status == "within noise"


def test_paired_scores_show_a_few_broken_items():
    old = np.random.default_rng(0).random(500) < 0.7
    new = old.copy()
    new[np.flatnonzero(old)[:20]], new[np.flatnonzero(~old)[:2]] = False, True
    assert compare(old, new, existing_runs=False).status == "regressed"


@pytest.mark.parametrize("fields", [{}, simulation.RATE], ids=str)
def test_binary_runs_by_tasks_show_a_loss_and_not_their_dependence(fields):
    rng = np.random.default_rng(0)
    old, new = (rng.random((3, 100)) < accuracy for accuracy in (0.7, 0.4))
    assert compare(old, new, tasks=100, **fields).status == "regressed"
    tables = rng.random((100, 2, 6, 20)) < rng.beta(2, 2, (100, 2, 6, 1))
    assert sum(compare(*pair, tasks=20, **fields).status == "regressed" for pair in tables) <= 3


def test_a_binary_arm_is_gated():
    rng = np.random.default_rng(0)
    rival, *ours = ((1.0 * (rng.random(240) < p)).tolist() for p in (0.2, 0.7, 0.4))
    arms = ({"ours": scores, "rival": rival} for scores in ours)
    fields = {"statistic": "measure", "better": "higher", "existing_runs": True}
    suites = ({"c": simulation.entry("c", np.zeros(0), arms=each, **fields)} for each in arms)
    (comparison,) = compare_all(*suites)
    assert (comparison.status, comparison.change[-7:]) == ("regressed", "in ours")


@given(st.integers(20, 300), st.integers(20, 300), st.floats(0.05, 0.95), st.floats(0.05, 0.95))
def test_the_permutation_interval_agrees_with_fishers_test(n, m, before, after):
    was, now = round(n * before), round(m * after)
    change = MeanChange(1.0 * (np.arange(n) < was), 1.0 * (np.arange(m) < now), 1, paired=False)
    p = stats.fisher_exact([[now, m - now], [was, n - was]], alternative="less").pvalue
    assert p <= 0.012 if change.compute_permutation_interval(0.005).high < 0 else p >= 0.001


@pytest.mark.parametrize("existing_runs", [False, True])
@pytest.mark.parametrize(("before", "after"), [(0.7, 0.65), (1, 0.98), (0.05, 0.01)])
def test_within_noise_bounds_the_loss_of_the_mean(existing_runs, before, after):
    rng, losses = np.random.default_rng(0), []
    for _ in range(100):
        old, new = (np.where(rng.random(60) < p, 0.9, 0.1) for p in (before, after))
        comparison = compare(old, new, existing_runs=existing_runs)
        if comparison.status == "within noise":
            losses.append(get_stated_loss(comparison))
    assert np.mean(np.less(losses, 0.8 * (before - after))) <= 0.02
    assert max(losses) < 0.6


def test_within_noise_allows_for_a_seed_that_collapsed():
    old, new = np.random.default_rng(0).normal(0.92, 0.001, (2, 16))
    new[3] = 0.1
    assert get_stated_loss(compare(old, new)) > old.mean() - new.mean()
