"""Does an encoder learn to count? A linear probe reads the position from each of its outputs.

The numbers are the probe's mean absolute error; a constant guess scores 3.73. A comparison
returns by how much the reverse-trained encoder's error is the lower.
"""

import pytest

from pytest_claims import above, claim, near, record

SOURCE = "Tal Baumel, What Did The Encoder Learn? (2017)"


@pytest.mark.parametrize("kind", ["plain", "attention"])
@claim("encoder.beats-untrained", median=above(0), source=SOURCE)
def test_beats_untrained(position_error, kind):
    """An encoder trained to reverse reveals position better than an untrained one."""
    untrained, reverse = position_error(kind, "untrained"), position_error(kind, "reverse")
    record(untrained=untrained, reverse=reverse)
    return untrained - reverse


def lead_over_sort(position_error, kind):
    errors = {task: position_error(kind, task) for task in ("untrained", "reverse", "sort")}
    record(**errors)
    return errors["sort"] - errors["reverse"]


@pytest.mark.parametrize("kind", ["attention"])
@claim("encoder.beats-sort", median=above(0), source=SOURCE)
def test_attention_beats_sort(position_error, kind):
    """With attention, training to reverse reveals position better than training to sort."""
    return lead_over_sort(position_error, kind)


@pytest.mark.parametrize("kind", ["plain"])
@claim(
    "encoder.beats-sort",
    median=above(0),
    source=SOURCE,
    expect="refuted",
    because="the notebook never trained its sort model; once trained, that one does better",
)
def test_plain_beats_sort(position_error, kind):
    """Without attention, training to reverse reveals position better than training to sort."""
    return lead_over_sort(position_error, kind)


@claim("encoder.untrained-error", median=near(3.44, 0.4), source=SOURCE, reported=3.44)
def test_untrained_error(position_error):
    """An untrained encoder's position error is near 3.44."""
    return position_error("plain", "untrained")


@claim("encoder.reverse-error", median=near(2.17, 0.4), source=SOURCE, reported=2.17)
def test_reverse_error(position_error):
    """Trained to reverse, the plain network's position error is near 2.17."""
    return position_error("plain", "reverse")


@claim(
    "encoder.sort-error",
    median=near(2.87, 0.4),
    source=SOURCE,
    reported=2.87,
    expect="refuted",
    because="the notebook never trained its sort model: 2.87 is a second untrained encoder",
)
def test_sort_error(position_error):
    """Trained to sort, the plain network's position error is near 2.87."""
    return position_error("plain", "sort")


@pytest.mark.parametrize("probe", ["unscaled-lasso", "least-squares"])
@claim("encoder.any-probe", median=above(0))
def test_any_probe(position_error, probe):
    """Under another probe too, attention trained to reverse beats both untrained and sort."""
    errors = {t: position_error("attention", t, probe) for t in ("untrained", "reverse", "sort")}
    record(**errors)
    return min(errors["untrained"], errors["sort"]) - errors["reverse"]
