title: "BSP-Net with few labels (its figure 2)"
base: experiment=bsp_net_deap
paper_seeds: 5
curve: label_fraction
axes:
  training:
    From scratch: method.training=scratch
    Pretrained: ""
  data.target: [valence, arousal]
  label_fraction: [0.01, 0.1, 0.5, 1]
