title: "GSCL against the soft weight (its figure 8)"
base: experiment=gscl_deap
curve: method.pretrain.alpha
axes:
  method.pretrain.alpha: [0, 0.25, 0.5, 0.75, 1]
