title: "The hyperbolic pipeline against baselines on MPED's seven emotions"
base: experiment=hyperbolic_mped
axes:
  method: [de_linear, dgcnn, dann, hyperbolic]
  protocol: [loso, unseen]
