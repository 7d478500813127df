title: "BSP-Net against the mask rate (its figure 6)"
base: experiment=bsp_net_deap
paper_seeds: 5
curve: method.pretrain.augment.mask_rate
axes:
  method.pretrain.augment.mask_rate: [0.3, 0.5, 0.7, 0.9]
