title: "GSCL with few labels on DEAP (its table 1)"
base: experiment=gscl_deap
curve: label_fraction
axes:
  training:
    From scratch: method.training=scratch
    Pretrained: ""
  data.target: [valence, arousal, quadrant]
  label_fraction: [0.01, 0.1, 0.5, 1]
