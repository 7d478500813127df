title: "GSCL's shuffle and soft loss (its figure 6)"
base: experiment=gscl_deap
curve: label_fraction
axes:
  variant:
    Full: ""
    Crossover only: method.pretrain.shuffle_segments=[]
    Constant weights: method.pretrain.constant_weights=true  # not in the paper
    Hard loss: method.pretrain.alpha=0
    Neither: method.pretrain.shuffle_segments=[] method.pretrain.alpha=0
  label_fraction: [0.01, 0.1, 0.5, 1]
