title: "BSP-Net against the BRPC weight (its figure 6)"
base: experiment=bsp_net_deap
paper_seeds: 5
curve: method.pretrain.brpc_weight
axes:
  method.pretrain.brpc_weight: [0.1, 0.3, 0.5, 0.7, 1]
