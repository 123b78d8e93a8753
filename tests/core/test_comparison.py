"""The gate's statuses and its baseline, on entries made by hand."""

import re

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from benchmarks import gate as simulation
from pytest_claims import above, below, near
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.gate import Gate
from pytest_claims.lock.update import updated
from pytest_claims.lock.uses import Code, Uses

VALUES = np.random.default_rng(0).normal(0.92, 0.01, 16)


def entry(values=VALUES, **changes):
    base = Entry(
        id="c",
        statement="",
        statistic="median",
        region=above(0.85),
        confidence=0.95,
        verdict="supported",
        estimate=float(np.median(values)),
        interval=None,
        seeds=len(values),
        values=list(map(float, values)),
    )
    return replace(base, **changes)


def drawn(seed, mean=0.92, count=16):
    return np.random.default_rng(seed).normal(mean, 0.01, count)


def measured(values, better="higher", **changes):
    declared = {"statistic": "measure", "region": None, "verdict": "measured", "better": better}
    return entry(values, **declared | changes)


def two_arms(ours, rival, **changes):
    arms = {"ours": list(map(float, ours)), "rival": list(map(float, rival))}
    declared = {"region": above(0), "arms": arms, "arm_order": ("ours", "rival")}
    if changes.get("existing_runs"):
        return replace(entry(**declared | changes), values=[])
    return entry(np.subtract(ours, rival), **declared | changes)


OTHERS = {str(i): entry(id=str(i)) for i in range(19)}


def compare(old, new):
    return Gate({"c": old} | OTHERS).compare(new)


def after(*results):
    """The locked entry, once each of these has been accepted in turn."""
    lock = OTHERS
    for result in results:
        lock = updated(lock, {"c": result})
    return lock["c"]


def status(old, new):
    return compare(old, new).status


@pytest.mark.parametrize(
    ("region", "up", "down"),
    [
        (above(0.5), "improved", "regressed"),
        (below(2), "regressed", "improved"),
        (near(1, 1), "regressed", "regressed"),
    ],
)
def test_the_wrong_way_depends_on_the_region(region, up, down):
    old = entry(region=region)
    assert status(old, entry(VALUES + 0.001, region=region)) == up
    assert status(old, entry(VALUES - 0.001, region=region)) == down


def test_rounding_and_a_tolerance_are_forgiven():
    assert status(entry(), entry(VALUES.astype("float32") - 1e-6)) in ("unchanged", "within noise")
    assert status(entry(tolerance=0.02), entry(VALUES - 0.01, tolerance=0.02)) in (
        "unchanged",
        "within noise",
    )
    assert status(entry(tolerance=0.02), entry(VALUES - 0.03, tolerance=0.02)) == "regressed"


def test_noise_around_zero_is_forgiven_but_a_claim_about_tiny_numbers_is_watched():
    def doubled(region):
        return status(entry(VALUES * 1e-7, region=region), entry(VALUES * 2e-7, region=region))

    assert doubled(below(1e-3)) in ("unchanged", "within noise")
    assert doubled(below(1e-6)) == "regressed"


def test_a_rate_that_falls_is_caught_while_the_claim_holds():
    rate = {"statistic": "rate", "region": above(0.3)}
    result = compare(entry([1] * 50, **rate), entry([1] * 35 + [0] * 15, **rate))
    assert (result.status, result.change[:4]) == ("regressed", "-0.3")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"region": above(0.8)}, "loosened"),
        ({"confidence": 0.9}, "confidence"),
        ({"tolerance": 0.1}, "tolerance"),
        ({"statistic": "mean", "normal": True}, "statistic"),
        ({"verdict": "inconclusive"}, "verdict"),
        ({"verdict": "refuted", "expect": "refuted"}, "verdict"),
    ],
)
def test_a_weaker_claim_is_a_regression(changes, reason):
    result = compare(entry(), entry(**changes))
    assert result.fails
    assert reason in " ".join(result.reasons)


def test_a_stronger_claim_passes():
    assert status(entry(), entry(region=above(0.9), confidence=0.99)) in (
        "unchanged",
        "within noise",
    )
    assert status(entry(verdict="refuted", expect="refuted"), entry()) == "improved"


def test_what_differs_is_named():
    old = Uses({"file:b.py": "1", "file:x.csv": "1"}, {"torch": "2"})
    new = Uses({"file:b.py": "2", "file:x.csv": "2"}, {"torch": "3"})
    differs = compare(entry(uses=old), entry(uses=new)).differs
    assert differs == ["b.py", "x.csv", "torch 2 → 3"]


def test_a_few_seeds_that_collapse_are_caught_if_the_rest_repeat_exactly():
    collapsed, nudged = VALUES.copy(), VALUES.copy()
    collapsed[::6], nudged[::6] = 0.1, VALUES[::6] - 0.002
    assert status(entry(), entry(collapsed)) == "regressed"
    assert status(entry(), entry(nudged)) == "within noise"


