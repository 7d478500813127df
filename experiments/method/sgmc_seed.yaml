# @package _global_
# SGMC with the values of gscl_seed.
defaults:
  - gscl_seed
  - _self_

method:
  _target_: emo_ssl.methods.baselines.SGMC
  pretrain:
    shuffle_segments: []
    alpha: 0.0
