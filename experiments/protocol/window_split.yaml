defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.WindowSplit
n_folds: null  # null: one draw; k: the test set rotates
test_share: 0.15
per_subject: false  # true: one model per subject