@pytest.mark.parametrize("data", ["normal", "skewed", "tied", "heavy-tailed"])
def test_false_alarms_are_rare_and_a_drop_is_caught(data):
    draw, most = simulation.DATA[data], stats.binom.ppf(0.999, 150, 0.01) / 150
    assert simulation.false_alarms(draw, 150) <= most
    assert simulation.false_alarms(draw, 150, seeds=5) <= most
    assert simulation.caught(draw, simulation.lowered(draw, 3), 200) >= 0.95


def test_collapses_and_sharp_drops_of_a_rate_are_mostly_caught():
    assert simulation.caught(simulation.collapsing(0), simulation.collapsing(0.25), 400) >= 0.85
    rates = simulation.passing(1), simulation.passing(0.75)
    assert simulation.caught(*rates, 400, 40, simulation.RATE, simulation.RATE) >= 0.7


def test_collapses_that_the_lock_shows_to_be_usual_raise_no_alarm():
    assert simulation.false_alarms(simulation.collapsing(0.1), 100) <= 0.05
    assert simulation.false_alarms(simulation.collapsing(0.03), 100, ids="c[{}]") <= 0.05


@pytest.mark.parametrize(("region", "sign"), [(above(0.5), 1), (below(-0.5), -1)])
def test_collapses_among_fresh_values_are_suspect_and_named(region, sign):
    values = drawn(1)
    values[[2, 7, 11, 12]] = 0.11, 0.1, 0.12, 0.13
    old = entry(sign * VALUES, region=region, first_seed=100)
    result = compare(old, entry(sign * values, region=region, first_seed=100))
    assert (result.status, result.fails, result.worst_seed) == ("suspect", True, 107)
    assert re.findall(r"seed (\d+)", result.seeds) == ["107", "102", "111", "112"]


def test_one_stray_seed_and_stray_good_seeds_pass():
    stray, lucky = drawn(1), drawn(1)
    stray[3], lucky[:4] = 0.1, 9
    assert status(entry(), entry(stray)) == status(entry(), entry(lucky)) == "within noise"


def test_values_that_were_all_alike_are_not_failed_by_one_step():
    old = entry([1.0] * 16)
    assert status(old, entry([1.0] * 13 + [59 / 60, 59 / 60, 58 / 60])) == "within noise"
    assert status(old, entry([1.0] * 13 + [0.1, 0.11, 0.12])) == "suspect"


@pytest.mark.parametrize(("failures", "expected"), [(3, "within noise"), (9, "suspect")])
def test_a_rate_that_never_failed_may_not_drop_sharply(failures, expected):
    rate = {"statistic": "rate", "region": above(0.5)}
    result = compare(entry([1] * 40, **rate), entry([0] * failures + [1] * (40 - failures), **rate))
    assert (result.status, "∞" in result.change) == (expected, False)


def test_within_noise_says_what_loss_it_rules_out():
    result = compare(entry(), entry(drawn(1)))
    loss = float(re.fullmatch(r"rules out a loss of more than (\S+)", result.reasons[0])[1])
    assert result.status == "within noise"
    assert status(entry(), entry(drawn(1) + loss)) != "regressed"
    assert 0 < loss < 0.03


def test_cannot_tell_says_how_many_seeds_would():
    def redrawn(count):
        return compare(measured(drawn(0, count=count)), measured(drawn(1, count=count)))

    needed = int(re.search(r"(\d+) would", redrawn(3).reasons[0])[1])
    assert (redrawn(needed - 1).status, redrawn(needed - 1).fails) == ("cannot tell", False)
    assert redrawn(needed).status == "within noise"


@pytest.mark.parametrize("count", [3, 5])
def test_few_seeds_still_show_a_large_change(count):
    old = measured(drawn(0, count=count))
    assert status(old, measured(drawn(1, 0.6, count))) == "suspect"
    assert status(old, measured(drawn(1, 1.3, count))) == "improved"
    assert status(measured([0.92] * count), measured([0.7] * count)) == "suspect"


@pytest.mark.parametrize(
    ("better", "up", "down"),
    [
        ("higher", "improved", "regressed"),
        ("lower", "regressed", "improved"),
        (None, "regressed", "regressed"),
    ],
)
@pytest.mark.parametrize("values", [VALUES, np.array([0.5])], ids=["seeds", "one number"])
def test_a_measure_follows_better(better, up, down, values):
    def moved(by):
        return measured(values + by, better, seedless=len(values) == 1)

    assert [status(moved(0), moved(by)) for by in (0.01, -0.01, 0)] == [up, down, "unchanged"]


