# Synthetic EEG with enough people and films that one fold can hold out several of each.
defaults:
  - synthetic
  - _self_

n_subjects: 25
n_stimuli: 45
seconds: 4
