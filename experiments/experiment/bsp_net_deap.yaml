# @package _global_
# BSP-Net on DEAP, tested on each subject in turn, as in the paper.
defaults:
  - override /method: bsp_net
  - override /data: deap
  - override /protocol: loso

name: bsp_net_deap
