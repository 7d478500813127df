title: "The hyperbolic pipeline against baselines on MPED's seven emotions"
base: experiment=hyperbolic_mped
axes:
  method:
    de_linear: method=de_linear
    spectrum_linear: method=spectrum_linear
    riemann: method=riemann
    dgcnn: method=dgcnn
    de_linear, aligned: method=de_linear alignment=embedding  # the baseline for methods that adapt
    dann: method=dann
    hyperbolic: method=hyperbolic
  protocol: [loso, unseen]
