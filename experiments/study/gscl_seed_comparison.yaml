title: "GSCL against baselines on SEED (its table 3)"
base: experiment=gscl_seed
axes:
  method:
    de_linear: method=de_linear
    spectrum_linear: method=spectrum_linear
    riemann: method=riemann
    eegnet: method=eegnet
    dgcnn: method=dgcnn
    gscl: method=gscl_seed
  protocol: [trial_split, loso, unseen]
