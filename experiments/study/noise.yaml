title: "Accuracy on noise with random labels"
base: method=mlp data=noise preprocessing.baseline=mean_second budget=quick precision=float32
axes:
  protocol: [trial_split, subject_kfold, clip_split, window_split]
