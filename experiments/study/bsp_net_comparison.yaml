title: "BSP-Net against baselines (its table 3)"
base: experiment=bsp_net_deap
paper_seeds: 5
axes:
  method: [de_linear, eegnet, dgcnn, dann, simclr, bsp_net]
  data.target: [valence, arousal]
