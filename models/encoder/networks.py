"""The notebook's encoder-decoder networks, plain and with attention.

Axes: T is the source's length, U the target's. Vectors are rows, so a matrix is inputs × outputs.
This is plain torch, and the only place where the networks are written: edit it freely.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import torch
from numpy.random import Generator
from torch import Tensor, nn, sigmoid, softmax, tanh
from torch.nn.functional import cross_entropy, embedding

from models.encoder.data import VOCABULARY, spell, tokenize

type State = tuple[Tensor, Tensor]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    kind: str = "plain"
    embedding: int = 4
    encoder_width: int = 32
    decoder_width: int = 32
    encoder_layers: int = 1
    decoder_layers: int = 1


def uniform(rng: Generator, *shape: int, fan: int | None = None) -> nn.Parameter:
    """Uniform in ±√(6 / fan). The default is rows + columns, of each gate's matrix on its own."""
    bound = math.sqrt(6 / (fan or shape[0] + shape[-1]))
    return nn.Parameter(torch.tensor(rng.uniform(-bound, bound, shape), dtype=torch.float32))


class CoupledLSTM(nn.Module):
    """An LSTM with a coupled forget gate and full-matrix peepholes, as in DyNet."""

    def __init__(self, rng: Generator, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.Wx = uniform(rng, inputs, 3, width)
        self.Wh = uniform(rng, width, 3, width)
        self.Wc = uniform(rng, width, 2, width)
        self.b = nn.Parameter(torch.zeros(1, 3, width))

    def start(self) -> State:
        """h and c before the first step."""
        return torch.zeros(self.width), torch.zeros(self.width)

    def step(self, x: Tensor, h: Tensor, c: Tensor) -> State:
        """x[inputs], h[width], c[width] → the next h and c."""
        Wxi, Wxg, Wxo = self.Wx.unbind(1)
        Whi, Whg, Who = self.Wh.unbind(1)
        Wco, Wci = self.Wc.unbind(1)
        bi, bg, bo = self.b.squeeze(0).unbind()

        i = sigmoid(x @ Wxi + h @ Whi + c @ Wci + bi)
        g = tanh(x @ Wxg + h @ Whg + bg)
        c = (1 - i) * c + i * g
        o = sigmoid(x @ Wxo + h @ Who + c @ Wco + bo)
        h = o * tanh(c)
        return h, c

    def forward(self, xs: Tensor) -> Tensor:
        """xs[T, inputs] → hs[T, width]."""
        h, c = self.start()
        hs = []
        for x in xs:
            h, c = self.step(x, h, c)
            hs.append(h)
        return torch.stack(hs)


def _sizes(inputs: int, width: int, layers: int) -> list[tuple[int, int]]:
    return list(pairwise([inputs] + [width] * layers))


class Encoder(nn.Module):
    """Embeds the tokens, and reads them from left to right."""

    def __init__(self, rng: Generator, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.table = uniform(rng, VOCABULARY, inputs, fan=inputs)
        sizes = _sizes(inputs, width, layers)
        self.layers = nn.Sequential(*(CoupledLSTM(rng, *size) for size in sizes))

    def forward(self, source: Tensor) -> Tensor:
        """source[T] → states[T, width]."""
        states: Tensor = self.layers(embedding(source, self.table))
        return states


class PlainDecoder(nn.Module):
    """Reads the encoder's last output at every step."""

    def __init__(self, rng: Generator, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        first, *others = (CoupledLSTM(rng, *size) for size in _sizes(inputs, width, layers))
        self.first, self.others = first, nn.Sequential(*others)

    def forward(self, states: Tensor, steps: int) -> Tensor:
        """states[T, inputs] → hs[U, width], for U steps."""
        hs: Tensor = self.others(self.first(states[-1].expand(steps, -1)))
        return hs


class AttentionDecoder(nn.Module):
    """Reads Σ_t softmax_t(v · tanh(e_t W1 + h W2)) e_t, over the encoder's outputs e_t."""

    def __init__(self, rng: Generator, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        sizes = _sizes(inputs, width, layers)
        self.cells = nn.ModuleList(CoupledLSTM(rng, *size) for size in sizes)
        self.W1 = uniform(rng, inputs, inputs)
        self.W2 = uniform(rng, width, inputs)
        self.v = uniform(rng, 1, inputs)

    def forward(self, states: Tensor, steps: int) -> Tensor:
        """states[T, inputs] → hs[U, width], for U steps after a first one on a zero input."""
        cells = list(cast(Iterable[CoupledLSTM], self.cells))
        memory = [cell.start() for cell in cells]

        def read(x: Tensor) -> Tensor:
            for layer, cell in enumerate(cells):
                x, _ = memory[layer] = cell.step(x, *memory[layer])
            return x

        keys, v = states @ self.W1, self.v.squeeze(0)  # [T, inputs], [inputs]
        h = read(torch.zeros(states.shape[1]))
        hs = []
        for _ in range(steps):
            scores = tanh(keys + h @ self.W2) @ v  # [T]
            context = softmax(scores, dim=0) @ states  # [inputs]
            h = read(context)
            hs.append(h)
        return torch.stack(hs)


class Network(nn.Module):
    """No decoder sees its own earlier tokens: of the target it needs only the length."""

    def __init__(self, rng: Generator, architecture: Architecture) -> None:
        super().__init__()
        a = architecture
        decoder = {"plain": PlainDecoder, "attention": AttentionDecoder}.get(a.kind)
        if decoder is None or min(size for size in vars(a).values() if size != a.kind) < 1:
            raise ValueError(f"The kind must be plain or attention, and sizes at least 1: {a}")
        self.encoder = Encoder(rng, a.embedding, a.encoder_width, a.encoder_layers)
        self.decoder = decoder(rng, a.encoder_width, a.decoder_width, a.decoder_layers)
        self.W = uniform(rng, a.decoder_width, VOCABULARY)
        self.b = uniform(rng, 1, VOCABULARY, fan=VOCABULARY)

    def logits(self, source: Tensor, steps: int) -> Tensor:
        """source[T] → logits[U, vocabulary], for U steps."""
        states: Tensor = self.encoder(source)
        hs: Tensor = self.decoder(states, steps)
        return hs @ self.W + self.b

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        """The loss: cross-entropy, summed over the target."""
        return cross_entropy(self.logits(source, len(target)), target, reduction="sum")

    @torch.no_grad()
    def decode(self, text: str) -> str:
        """Decode greedily, to the end mark or just past twice the input's length."""
        logits = self.logits(torch.tensor(tokenize(text)), 2 * len(text) + 1)
        return spell(logits.argmax(dim=1).tolist())
