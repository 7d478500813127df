# @package _global_
method:
  _target_: emo_ssl.methods.baselines.MLP
  hidden: ${budget:[256],[256],[8]}
  train:
    batch_size: 128
    lr: 1e-3
    epochs: ${budget:30,10,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,200,2}

preprocessing:
  band: [4, 45]
  window_s: 1.0

standard_search:  # what search=standard tries beside the values above
  method.train.lr: [1e-4]
  method.train.weight_decay: [0.01]
