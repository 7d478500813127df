title: "BSP-Net's probes against the BRPC weight (its figure 7)"
base: experiment=bsp_net_deap method.training=probe
paper_seeds: 5
probes: true
curve: method.pretrain.brpc_weight
axes:
  method.pretrain.brpc_weight: [0.1, 0.3, 0.5, 0.7, 1]
