title: "Accuracy on noise with random labels"
base: method=mlp data=noise preprocessing.baseline=mean_second budget=quick
axes:
  protocol: [trial_split, subject_kfold, clip_split, window_split]
