title: "GSCL against baselines on DEAP (its table 2)"
base: experiment=gscl_deap
axes:
  method: [de_linear, spectrum_linear, riemann, eegnet, dgcnn, gscl]
  data.target: [valence, arousal, quadrant]
