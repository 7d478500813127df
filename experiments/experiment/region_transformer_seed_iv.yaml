# @package _global_
# The region-aware CNN-Transformer on SEED-IV: one model per subject and session, tested on each emotion's last two clips.
defaults:
  - override /method: region_transformer
  - override /data: seed_iv
  - override /protocol: within_subject

name: region_transformer_seed_iv
