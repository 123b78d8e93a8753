name: batchnorm
lr: 0.003
norm: torch.nn.BatchNorm1d
