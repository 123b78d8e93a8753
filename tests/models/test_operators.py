"""Torch's operators, alone and in random modules, compile to what autograd computes."""

import random
from functools import reduce

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from models.fused.training import SGD, evaluate, fit_eagerly, fit_fused

pytestmark = pytest.mark.filterwarnings("error")  # such as that a model runs eagerly


def into_slices(x, W):
    y = torch.zeros_like(x)
    for t in range(len(x)):
        y[t] = x[t] * t / len(x)
    y[:, :1] += x[:, -1:]
    return y


def in_place_after_a_view(x, W):
    y = x.clone()
    row = y[0]
    y.mul_(2).tanh_()
    return y + row


def picks(x):
    return x.argmax(1)


# Each takes x[rows, width] and W[width, width], of any sizes, and keeps the shape of x.
LAYERS = {
    "product": lambda x, W: x @ W,
    "transposed product": lambda x, W: F.linear(x, W, W[0]),
    "row by row": lambda x, W: torch.stack([(row @ W + W @ row).tanh() for row in x]),
    "recurrence": lambda x, W: x + reduce(lambda h, row: (h @ W + row).tanh(), x),
    "one input at each step": lambda x, W: x + reduce(lambda h, _: h.sin() + x[0] @ W, x, 0 * x[0]),
    "residual": lambda x, W: x + (x @ W).relu(),
    "gate": lambda x, W: x * (x @ W).sigmoid(),
    "attention": lambda x, W: (x @ W @ x.T).softmax(-1) @ x,
    "causal attention": lambda x, W: F.scaled_dot_product_attention(
        x[None, None], (x @ W)[None, None], x[None, None], is_causal=True
    )[0, 0],
    "einsum": lambda x, W: torch.einsum("ti,ij,sj->tj", x, W, x) / len(x),
    "arithmetic": lambda x, W: (1 - x) * 0.5 + x / (2 + x**2) - 2**x / 3,
    "layer norm": lambda x, W: x + F.layer_norm(x, x.shape[1:], W[0], W[-1], eps=0.1),
    "rms norm": lambda x, W: F.rms_norm(x, x.shape[1:], W[0], eps=0.1),
    "normalize": lambda x, W: F.normalize(x + 3, dim=0),
    "softmax": lambda x, W: x.softmax(0) + x.log_softmax(1),
    "moments": lambda x, W: x - x.mean() + x.var(0, correction=0) + x.logsumexp(1, keepdim=True),
    "extremes": lambda x, W: x + x.amax(0) - x.min(1, keepdim=True).values + x.max(),
    "cumsum": lambda x, W: x.cumsum(0) / len(x) + x.cumsum(1) / len(W),
    "where": lambda x, W: torch.where((x > 0) & ~(x > 1), x, x.exp()).clamp(-1, 2),
    "mask": lambda x, W: x.masked_fill(torch.ones_like(x).tril() == 0, 0.5) + x.triu(),
    "reshape": lambda x, W: x.T.reshape(x.shape) + x.flatten().flip(0).view_as(x),
    "roll": lambda x, W: x.roll(1, 0) + x.roll(2, 1),
    "cat": lambda x, W: torch.cat([x[:, 1:], x[:, :1]], 1) + torch.cat([x, 2 * x])[::2],
    "chunks": lambda x, W: torch.mul(*(x @ torch.cat([W, W.T], 1)).chunk(2, 1)),
    "pad": lambda x, W: F.pad(x, (1, 0, 0, 1))[1:, :-1] + x,
    "repeat": lambda x, W: x.repeat(2, 1)[1::2] + x.repeat_interleave(2, 1)[:, : len(W)],
    "diagonal": lambda x, W: x * W.diagonal() + x @ torch.diag(W[0]),
    "into slices": into_slices,
    "index": lambda x, W: x + W[picks(x)] + x[torch.arange(len(x)), picks(x)][:, None],
    "index by one number": lambda x, W: x + W[picks(x)[0]],
    "gather": lambda x, W: x + x.gather(1, picks(x)[:, None]) + W.index_select(1, picks(x)).T,
    "scatter": lambda x, W: x.scatter(1, picks(x)[:, None], 0.5) + F.embedding(picks(x), W),
    "straight through": lambda x, W: x + (x.mul(3.3).round() - x).detach(),
    "convolution": lambda x, W: F.conv1d(x.T, torch.stack([W, W.T, -W], 2), W[0], padding=1).T,
}
ACTIVATIONS = (
    "relu relu6 leaky_relu elu selu celu gelu silu mish softplus softsign logsigmoid tanhshrink "
    "hardtanh hardswish hardsigmoid hardshrink softshrink"
)
FUNCTIONS = "abs sin cos atan sinh asinh erf expm1 square sign floor frac sinc"
ALONE = {
    **{name: lambda x, W, name=name: getattr(F, name)(3 * x) for name in ACTIVATIONS.split()},
    **{name: lambda x, W, name=name: getattr(torch, name)(x) for name in FUNCTIONS.split()},
    "logarithms": lambda x, W: x.abs().log() + x.abs().log1p() + x.abs().log2() + x.abs() ** 1.5,
    "tanh gelu": lambda x, W: F.gelu(x, approximate="tanh"),
    "prelu": lambda x, W: F.prelu(x, W[0]),
    "glu": lambda x, W: F.glu(x),
    "in place after a view": in_place_after_a_view,
    "batch norm": lambda x, W: F.batch_norm(x, None, None, W[0], W[1], training=True),
    "group norm": lambda x, W: F.group_norm(x, 2, W[0], W[1]),
    "instance norm": lambda x, W: F.instance_norm(x[None]),
    "std": lambda x, W: (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True),
    "norms": lambda x, W: x.norm(dim=1) + x.norm(p=1) + F.cosine_similarity(x, W[:1]),
    "sort": lambda x, W: x.sort(1).values + x.topk(2, 0).values.sum(0),
    "any": lambda x, W: x * (x > 1).any(0) + (x > -1).all(1, keepdim=True),
    "maximum": lambda x, W: torch.maximum(x, W[0]) + torch.min(x, W[1]) + x.lerp(W[2], 0.3),
    "remainder": lambda x, W: x % 0.7 + x.fmod(0.7) + (x * 3).long() // 2,
    "outer": lambda x, W: torch.outer(x[0], x[1]) + torch.addmv(x[0], W, x[1]) + x[0] @ x[1],
    "heads": lambda x, W: x.view(-1, 2, 3).transpose(0, 1) @ W.view(2, 3, 6),
    "index add": lambda x, W: W.index_add(0, picks(x), x),
    "one hot": lambda x, W: x * F.one_hot(picks(x), 6),
    "2-D convolution": lambda x, W: F.conv2d(x[None], W.view(6, 1, 2, 3), stride=2, padding=1),
    "causal convolution": lambda x, W: F.conv1d(x.T, W[:, None, :3], groups=6, padding="same"),
    "average pooling": lambda x, W: F.avg_pool1d(x, 2) + F.adaptive_avg_pool1d(x, 1),
    "max pooling": lambda x, W: F.max_pool1d(x, 2),
    "losses": lambda x, W: F.mse_loss(x, W[:5]) + F.l1_loss(x, W[:5]) + F.huber_loss(x, W[:5]),
    "binary losses": lambda x, W: (
        F.binary_cross_entropy(x.sigmoid(), (x > 0.5).float())
        + F.binary_cross_entropy_with_logits(x, W[:5].sigmoid(), pos_weight=torch.arange(6.0))
    ),
    "cross entropy": lambda x, W: F.cross_entropy(
        x, picks(-x), torch.arange(1.0, 7), ignore_index=2, label_smoothing=0.1
    ),
    "divergence": lambda x, W: F.kl_div(x.log_softmax(1), W[:5].softmax(1), reduction="sum"),
}


