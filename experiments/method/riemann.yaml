# @package _global_
method:
  _target_: emo_ssl.methods.baselines.Riemann
  bands: [[4, 45]]  # Hz; several make a filter bank, as in [[1,4],[4,8],[8,14],[14,31],[31,45]]
  components: 32    # a cap with more electrodes is reduced to this many principal components
  c: null           # inverse strength of the L2 penalty, as in scikit-learn; null chooses it on inner folds

preprocessing:
  band: [1, 45]
  window_s: 2.0

standard_search: {}  # it tunes itself
