name: rmsnorm
lr: 0.003
norm: narrow.layers.RMSNorm
