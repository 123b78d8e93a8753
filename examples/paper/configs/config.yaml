defaults:
  - data: digits
  - method: rmsnorm
  - _self_

seed: 0
output_dir: ${hydra:runtime.output_dir}
results: results.csv

model:
  _target_: narrow.classifier.Classifier
  features: ${data.features}
  classes: ${data.classes}
  width: 32
  depth: 4
  norm: ${method.norm}
  lr: ${method.lr}

trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  max_epochs: 6
  log_every_n_steps: 1
  enable_progress_bar: false
  enable_model_summary: false
  logger:
    _target_: lightning.pytorch.loggers.CSVLogger
    save_dir: ${output_dir}
  callbacks:
    - _target_: lightning.pytorch.callbacks.ModelCheckpoint
      dirpath: ${output_dir}/checkpoints
