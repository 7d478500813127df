title: "GSCL against the sharpness of its soft weights, beside constant weights of the same total"
base: experiment=gscl_deap
curve: method.pretrain.sharpness
axes:
  weights:
    Constant: method.pretrain.constant_weights=true
    By DTW: ""
  method.pretrain.sharpness: [1, 5, 10, 20, 50]
