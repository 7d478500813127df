title: "BSP-Net against the MBRM weight (its figure 6)"
base: experiment=bsp_net_deap
paper_seeds: 5
curve: method.pretrain.mbrm_weight
axes:
  method.pretrain.mbrm_weight: [0.5, 1, 1.5, 2]
