# Run it in a folder that holds eegmat/ and ssvep/, as docs/real-eeg.md describes.
title: Training in bf16 against float32, on unseen people
base: >-
  protocol=subject_kfold protocol.n_folds=3 budget=quick preprocessing.sfreq=128 preprocessing.window_s=2
axes:
  precision: [float32, bf16]
  method: [gscl, bsp_net, region_transformer, hyperbolic, eegnet, dgcnn, mlp]
  data:
    eegmat: data=manifest data.root=eegmat/trials.csv
    ssvep: data=bids data.root=ssvep data.target=trial_type data.stimulus=trial_type
    synthetic: data=synthetic
