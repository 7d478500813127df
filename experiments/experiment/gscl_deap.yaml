# @package _global_
# GSCL on DEAP, tested on videos that it has not seen.
defaults:
  - override /method: gscl
  - override /data: deap
  - override /protocol: trial_split

name: gscl_deap
