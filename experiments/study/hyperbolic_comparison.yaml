title: "The hyperbolic pipeline against baselines on MPED's seven emotions"
base: experiment=hyperbolic_mped
axes:
  method:
    de_linear: method=de_linear
    spectrum_linear: method=spectrum_linear
    riemann: method=riemann
    dgcnn: method=dgcnn
    tsception: method=tsception
    conformer: method=conformer
    sgmc: method=sgmc
    de_linear, aligned: method=de_linear alignment=embedding  # the baseline for methods that adapt
    dann: method=dann
    clisa: method=clisa
    hyperbolic: method=hyperbolic
  protocol: [loso, unseen]
