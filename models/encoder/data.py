"""Strings over a, b, c and d, and what a network is to make of them."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

type Tokens = NDArray[np.int64]

LETTERS = "abcd"
END = len(LETTERS)
VOCABULARY = END + 1
LONGEST = 14
LONGEST_TEXT = 200  # attention's memory grows with the square of the length
TASKS = ("reverse", "sort")
INPUTS = ("uniform", "alternating")
WIDTHS = (1, 2, 4, 6, 8, 12, 16, 24, 31)
ALL_WIDTHS = tuple(range(1, 32))


class Purpose(IntEnum):
    WEIGHTS = 0
    TRAINING = 1
    VALIDATION = 2
    PROBE = 3


def stream(seed: int, purpose: Purpose) -> np.random.Generator:
    """Each use of a seed draws on its own, so that changing one leaves the others as they were."""
    return np.random.default_rng([seed, purpose])


def pairs(
    rng: np.random.Generator, count: int, task: str = "reverse", inputs: str = "uniform"
) -> list[tuple[Tokens, Tokens]]:
    """Sources of 1 to 14 letters with their targets, each closed by the end mark."""
    if task not in TASKS or inputs not in INPUTS:
        raise ValueError(f"Choose from {TASKS} and {INPUTS}, not {task!r} and {inputs!r}")
    lengths = rng.integers(1, LONGEST + 1, (count, 1))
    positions = np.arange(LONGEST + 1)
    letters = rng.integers(len(LETTERS), size=(count, len(positions)))
    if inputs == "alternating":  # a or c at even positions, b or d at odd ones
        letters = letters // 2 * 2 + positions % 2
    sources = np.where(positions < lengths, letters, END)
    if task == "sort":
        targets = np.sort(sources)
    else:  # past a source's start the index wraps round, to the end marks
        targets = np.take_along_axis(sources, lengths - 1 - positions, axis=1)
    rows = zip(sources, targets, lengths.ravel().tolist(), strict=True)
    return [(source[: length + 1], target[: length + 1]) for source, target, length in rows]


def longest_strings(rng: np.random.Generator, count: int) -> Tokens:
    """Uniform strings of 14 letters and the end mark, one per row."""
    letters = rng.integers(len(LETTERS), size=(count, LONGEST))
    return np.column_stack([letters, np.full(count, END)])


def tokenize(text: str) -> Tokens:
    if not 1 <= len(text) <= LONGEST_TEXT or set(text) - set(LETTERS):
        raise ValueError(f"{text[:40]!r} is not 1 to {LONGEST_TEXT} of the letters {LETTERS}")
    return np.array([*map(LETTERS.index, text), END])


def spell(tokens: Iterable[int]) -> str:
    """The letters before the first end mark."""
    return "".join(LETTERS[token] for token in takewhile(lambda token: token != END, tokens))
