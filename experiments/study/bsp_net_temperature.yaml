title: "BSP-Net against the temperature (its figure 6)"
base: experiment=bsp_net_deap
paper_seeds: 5
curve: method.pretrain.temperature
axes:
  method.pretrain.temperature: [0.05, 0.1, 0.2, 0.5]
