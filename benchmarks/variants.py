"""Edits that a researcher might make to a network. Each changes the network that it is given."""

from collections.abc import Callable

import torch
from torch import Tensor, nn, sigmoid, tanh

from models.encoder.networks import CoupledLSTM, Network, State

type Edit = Callable[[Network], object]


class Layer(nn.Module):
    """`function(x, linear)`, with a linear map of its own."""

    def __init__(self, width: int, function: Callable[[Tensor, nn.Linear], Tensor]) -> None:
        super().__init__()
        self.function, self.linear = function, nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, self.linear)


class Outputs(nn.Module):
    """One of torch's recurrent layers, without its last state."""

    def __init__(self, layer: nn.RNNBase) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)[0]


class WithoutPeepholes(CoupledLSTM):
    def step(self, x: Tensor, h: Tensor, c: Tensor) -> State:
        i, g, o = (x @ self.Wx.flatten(1) + h @ self.Wh.flatten(1) + self.b.flatten()).chunk(3)
        c = torch.lerp(c, tanh(g), sigmoid(i))
        return sigmoid(o) * tanh(c), c


class Uncoupled(CoupledLSTM):
    def step(self, x: Tensor, h: Tensor, c: Tensor) -> State:
        Wx, Wh, Wc, b = self.Wx, self.Wh, self.Wc, self.b
        i = sigmoid(x @ Wx[:, 0] + h @ Wh[:, 0] + c @ Wc[:, 1] + b[0, 0])
        f = sigmoid(self.forget(torch.cat([x, h, c])))
        c = f * c + i * tanh(x @ Wx[:, 1] + h @ Wh[:, 1] + b[0, 1])
        o = sigmoid(x @ Wx[:, 2] + h @ Wh[:, 2] + c @ Wc[:, 0] + b[0, 2])
        return o * tanh(c), c


def _inserted(make: Callable[[int], nn.Module]) -> Edit:
    return lambda network: network.encoder.layers.append(make(network.encoder.layers[0].width))


def _function(function: Callable[[Tensor, nn.Linear], Tensor]) -> Edit:
    return _inserted(lambda width: Layer(width, function))


def _cells(kind: type[CoupledLSTM]) -> Edit:
    def edit(network: Network) -> None:
        for cell in [each for each in network.modules() if isinstance(each, CoupledLSTM)]:
            cell.__class__ = kind
            if kind is Uncoupled:
                cell.forget = nn.Linear(len(cell.Wx) + 2 * cell.width, cell.width)

    return edit


def _torch_layers(kind: type[nn.RNNBase]) -> Edit:
    def edit(network: Network) -> None:
        for name in ("encoder.layers.0", "decoder.first"):
            if cell := dict(network.named_modules()).get(name):
                network.set_submodule(name, Outputs(kind(len(cell.Wx), cell.width)))

    return edit


VARIANTS: dict[str, Edit] = {
    "`x * 0.5`": _function(lambda x, _: x * 0.5),
    "tanh": _function(lambda x, _: tanh(3 * x)),
    "ReLU": _inserted(lambda _: nn.ReLU()),
    "GELU": _inserted(lambda _: nn.GELU()),
    "dropout": _inserted(lambda _: nn.Dropout(0.1)),
    "LayerNorm": _inserted(nn.LayerNorm),
    "softmax": _inserted(lambda _: nn.Softmax(-1)),
    "a gate": _function(lambda x, linear: x * sigmoid(linear(x))),
    "a residual connection": _function(lambda x, linear: x + linear(x)),
    "self-attention": _function(lambda x, linear: (linear(x) @ x.T).softmax(-1) @ x),
    "a hook": lambda network: network.encoder.register_forward_hook(lambda *args: -args[-1]),
    "no peepholes": _cells(WithoutPeepholes),
    "an uncoupled forget gate": _cells(Uncoupled),
    "`nn.LSTM`": _torch_layers(nn.LSTM),
    "`nn.GRU`": _torch_layers(nn.GRU),
}
