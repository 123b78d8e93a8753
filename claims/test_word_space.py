"""One-hot words are all equally unlike. A hand-set hidden layer puts alike words in one place."""

import math

import numpy as np
import pytest

from models.words.corpus import WORDS, cooccurrence
from models.words.space import cosines, distances, groups, hand_set, one_hot
from pytest_claims import claim, record

SOURCE = "Neural Network Fundamentals, xor_to_words.py"


@claim("words.four-distinct-contexts", source=SOURCE)
def test_four_distinct_contexts():
    """Eleven word–context pairs give five columns, four of them distinct."""
    grid = cooccurrence()
    pairs, columns, distinct = grid.sum(), grid.shape[1], np.unique(grid, axis=1).shape[1]
    record(grid=grid.astype(int), pairs=pairs, columns=columns, distinct=distinct)
    assert (pairs, columns, distinct) == (11, 5, 4)


@claim("words.one-hot-distances", source=SOURCE)
def test_one_hot_distances():
    """All ten pairs of one-hot words are √2 apart, with a cosine of 0."""
    apart = distances(one_hot())
    record(pairs=len(apart), distance=apart["cat-dog"])
    assert list(apart.values()) == pytest.approx([math.sqrt(2)] * 10)
    assert set(cosines(one_hot()).values()) == {0}


@claim("words.lookup-selects-row", source=SOURCE)
def test_lookup_selects_row():
    """A word's one-hot vector times E is that word's row of E."""
    E = hand_set().E
    for vector, row in zip(one_hot(), E, strict=True):
        assert list(vector @ E) == list(row)


@claim("words.hand-four-points", source=SOURCE)
def test_hand_four_points():
    """The hand-set layer has four landing points for five words: cat and dog share one."""
    places = hand_set().E
    record(places=places, points=len(groups(places)), words=len(WORDS))
    assert groups(places) == [("cat", "dog"), ("horse",), ("car",), ("bus",)]


@claim("words.hand-reproduces-grid", source=SOURCE)
def test_hand_reproduces_grid():
    """The hand-set units fire on exactly the eleven pairs seen."""
    layer = hand_set()
    record(scores=layer.scores, firing=layer.fires.sum())
    assert layer.fires.tolist() == cooccurrence().tolist()


@claim("words.hand-distances", source=SOURCE)
def test_hand_distances():
    """The hand-set layer takes cat–dog to 0, and cat–car to 2.8284."""
    apart = distances(hand_set().E)
    record(cat_dog=apart["cat-dog"], cat_car=apart["cat-car"])
    assert apart["cat-dog"] == 0
    assert apart["cat-car"] == pytest.approx(2.8284, abs=5e-5)


@claim(
    "words.nine-distances",
    source=SOURCE,
    reported=9,
    expect="refuted",
    because="the ten pairs take only five values: 0, 1, √2, √5 and √8",
)
def test_nine_distances():
    """The one-hot space's single distance turns into nine distinct distances."""
    distinct = sorted({round(d, 9) for d in distances(hand_set().E).values()})
    record(distinct=len(distinct), distances=distinct)
    assert len(distinct) == 9


@claim("words.nine-pairs-move", source=SOURCE, reported=9)
def test_nine_pairs_move():
    """Nine of the ten pairs change their distance; horse–bus stays √2."""
    before, after = distances(one_hot()), distances(hand_set().E)
    unmoved = [pair for pair in before if after[pair] == pytest.approx(before[pair])]
    record(moved=len(before) - len(unmoved))
    assert unmoved == ["horse-bus"]
