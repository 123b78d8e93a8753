"""How gradients become new weights. This is plain torch, and the only place where it is written.

`Optimiser.step` clips and decays, and a subclass's `direction` is the rule itself.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

type Memory = tuple[Tensor, ...]
"""What a rule remembers about one weight. It changes these tensors in place."""


@dataclass(frozen=True, kw_only=True)
class Optimiser:
    """The norm of the whole gradient is clipped; then `decay[name]` × a weight is added to it."""

    rate: float
    passes: int
    clip: float = math.inf
    decay: Mapping[str, float] = frozendict()

    def memory(self, weight: Tensor) -> Memory:
        """What is remembered before the first step."""
        return ()

    def direction(self, g: Tensor, memory: Memory) -> Tensor:
        """For the gradient g, what the weight falls by at rate 1."""
        raise NotImplementedError

    @torch.no_grad()
    def step(self, weights: Mapping[str, Tensor], memories: Mapping[str, Memory]) -> None:
        """Move each weight that has a gradient."""
        grads = {name: w.grad for name, w in weights.items() if w.grad is not None}
        if self.clip < math.inf:
            norm = torch.stack([(g * g).sum() for g in grads.values()]).sum().sqrt()
            scale = self.clip / norm.clamp(min=self.clip)
            grads = {name: scale * g for name, g in grads.items()}
        for name, g in grads.items():
            if name in self.decay:
                g = g + self.decay[name] * weights[name]
            weights[name].sub_(self.direction(g, memories[name]), alpha=self.rate)


@dataclass(frozen=True, kw_only=True)
class SGD(Optimiser):
    """Gradient descent, with momentum as in `torch.optim.SGD`."""

    momentum: float = 0.0

    def memory(self, weight: Tensor) -> Memory:
        return (torch.zeros_like(weight),) if self.momentum else ()

    def direction(self, g: Tensor, memory: Memory) -> Tensor:
        if not self.momentum:
            return g
        (velocity,) = memory
        return velocity.copy_(self.momentum * velocity + g)


@dataclass(frozen=True, kw_only=True)
class Adam(Optimiser):
    """Kingma and Ba's rule, as in `torch.optim.Adam`."""

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def memory(self, weight: Tensor) -> Memory:
        return torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros(())

    def direction(self, g: Tensor, memory: Memory) -> Tensor:
        (m, v, t), (beta1, beta2) = memory, self.betas
        t += 1
        m.copy_(beta1 * m + (1 - beta1) * g)
        v.copy_(beta2 * v + (1 - beta2) * g * g)
        m_hat = m * (1 / (1 - beta1**t))
        v_hat = v * (1 / (1 - beta2**t))
        return m_hat / (v_hat.sqrt() + self.eps)
