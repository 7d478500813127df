# DEAP's shape with nothing to learn: the labels are random, and no signal depends on them.
defaults:
  - synthetic
  - _self_

target: valence
n_subjects: 8
n_stimuli: 40
seconds: 60
cap: deap
class_effect: 0.0
stimulus_effect: 0.0
