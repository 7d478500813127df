# @package _global_
# GSCL on SEED, tested on films that it has not seen.
defaults:
  - override /method: gscl_seed
  - override /data: seed
  - override /protocol: trial_split

name: gscl_seed
