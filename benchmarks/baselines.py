"""What the word model's training is timed against: the same model in plain Python."""

import math
import random

from models.words.corpus import cooccurrence
from models.words.model import DECAY, RATE, STEPS


def learn_words_in_python(seed: int) -> list[list[float]]:
    """The two-unit word model's probabilities, trained with lists and floats alone."""
    rng, grid = random.Random(seed), cooccurrence().astype(float).tolist()
    E = [[rng.uniform(-0.5, 0.5) for _ in range(2)] for _ in grid]
    units = [[rng.uniform(-0.5, 0.5), rng.uniform(-0.5, 0.5), 0.0] for _ in grid[0]]
    cells = len(E) * len(units)
    for _ in range(STEPS):
        dE = [[DECAY * x, DECAY * y] for x, y in E]
        dunits = [[DECAY * u, DECAY * v, 0.0] for u, v, _ in units]
        for (x, y), dplace, row in zip(E, dE, grid, strict=True):
            for (u, v, b), dunit, seen in zip(units, dunits, row, strict=True):
                error = (1 / (1 + math.exp(-(x * u + y * v + b))) - seen) / cells
                dplace[0] += error * u
                dplace[1] += error * v
                dunit[0] += error * x
                dunit[1] += error * y
                dunit[2] += error
        for weights, grads in zip(E + units, dE + dunits, strict=True):
            for i, grad in enumerate(grads):
                weights[i] -= RATE * grad
    return [[1 / (1 + math.exp(-(x * u + y * v + b))) for u, v, b in units] for x, y in E]
