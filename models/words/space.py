"""Where words lie: one-hot, in the hand-set layer, or in a learned one."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from models.words.corpus import WORDS, index

type Floats = NDArray[np.floating]

SAME_PLACE = 1e-3  # words that are nearer than this share a landing point


@dataclass(frozen=True)
class Layer:
    """A place per word, an output unit per context, and each unit's score for each word."""

    E: Floats
    W: Floats
    b: Floats
    scores: Floats

    @property
    def fires(self) -> NDArray[np.bool_]:
        return self.scores > 0

    @property
    def probabilities(self) -> Floats:
        return np.asarray(1 / (1 + np.exp(-self.scores)))

    def probability(self, word: str, context: str) -> float:
        return float(self.probabilities[index(word, context)])


def one_hot() -> Floats:
    return np.eye(len(WORDS))


def hand_set() -> Layer:
    """The source's own layer. Its axes mean "animal" and "vehicle"."""
    E = np.array([[2.0, 0], [2, 0], [2, 1], [0, 2], [1, 2]])
    W = np.array([[1.0, 1, 1, -1, -1], [-1, -1, 1, 1, 1]])
    b = np.array([[0, 0, -2.5, -0.5, -1.5]])
    return Layer(E, W, b, E @ W + b)


def _pairs(places: Floats) -> list[tuple[str, Floats, Floats]]:
    named = zip(WORDS, places, strict=True)
    return [(f"{a}-{b}", x, y) for (a, x), (b, y) in combinations(named, 2)]


def distances(places: Floats) -> dict[str, float]:
    """Between each of the ten pairs of words, named like "cat-dog"."""
    return {pair: float(np.linalg.norm(x - y)) for pair, x, y in _pairs(places)}


def cosines(places: Floats) -> dict[str, float]:
    directions = places / np.linalg.norm(places, axis=1, keepdims=True)
    return {pair: float(x @ y) for pair, x, y in _pairs(directions)}


def groups(places: Floats) -> list[tuple[str, ...]]:
    """The words at each landing point."""
    together = np.linalg.norm(places[:, None] - places, axis=2) < SAME_PLACE
    found = (tuple(w for w, there in zip(WORDS, row, strict=True) if there) for row in together)
    return list(dict.fromkeys(found))
