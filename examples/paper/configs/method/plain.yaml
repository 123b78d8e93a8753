name: plain
lr: 0.003
norm: torch.nn.Identity
