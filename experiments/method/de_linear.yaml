# @package _global_
method:
  _target_: emo_ssl.methods.baselines.DELinear
  c: null  # inverse strength of the L2 penalty, as in scikit-learn; null chooses it on inner folds

preprocessing:
  features: de
  window_s: 2.0

standard_search: {}  # it tunes itself
