title: "GSCL against baselines on DEAP (its table 2)"
base: experiment=gscl_deap
axes:
  method:
    de_linear: method=de_linear
    spectrum_linear: method=spectrum_linear
    riemann: method=riemann
    eegnet: method=eegnet
    dgcnn: method=dgcnn
    tsception: method=tsception
    conformer: method=conformer
    ResNet, from scratch: method=gscl method.training=scratch
    sgmc: method=sgmc
    gscl: method=gscl
    de_linear, aligned: method=de_linear alignment=embedding  # the baseline for methods that adapt
    clisa: method=clisa
  data.target: [valence, arousal, quadrant]
