defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.CrossDataset
n_folds: null  # of subjects; null: one fold each
