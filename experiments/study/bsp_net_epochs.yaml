title: "BSP-Net against pretraining epochs (its figure 9)"
base: experiment=bsp_net_deap
paper_seeds: 5
curve: method.pretrain.epochs
axes:
  method.pretrain.epochs: [0, 20, 40, 60, 80, 100]
