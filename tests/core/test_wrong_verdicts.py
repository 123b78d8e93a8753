"""No verdict comes from rounding error, underflow, dependent scores or repeated looks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from benchmarks import simulation
from pytest_claims import above, below
from pytest_claims.declare.claims import Claim
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.evaluation import evaluate_entry
from pytest_claims.lock.looks import is_sample_reused, list_earlier_looks
from pytest_claims.stats.judge import judge_at_once

NORMAL = {"statistic": "mean", "normal": True}
METHODS = [{"statistic": "median"}, {"statistic": "shift"}, {"statistic": "iqm"}, NORMAL]
seeds = st.integers(0, 2**32)


def evaluate(values, region, **fields):
    values = np.asarray(values, float).ravel().tolist()
    blank = {"verdict": "inconclusive", "estimate": None, "interval": None, "seeds": len(values)}
    declared = {"id": "c", "statement": "", "region": region, "confidence": 0.95}
    return evaluate_entry(Entry(values=values, **declared | blank | fields))


def evaluate_pairs(ours, baseline, region, **fields):
    ours, baseline = (np.asarray(arm, float) for arm in (ours, baseline))
    arms = {"ours": ours.tolist(), "baseline": baseline.tolist()}
    return evaluate(ours - baseline, region, arms=arms, arm_order=tuple(arms), **fields)


def judge_runs(arms, region, **fields):
    return judge_at_once(Claim(id="", region=region, confidence=0.95, **fields), arms)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", [*METHODS, {"statistic": "wins"}], ids=str)
@given(seeds, st.sampled_from([1e-9, 1, 1e3]))
def test_the_last_bit_is_no_difference_but_a_small_gain_is(dtype, method, seed, scale):
    baseline = (np.random.default_rng(seed).uniform(0.7, 0.8, 20) * scale).astype(dtype)
    region = above(0.5 if method["statistic"] == "wins" else 0)
    noisy, better = np.nextafter(baseline, np.inf), baseline * (1 + 1e4 * np.finfo(dtype).eps)
    assert evaluate_pairs(noisy, baseline, region, **method).verdict != "supported"
    assert evaluate_pairs(better, baseline, region, **method).verdict == "supported"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_difference_that_the_test_took_itself_is_no_gain(dtype):
    scores = np.linspace(0.7, 0.8, 10, dtype=dtype)
    residues = np.nextafter(scores, np.inf) - scores
    entry = evaluate(residues, above(0), statistic="median", seeds_differ=True)
    assert (entry.verdict, entry.estimate) == ("refuted", 0)


@pytest.mark.parametrize(("score", "threshold"), [(0.1 + 0.2, 0.3), (np.float32(0.8), 0.8)])
def test_a_score_that_rounds_past_the_threshold_equals_it(score, threshold):
    values = np.array([score] * 19 + [0.9], float)
    assert evaluate(values, above(threshold), statistic="median").verdict == "refuted"
    assert judge_runs([values], above(threshold), statistic="median").verdict == "refuted"


def test_runs_that_differ_by_rounding_tie_and_large_integers_do_not():
    scores = np.array([0.7, 0.9] * 100)
    wins = judge_runs([np.nextafter(scores, 1), scores], above(0.5), statistic="wins")
    assert wins.estimate == 0.5
    counts = 11_000_001.0 + np.arange(10)
    assert evaluate_pairs(counts + 1, counts, above(0), statistic="median").verdict == "supported"


@pytest.mark.parametrize("planned", [None, (12, 12)])
@pytest.mark.parametrize("method", METHODS, ids=str)
@given(seeds, st.sampled_from([1e-300, 1e-200, 1e149]))
def test_the_scale_of_the_values_changes_no_interval(planned, method, seed, scale):
    values = np.random.default_rng(seed).normal(0.5, 1, 12)
    usual, scaled = (
        evaluate(values * factor, above(0), planned_seeds=planned, **method)
        for factor in (1, scale)
    )
    assert scaled.verdict == usual.verdict
    assert np.divide(scaled.span, scale) == pytest.approx(usual.span)


@pytest.mark.parametrize(
    ("method", "truth"),
    [
        ({"statistic": "rate"}, 0.5),
        ({"statistic": "median"}, 0),
        ({"statistic": "quantile", "quantile": 0.25}, stats.norm.ppf(0.25) * 2**0.5),
        ({"statistic": "iqm"}, 0),
        (NORMAL, 0),
    ],
    ids=str,
)
def test_the_row_is_the_unit_of_runs_by_tasks(method, truth):
    rng = np.random.default_rng(0)

    def count_verdicts(gain):
        tables = gain + rng.normal(size=(200, 20, 1)) + rng.normal(size=(200, 20, 30))
        tables = 1.0 * (tables > 0) if method["statistic"] == "rate" else tables
        verdicts = [judge_runs([table], above(truth), **method).verdict for table in tables]
        return len(verdicts) - verdicts.count("inconclusive")

    assert count_verdicts(0) <= stats.binom.ppf(0.999, 200, 0.05)
    assert count_verdicts(2) >= 190


@pytest.mark.parametrize("design", [simulation.FIVE, simulation.TWENTY, simulation.PLANNED])
def test_an_iqm_of_one_skewed_task_keeps_its_error(design):
    case = simulation.Case("iqm=", design, "skewed")
    assert max(simulation.wrong_verdicts(case, 400)) <= 0.06


def test_a_shift_between_arms_of_unequal_spread_keeps_its_error():
    case = simulation.Case("shift=", simulation.UNLIKE, "normal")
    assert max(simulation.wrong_verdicts(case, 1000)) <= 0.06


@pytest.mark.parametrize(
    ("value", "fields", "verdict"),
    [
        (0.92, NORMAL, "inconclusive"),
        (7.0, NORMAL, "inconclusive"),
        (1.0, NORMAL, "supported"),
        (7.0, {"statistic": "median"}, "supported"),
        (0.92, {"statistic": "median"}, "inconclusive"),
        (0.92, {"statistic": "median", "existing_runs": True, "seedless": True}, "inconclusive"),
        (0.92, {"statistic": "median", "seeds_differ": True}, "supported"),
        (1.0, {"statistic": "median"}, "supported"),
        (1 - 2**-53, {"statistic": "median"}, "supported"),
        (1.0, {"statistic": "rate"}, "supported"),
    ],
)
def test_equal_values_need_evidence_that_the_seeds_differ(value, fields, verdict):
    assert evaluate([value] * 10, above(0.5), **fields).verdict == verdict


def evaluate_plan(values, locked=None):
    entry = evaluate(values, above(0), planned_seeds=(len(values),) * 2, **NORMAL)
    if locked and is_sample_reused(locked, entry):
        return evaluate_entry(replace(entry, earlier_looks=list_earlier_looks(locked, entry)))
    return entry


def test_enlarging_a_plan_until_it_decides_adds_little_error():
    decided_count = 0
    for values in np.random.default_rng(0).normal(size=(600, 15)):
        entry = None
        for count in range(5, 16):
            entry = evaluate_plan(values[:count], entry)
            if entry.verdict != "inconclusive":
                decided_count += 1
                break
    assert decided_count / 600 <= 0.075  # 0.17 without the earlier looks


def test_only_another_attempt_on_the_same_values_is_a_look():
    values = np.array([1.0, -1, 2, -2, 1.5, 0.5])
    locked = evaluate_plan(values[:5])
    assert evaluate_plan(values, locked).earlier_looks == (5,)
    assert evaluate_plan(values[:5], locked).earlier_looks == ()
    assert evaluate_plan(values + 0.1, locked).earlier_looks == ()
    assert evaluate_plan(values + 9, evaluate_plan(values[:5] + 9)).earlier_looks == ()
    sequence = evaluate(values, below(0), max_seeds=6, **NORMAL)
    assert list_earlier_looks(sequence, replace(sequence, max_seeds=50)) == ()
    assert list_earlier_looks(sequence, replace(sequence, planned_seeds=(6, 6))) == (6,)
