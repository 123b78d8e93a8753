name: digits
features: 64
classes: 10
module:
  _target_: narrow.data.Tabular
  dataset:
    _target_: sklearn.datasets.load_digits
    return_X_y: true
  batch_size: 64
  num_workers: 2
