# @package _global_
# The region-aware CNN-Transformer on SEED-V: one model per subject and session, clips 1-10 against 11-15.
defaults:
  - override /method: region_transformer
  - override /data: seed_v
  - override /protocol: within_subject

name: region_transformer_seed_v
