# @package _global_
method:
  _target_: emo_ssl.methods.baselines.DELinear
  c: 1.0  # inverse strength of the L2 penalty, as in scikit-learn

preprocessing:
  features: de
  window_s: 2.0
