import torch
from torch import Tensor, nn


class RMSNorm(nn.Module):
    """Scales each example to a root mean square of one, and then by a learned gain."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        mean_square = x.square().mean(dim=-1, keepdim=True)
        return self.gain * x * torch.rsqrt(mean_square + 1e-6)
