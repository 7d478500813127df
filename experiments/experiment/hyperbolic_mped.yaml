# @package _global_
# The hyperbolic pipeline on MPED's seven emotions, tested on one unseen subject at a time, and on unseen films.
defaults:
  - override /method: hyperbolic
  - override /data: mped
  - override /protocol: unseen

name: hyperbolic_mped
