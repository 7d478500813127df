title: "GSCL with few labels on SEED (its table 1, figure 7)"
base: experiment=gscl_seed
curve: label_fraction
axes:
  training:
    From scratch: method.training=scratch
    Pretrained: ""
  label_fraction: [0.01, 0.1, 0.5, 1]
