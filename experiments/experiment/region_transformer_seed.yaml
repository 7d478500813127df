# @package _global_
# The region-aware CNN-Transformer on SEED: one model per subject and session, trials 1-9 against 10-15.
defaults:
  - override /method: region_transformer
  - override /data: seed
  - override /protocol: within_subject

name: region_transformer_seed
