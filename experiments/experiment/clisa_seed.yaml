# @package _global_
# CLISA on SEED, tested on one unseen subject at a time, and on unseen films.
defaults:
  - override /method: clisa
  - override /data: seed
  - override /protocol: unseen

name: clisa_seed
