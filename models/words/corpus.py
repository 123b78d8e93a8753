"""Eleven sentences, and the word-by-context grid that they give."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

type Cell = tuple[str, str]  # a word and a context

WORDS = ("cat", "dog", "horse", "car", "bus")
CONTEXTS = ("feed", "sleeps", "ride", "drive", "park")
SENTENCES = (
    "feed the cat",
    "feed the dog",
    "feed the horse",
    "the cat sleeps",
    "the dog sleeps",
    "the horse sleeps",
    "ride the horse",
    "ride the bus",
    "drive the car",
    "drive the bus",
    "park the car",
)


def index(word: str, context: str) -> tuple[int, int]:
    """Where a cell lies in the grid."""
    if word not in WORDS or context not in CONTEXTS:
        raise ValueError(
            f"({word}, {context}) is not a cell: the words are {', '.join(WORDS)}, "
            f"and the contexts {', '.join(CONTEXTS)}"
        )
    return WORDS.index(word), CONTEXTS.index(context)


def mark(cells: Iterable[Cell]) -> NDArray[np.bool_]:
    """A grid that is true at these cells."""
    marked = np.zeros((len(WORDS), len(CONTEXTS)), bool)
    for cell in cells:
        marked[index(*cell)] = True
    return marked


def cooccurrence() -> NDArray[np.bool_]:
    """Which words were seen in which contexts."""
    sentences = map(str.split, SENTENCES)
    return mark((w, c) for s in sentences for w in s if w in WORDS for c in s if c in CONTEXTS)
