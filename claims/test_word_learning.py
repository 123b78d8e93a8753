"""Gradient descent finds the same groups, and can then fill in a pair that it never saw."""

import numpy as np
import pytest

from models.words.corpus import CONTEXTS, WORDS, cooccurrence, index
from models.words.space import distances, groups, hand_set
from pytest_claims import above, claim, near, record

SOURCE = "Neural Network Fundamentals, xor_to_words.py"
NEARLY_ALWAYS = above(0.9)
FEED_DOG = ("dog", "feed")


@claim("words.learned-four-points", rate=NEARLY_ALWAYS, source=SOURCE)
def test_learned_four_points(learned):
    """Training finds the same four groups as the hand-set layer."""
    record(places=learned.E)
    assert groups(learned.E) == groups(hand_set().E)


@claim("words.learned-reproduces-grid", rate=NEARLY_ALWAYS, source=SOURCE)
def test_learned_reproduces_grid(learned):
    """The learned probability exceeds 0.5 on exactly the eleven pairs seen."""
    record(probabilities=learned.probabilities)
    assert learned.fires.tolist() == cooccurrence().tolist()


@claim("words.nearest-furthest", rate=NEARLY_ALWAYS, source=SOURCE)
def test_nearest_furthest(learned):
    """After training, cat–dog is the nearest pair and horse–car the furthest, at 4.11."""
    apart = distances(learned.E)
    record(nearest=min(apart.values()), furthest=max(apart.values()))
    assert (min(apart, key=apart.get), max(apart, key=apart.get)) == ("cat-dog", "horse-car")
    assert apart["horse-car"] == pytest.approx(4.11, abs=0.005)


@claim("words.distances-not-axes", rate=NEARLY_ALWAYS, source=SOURCE)
def test_distances_not_axes(learned, relearned):
    """Two seeds give the words different coordinates, but the same distances."""
    shift = np.abs(learned.E - relearned.E).max()
    record(coordinate_shift=shift)
    assert shift > 1e-3
    assert distances(learned.E) == pytest.approx(distances(relearned.E), abs=1e-3)


@claim("words.two-units-needed", rate=NEARLY_ALWAYS, source=SOURCE)
def test_two_units_needed(learn):
    """Two hidden units fit the grid, and one does not."""
    one, two = ((learn(hidden=units).fires != cooccurrence()).sum() for units in (1, 2))
    record(wrong_with_one=one, wrong_with_two=two)
    assert two == 0
    assert one > 0


@claim("words.feed-dog-recovered", median=near(0.92, 0.01), source=SOURCE, reported=0.92)
def test_feed_dog_recovered(learn):
    """With (dog, feed) held out, the hidden layer still gives it a probability of 0.92."""
    layer = learn(held_out=(FEED_DOG,))
    record(probabilities=layer.probabilities)
    return layer.probability(*FEED_DOG)


@claim("words.lookup-cannot-recover", median=near(0.5, 0.01), source=SOURCE, reported=0.5)
def test_lookup_cannot_recover(learn):
    """A lookup with no hidden layer gives the held-out pair 0.50, the sigmoid of its bias."""
    lookup = learn(hidden=None, held_out=(FEED_DOG,))
    bias = lookup.b[0, CONTEXTS.index("feed")]
    record(probabilities=lookup.probabilities, sigmoid_of_bias=1 / (1 + np.exp(-bias)))
    return lookup.probability(*FEED_DOG)


def held_out_weight(learn, **settings):
    """The lookup's weight for (dog, feed), before and after training without that pair."""
    start = learn(hidden=None, steps=0)
    end = learn(hidden=None, held_out=(FEED_DOG,), **settings)
    return start.W[index(*FEED_DOG)], end.W[index(*FEED_DOG)]


@claim(
    "words.lookup-weight-frozen",
    rate=NEARLY_ALWAYS,
    source=SOURCE,
    expect="refuted",
    because="the loss never reaches that weight, but weight decay does, and takes it to 0",
)
def test_lookup_weight_frozen(learn):
    """The lookup's held-out weight stays where it began."""
    before, after = held_out_weight(learn)
    record(before=before, after=after)
    assert after == pytest.approx(before, abs=1e-6)


@claim("words.lookup-weight-frozen-without-decay", rate=NEARLY_ALWAYS)
def test_lookup_weight_frozen_without_decay(learn):
    """Without weight decay, the lookup's held-out weight does stay where it began."""
    before, after = held_out_weight(learn, decay=0.0)
    assert after == pytest.approx(before, abs=1e-6)


@claim("words.no-dog-sentences", median=near(0.88, 0.01), source=SOURCE, reported=0.88)
def test_no_dog_sentences(learn):
    """With both of dog's sentences held out, (dog, feed) still gets 0.88."""
    return learn(held_out=(FEED_DOG, ("dog", "sleeps"))).probability(*FEED_DOG)


@claim("words.absences-place-dog", median=near(0.5, 0.01))
def test_absences_place_dog(learn):
    """With dog's three absences held out as well, (dog, feed) falls to chance.

    So it is the contexts that dog was never seen in which place it beside cat.
    """
    return learn(held_out=tuple(("dog", each) for each in CONTEXTS)).probability(*FEED_DOG)


@claim("words.most-cells-recovered", rate=NEARLY_ALWAYS)
def test_most_cells_recovered(left_out):
    """Held out one at a time, 15 or 16 of the 25 cells come back, and none of bus's."""
    recovered = (left_out > 0.5) == cooccurrence()
    record(probabilities=left_out, recovered=recovered.sum())
    assert recovered.sum() in (15, 16)
    assert not recovered[WORDS.index("bus")].any()
