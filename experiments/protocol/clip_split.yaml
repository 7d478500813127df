defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.ClipSplit
n_folds: null  # null: one draw; k: the test set rotates
test_share: 0.15
