title: "GSCL against baselines on SEED, under the paper's leaky split (its table 3)"
base: experiment=gscl_seed_published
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
