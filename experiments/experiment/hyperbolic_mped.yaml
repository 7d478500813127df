# @package _global_
# The hyperbolic pipeline on MPED's nine codes, tested on one unseen subject at a time.
defaults:
  - override /method: hyperbolic
  - override /data: mped_codes
  - override /protocol: loso

name: hyperbolic_mped
