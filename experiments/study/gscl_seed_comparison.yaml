title: "GSCL against baselines on SEED (its table 3)"
base: experiment=gscl_seed
axes:
  method:
    de_linear: method=de_linear
    eegnet: method=eegnet
    dgcnn: method=dgcnn
    gscl: method=gscl_seed
  protocol: [trial_split, loso, unseen]
