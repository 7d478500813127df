# @package _global_
# The hyperbolic pipeline on FACED's negative and positive clips, tested on unseen subjects and unseen clips.
defaults:
  - override /method: hyperbolic
  - override /data: faced_valence
  - override /protocol: unseen

name: hyperbolic_faced_valence
protocol:
  n_folds: 10
