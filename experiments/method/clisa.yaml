# @package _global_
# The hyperbolic pipeline without its two additions. All other values are that pipeline's.
defaults:
  - hyperbolic
  - _self_

method:
  _target_: emo_ssl.methods.baselines.CLISA
  pretrain:
    geometry: cosine
    label_weight: 0.0
