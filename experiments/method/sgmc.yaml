# @package _global_
# GSCL without its two additions. All other values are GSCL's, so that the two differ in nothing else.
defaults:
  - gscl
  - _self_

method:
  _target_: emo_ssl.methods.baselines.SGMC
  pretrain:
    shuffle_segments: []  # crossover alone
    alpha: 0.0            # the hard loss
