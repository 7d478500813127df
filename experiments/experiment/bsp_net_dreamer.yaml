# @package _global_
# BSP-Net on DREAMER, tested on each subject in turn, as in the paper.
defaults:
  - override /method: bsp_net
  - override /data: dreamer
  - override /protocol: loso

name: bsp_net_dreamer
