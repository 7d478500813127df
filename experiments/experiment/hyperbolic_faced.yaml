# @package _global_
# The hyperbolic pipeline on FACED's nine emotions, tested on a tenth of the subjects at a time, and on unseen clips.
defaults:
  - override /method: hyperbolic
  - override /data: faced
  - override /protocol: unseen

name: hyperbolic_faced
protocol:
  n_folds: 10
