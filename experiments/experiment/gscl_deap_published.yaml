# @package _global_
# LEAKY: the paper's setting, which scores far above chance on pure noise. See docs/protocols.md.
defaults:
  - override /method: gscl
  - override /data: deap
  - override /protocol: clip_split

name: gscl_deap_published
preprocessing:
  bad_data: keep
  baseline: mean_second
