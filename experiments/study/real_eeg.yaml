# Run it in a folder that holds eegmat/ and ssvep/, as docs/real-eeg.md describes.
title: Two public datasets, on unseen people
base: >-
  protocol=subject_kfold protocol.n_folds=6 budget=quick preprocessing.sfreq=128 preprocessing.window_s=2
  precision=float32
axes:
  method:
    de_linear: method=de_linear
    spectrum_linear: method=spectrum_linear
    riemann: method=riemann
    auto: method=auto
    gscl: method=gscl
    bsp_net: method=bsp_net
    region_transformer: method=region_transformer
    gscl, filter bank: method=gscl backbone=filter_bank
    gscl, filter bank, scratch: method=gscl backbone=filter_bank method.training=scratch
    gscl, scratch: method=gscl method.training=scratch
    bsp_net, scratch: method=bsp_net method.training=scratch
    eegnet: method=eegnet
    dgcnn: method=dgcnn
    de_linear, aligned: method=de_linear alignment=embedding
    auto, aligned: method=auto alignment=embedding
    hyperbolic: method=hyperbolic
    clisa: method=clisa
    dann: method=dann
    sgmc: method=sgmc
    simclr: method=simclr
    tsception: method=tsception
    conformer: method=conformer
    auto, shuffled labels: method=auto control=shuffled_labels
  data:
    eegmat: data=manifest data.root=eegmat/trials.csv
    ssvep: data=bids data.root=ssvep data.target=trial_type data.stimulus=trial_type
