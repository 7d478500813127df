# @package _global_
# LEAKY: the paper's setting, which stops on the test subject and normalises trials in the order that everyone
# saw them. See docs/methods/hyperbolic.md.
defaults:
  - override /method: hyperbolic
  - override /data: mped_codes_first_62
  - override /protocol: loso

name: hyperbolic_mped_published
preprocessing:
  bad_data: keep
  reference: recorded
method:
  trial_order: presented
protocol:
  pretrain_folds: 4
  validate_on_test: true
