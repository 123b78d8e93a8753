import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from pytest_claims import above, below, between, first_to_reach, near, trend
from pytest_claims.errors import ClaimsError


def test_half_lines_are_strict_and_intervals_closed():
    assert [1 in region for region in (above(1), below(1))] == [False, False]
    assert math.nextafter(1, 2) in above(1)
    assert all(end in between(1, 2) for end in (1, 2))


def test_near_ends_where_its_decimals_say():
    assert 0.3 - 0.1 < 0.2
    assert (near(0.3, 0.1).low, near(0.3, 0.1).high) == (0.2, 0.4)
    assert str(near(0.92, 0.01)) == "0.92 ± 0.01"


@pytest.mark.parametrize(
    "make",
    [lambda: between(2, 1), lambda: near(1, -1), lambda: above(math.nan), lambda: below("1")],
)
def test_an_empty_or_malformed_region_is_refused(make):
    with pytest.raises(ClaimsError):
        make()


def test_trend_is_a_rank_correlation_in_the_order_of_the_settings():
    assert trend({8: 1, 1: 1000, 2: 10}) == pytest.approx(-1)
    assert trend({1: 1, 2: 3, 3: 2, 4: 4}) == pytest.approx(1 - 6 * 2 / (4 * 15))
    assert trend({1: 5, 2: 5}) == 0


@given(st.lists(st.integers(0, 3) | st.floats(allow_nan=False), min_size=2, max_size=30))
def test_trend_agrees_with_scipy(scores):
    assume(len(set(scores)) > 1)
    expected = stats.spearmanr(range(len(scores)), scores).statistic
    assert trend(dict(enumerate(scores))) == pytest.approx(expected, abs=1e-12)


def test_first_to_reach_gives_the_smallest_setting_or_infinity():
    sweep = {8: 1, 4: 2, 2: 9}
    assert first_to_reach(sweep, below(3)) == 4
    assert first_to_reach(sweep, below(1)) == math.inf


def test_a_sweep_with_nan_names_the_setting():
    with pytest.raises(ClaimsError, match="setting 4"):
        trend({2: 1.0, 4: math.nan})
