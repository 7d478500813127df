# For any method, on a dataset whose stimuli fix the label.
title: "What survives shuffling"
base: method=de_linear data=seed
axes:
  control: [none, shuffled_labels, shuffled_stimuli]
  protocol: [loso, unseen]
