name: cancer
features: 30
classes: 2
module:
  _target_: narrow.data.Tabular
  dataset:
    _target_: sklearn.datasets.load_breast_cancer
    return_X_y: true
  batch_size: 64
  num_workers: 2
