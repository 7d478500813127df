# @package _global_
method:
  _target_: emo_ssl.methods.region_transformer.RegionTransformer
  network:
    regions: anatomical        # anatomical | shuffled | flat
    shared_weights: false      # true: one module serves every region
    branches: cross_attention  # both, joined by cross_attention | concatenation; or alone: cnn | transformer
    fusion: attention          # attention | mean
    width: ${budget:64,32,8}   # d
    kernels: [3, 5, 7]
    layers: ${budget:2,1,1}
    heads: 4
    neighbours: null           # 3: self-attention reaches only an electrode's 3 nearest in its region
    dropout: 0.3               # of the region vectors
  region_loss_weight: 0.5      # lambda; 0 for no region loss
  train:
    batch_size: ${budget:32,64,16}
    optimizer: ${budget:adamw,adam,adamw}
    lr: ${budget:1e-3,3e-3,1e-3}
    lr_decay: cosine
    weight_decay: ${budget:0.01,0.02,0.01}
    epochs: ${budget:100,15,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:accuracy,epoch,accuracy}
    blur_subjects: ${budget:false,true,true}
    patience: ${budget:20,null,null}

preprocessing:
  band: [0.5, 50]
  reference: average
  ica: ${budget:true,false,false}
  features: de
  window_s: ${budget:1.0,2.0,1.0}

standard_search:  # what search=standard tries beside the values above
  method.train.lr: [3e-4]
  method.train.weight_decay: [0.1]
