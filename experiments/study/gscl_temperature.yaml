title: "GSCL against the temperature (its figure 8)"
base: experiment=gscl_deap
curve: method.pretrain.temperature
axes:
  method.pretrain.temperature: [0.05, 0.1, 0.2, 0.5, 1]
