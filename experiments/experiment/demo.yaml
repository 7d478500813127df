# @package _global_
# `make demo`: GSCL on synthetic EEG, tested on people and films that it has not seen.
defaults:
  - override /method: gscl
  - override /data: demo

name: demo
budget: quick
folds: [0]
