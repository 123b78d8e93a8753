"""An ordinary torch training loop, which knows nothing of seeds or of claims."""

import torch
from torch import Tensor, nn

STEPS = 150


def spirals(count: int) -> tuple[Tensor, Tensor]:
    """Points on two interlaced spirals, and which spiral each is on."""
    arm, radius = torch.randint(2, (count,)), torch.rand(count)
    angle = 6 * radius + torch.pi * arm
    points = radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return points + 0.02 * torch.randn(count, 2), arm


def accuracy(activation: type[nn.Module]) -> float:
    model = nn.Sequential(
        nn.Linear(2, 32), activation(), nn.Linear(32, 32), activation(), nn.Linear(32, 2)
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(STEPS):
        x, y = spirals(64)
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
    x, y = spirals(1000)
    return (model(x).argmax(dim=1) == y).float().mean().item()
