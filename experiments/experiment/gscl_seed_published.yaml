# @package _global_
# LEAKY: the paper's setting, with every trial on both sides. See docs/protocols.md.
defaults:
  - override /method: gscl_seed
  - override /data: seed
  - override /protocol: clip_split

name: gscl_seed_published
preprocessing:
  bad_data: keep
  reference: recorded
