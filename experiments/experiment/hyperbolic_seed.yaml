# @package _global_
# The hyperbolic pipeline on SEED, tested on one unseen subject at a time, and on unseen films.
defaults:
  - override /method: hyperbolic
  - override /data: seed
  - override /protocol: unseen

name: hyperbolic_seed
