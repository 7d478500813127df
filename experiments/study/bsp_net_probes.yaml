title: "Linear probes of BSP-Net's frozen encoder (its table 4, figures 3 and 4)"
base: experiment=bsp_net_deap
paper_seeds: 5
probes: true
axes:
  encoder:
    Random: method.training=random_probe
    Supervised: method.training=supervised_probe
    Pretrained: method.training=probe
  data.target: [valence, arousal]