@pytest.mark.parametrize("existing_runs", [False, True])
def test_each_arm_is_gated(existing_runs):
    def moved(ours, rival):
        return two_arms(drawn(0) + ours, drawn(1, 0.8) + rival, existing_runs=existing_runs)

    both = compare(moved(0, 0), moved(-0.3, -0.3))
    assert (both.status, both.change[-7:]) == ("regressed", "in ours")
    assert status(moved(0, 0), moved(0.05, 0)) == "improved"
    assert status(moved(0, 0), moved(0, -0.3)) == "regressed"


def test_runs_are_compared_within_their_task_and_in_any_order():
    def table(seed, drop=0.0, count=4):
        return np.random.default_rng(seed).normal(np.arange(12) * 100 - drop, 1, (count, 12))

    def stored(scores):
        return measured(scores.ravel(), existing_runs=True, tasks=scores.shape[1])

    broken = table(1)
    broken[:, 5] -= 80
    old = stored(table(0))
    assert status(old, stored(table(0)[::-1])) == "unchanged"
    assert status(old, stored(table(1, count=6))) == "within noise"
    assert status(old, stored(table(1, drop=2))) == "regressed"
    assert "on task 5" in compare(old, stored(broken)).reasons[0]
    assert "number of tasks" in compare(old, stored(table(0)[:, :6])).reasons[0]


def test_a_claim_may_gain_arms_and_a_measure_may_become_a_claim():
    with_arms = two_arms(VALUES + 1, np.ones(16))
    assert status(entry(region=above(0)), with_arms) == "unchanged"
    assert status(measured(VALUES), entry()) == "improved"
    assert status(entry(), measured(VALUES)) == "regressed"


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ({"family": "f", "family_size": 3}, {}),
        ({"planned_seeds": (16, 16)}, {"planned_seeds": (3, 3)}),
        ({"statistic": "quantile", "quantile": 0.1}, {"statistic": "quantile", "quantile": 0.5}),
    ],
)
def test_a_smaller_family_fewer_seeds_or_another_quantile_is_a_regression(before, now):
    assert status(entry(**before), entry(**now)) == "regressed"


def test_small_losses_do_not_pile_up_unseen():
    steps = [entry(drawn(step, 0.92 - 0.005 * step)) for step in range(6)]
    assert not any(compare(steps[i], steps[i + 1]).fails for i in range(5))
    results = [compare(after(*steps[:i]), steps[i]) for i in range(1, 6)]
    failure = next(result for result in results if result.fails)
    assert failure.reasons[0].endswith("since the baseline")


def test_the_baseline_moves_only_with_a_significant_change():
    noise = after(entry(), entry(drawn(1)))
    assert (noise.values, noise.baseline.values) == (list(drawn(1)), list(VALUES))
    assert status(noise, entry(drawn(1))) == "unchanged"
    assert after(noise, entry(drawn(2), region=above(0.1))).baseline.values == list(VALUES)
    assert after(noise, entry(drawn(2, 0.88))).baseline is None
    assert after(noise, entry(drawn(2, 0.96))).baseline is None


def test_a_small_loss_shows_in_pairs_with_the_last_update():
    assert status(after(entry(), entry(drawn(1))), entry(drawn(1) - 0.002)) == "regressed"


def test_a_baseline_takes_on_further_seeds():
    assert after(measured(VALUES[:3]), measured(VALUES)).baseline is None
    grown = after(measured(VALUES[:3]), measured(drawn(1)))
    assert grown.baseline.values == [*VALUES[:3], *drawn(1)[3:]]
    assert after(entry(), entry(VALUES[:8])).compared_seeds == 16


def test_an_error_keeps_the_baseline_and_a_skip_the_result():
    error = replace(entry(), verdict="error", estimate=None, values=[], seeds=0)
    skipped = replace(error, verdict="skipped")
    assert (status(entry(), error), status(entry(), skipped)) == ("regressed", "skipped")
    assert after(entry(), skipped) == entry()
    broken = after(entry(), error, skipped, error)
    assert (broken.verdict, broken.compared_seeds, status(broken, error)) == (
        "error",
        16,
        "unchanged",
    )
    assert status(broken, entry(VALUES - 0.03)) == "regressed"
    assert status(broken, entry(verdict="inconclusive")) == "regressed"
    assert after(broken, entry()) == entry()
    assert status(after(skipped), entry()) == "new"


def test_digests_of_format_1_are_not_held_against_later_ones():
    old, new = Uses(code={"a.py": Code("1", ["f"])}), Uses({"code:a.py": "2"})
    assert compare(entry(uses=old), entry(uses=new)).differs == []


def test_tasks_that_move_together_count_as_fewer():
    assert simulation.over_tasks(0.7, 0, 100) <= 0.01
    assert simulation.over_tasks(0, 1, 50) >= 0.9
