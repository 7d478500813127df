# @package _global_
# Trains on the test set's unlabelled windows too; its results say `adaptation: unlabelled`.
method:
  _target_: emo_ssl.methods.baselines.DANN
  network:                      # hidden widths
    extractor: ${budget:[128,128],[128,128],[8]}
    predictor: ${budget:[64,64],[64],[]}
    discriminator: ${budget:[64,64],[64],[8]}
    dropout: 0.25
  reversal:
    strength: 1.0               # the value that lambda approaches; 0 for no adaptation
    steepness: 10.0             # gamma
  train:
    batch_size: ${budget:64,64,16}  # labelled windows; as many test windows join them
    lr: 1e-3
    lr_decay: cosine
    weight_decay: 0.0
    epochs: ${budget:100,20,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: epoch

preprocessing:
  features: de
  window_s: ${budget:1.0,2.0,1.0}

standard_search:  # what search=standard tries beside the values above
  method.reversal.strength: [0.1]
  method.train.weight_decay: [0.01]
