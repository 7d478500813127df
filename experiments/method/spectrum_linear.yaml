# @package _global_
method:
  _target_: emo_ssl.methods.baselines.SpectrumLinear
  band: [1, 45]  # Hz
  step_hz: 1.0   # from one narrow band to the next; at least 1 / window_s
  c: null        # inverse strength of the L2 penalty, as in scikit-learn; null chooses it on inner folds

preprocessing:
  band: [1, 45]
  window_s: 2.0

standard_search: {}  # it tunes itself
