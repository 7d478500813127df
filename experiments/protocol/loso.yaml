defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.Loso
pretrain_folds: null  # k: the folds share k encoders, each blind to its own test subjects
