# @package _global_
# CLISA on FACED's nine emotions, tested on a tenth of the subjects at a time, and on unseen clips.
defaults:
  - override /method: clisa
  - override /data: faced
  - override /protocol: unseen

name: clisa_faced
protocol:
  n_folds: 10