class Stack(nn.Module):
    def __init__(self, layers, rows, width):
        super().__init__()
        self.layers = layers
        self.x = nn.Parameter(torch.randn(rows, width) / 2)
        self.Ws = nn.ParameterList(torch.randn(width, width) / width**0.5 for _ in layers)

    def forward(self, shift):
        x = self.x + shift
        for layer, W in zip(self.layers, self.Ws, strict=True):
            x = layer(x, W)
        return (x.flatten() * torch.arange(1, x.numel() + 1).cos()).sum()


def agree(layers, rows, width, seed=0):
    shifts = np.random.default_rng(seed).normal(0, 0.5, (3, 1, rows, width)).astype(np.float32)
    moves = []
    for fit in (fit_fused, fit_eagerly):
        torch.manual_seed(seed)
        model = Stack(layers, rows, width)
        before = nn.utils.parameters_to_vector(model.parameters())
        fit(model, shifts, SGD(rate=0.1, clip=1, passes=1))
        moves.append(nn.utils.parameters_to_vector(model.parameters()) - before)
    torch.testing.assert_close(*moves, atol=2e-5, rtol=1e-3)
    return model, shifts


@pytest.mark.parametrize("name", LAYERS | ALONE)
def test_an_operator_trains_and_evaluates_as_in_torch(name):
    model, shifts = agree([(LAYERS | ALONE)[name]], rows=5, width=6)
    expected = [model(torch.tensor(shift)).item() for (shift,) in shifts]
    np.testing.assert_allclose(evaluate(model, shifts), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_module_trains_as_in_torch(seed):
    rng = random.Random(seed)
    names = rng.choices(list(LAYERS), k=rng.randint(2, 4))
    rows, width = rng.choice([1, 2, 3, 7, 9, 17]), rng.choice([1, 2, 4, 5, 8, 13, 16, 24, 33, 70])
    print(names, rows, width)
    agree([LAYERS[name] for name in names], rows, width, seed)


@pytest.mark.parametrize("name", ["exp", "tanh", "sigmoid", "erf"])
def test_the_approximated_functions_are_accurate_over_the_whole_range(name):
    class Function(nn.Module):
        def forward(self, x):
            return getattr(torch, name)(x)

    sizes = np.geomspace(1e-8, 80, 2000)
    x = np.float32([*sizes, *-sizes, 0, 1e4, -1e4, np.nan])
    [ours] = evaluate(Function(), [(x,)])
    np.testing.assert_allclose(ours, Function()(torch.tensor(x).double()), rtol=2e-6)
