title: "GSCL against baselines on SEED (its table 3)"
base: experiment=gscl_seed
axes:
  method:
    de_linear: method=de_linear
    spectrum_linear: method=spectrum_linear
    riemann: method=riemann
    eegnet: method=eegnet
    dgcnn: method=dgcnn
    tsception: method=tsception
    conformer: method=conformer
    ResNet, from scratch: method=gscl_seed method.training=scratch
    sgmc: method=sgmc_seed
    gscl: method=gscl_seed
    de_linear, aligned: method=de_linear alignment=embedding  # the baseline for methods that adapt
    clisa: method=clisa
  protocol: [trial_split, loso, unseen]
