# Needs source.root too. The other direction: data=deap data@source=dreamer
title: "BSP-Net from one dataset to another (its table 6)"
base: experiment=bsp_net_dreamer data@source=deap
paper_seeds: 5
axes:
  training:
    From scratch: method.training=scratch ~source
    Pretrained on the source: protocol=cross_dataset
  data.target: [valence, arousal]
