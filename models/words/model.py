"""The learned model, P = sigmoid(E W + b), and how the source trains it."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from models.fused.training import fit
from models.optimisers import SGD
from models.words.corpus import CONTEXTS, WORDS, Cell, cooccurrence, index, mark
from models.words.space import Floats, Layer

STEPS = 6000
RATE = 1.0
DECAY = 0.01


def _uniform(rng: Generator, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.tensor(rng.uniform(-0.5, 0.5, shape), dtype=torch.float32))


class WordModel(nn.Module):
    """With `hidden=None` it is the lookup, whose E is the fixed identity."""

    def __init__(self, rng: Generator, hidden: int | None = 2) -> None:
        super().__init__()
        identity = nn.Parameter(torch.eye(len(WORDS)), requires_grad=False)
        self.E = identity if hidden is None else _uniform(rng, len(WORDS), hidden)
        self.W = _uniform(rng, self.E.shape[1], len(CONTEXTS))
        self.b = nn.Parameter(torch.zeros(1, len(CONTEXTS)))

    def scores(self) -> Tensor:
        """scores[word, context]."""
        return self.E @ self.W + self.b

    def forward(self, grid: Tensor, share: Tensor) -> Tensor:
        """The loss, to which each cell contributes its share."""
        return binary_cross_entropy_with_logits(self.scores(), grid, share, reduction="sum")

    def layer(self) -> Layer:
        """A copy of the weights and scores, as plain arrays."""
        tensors = self.E, self.W, self.b, self.scores()
        return Layer(*(each.detach().numpy().astype(float) for each in tensors))


def learn(
    seed: int,
    *,
    hidden: int | None = 2,
    held_out: Iterable[Cell] = (),
    decay: float | None = None,
    steps: int | None = None,
) -> Layer:
    """Train on the mean loss of the cells not held out, by default with DECAY and for STEPS."""
    grid, seen = cooccurrence(), ~mark(held_out)
    if not seen.any():
        raise ValueError("Every cell is held out: leave at least one to train on")
    decay = DECAY if decay is None else decay
    steps = STEPS if steps is None else steps
    model = WordModel(np.random.default_rng(seed), hidden)
    example = grid.astype(np.float32), (seen / seen.sum()).astype(np.float32)
    fit(model, [example], SGD(rate=RATE, passes=steps, decay={"E": decay, "W": decay}))
    return model.layer()


def leave_one_out(seed: int) -> Floats:
    """Each cell's probability, under a model that was trained without it."""
    probabilities = np.empty((len(WORDS), len(CONTEXTS)))
    for cell in ((word, context) for word in WORDS for context in CONTEXTS):
        probabilities[index(*cell)] = learn(seed, held_out=[cell]).probability(*cell)
    return probabilities
