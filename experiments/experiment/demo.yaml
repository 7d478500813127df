# @package _global_
# `make demo`: GSCL on synthetic EEG, tested on three people it has not seen.
defaults:
  - override /method: gscl
  - override /data: synthetic
  - override /protocol: subject_kfold

name: demo
budget: quick
folds: [0]
