# @package _global_
method:
  _target_: emo_ssl.methods.baselines.EEGNet
  network:
    temporal_filters: ${budget:8,8,2}  # F1
    spatial_filters: 2                 # D, for each temporal filter
    kernel_s: ${budget:0.5,0.25,0.1}
    band_passes: ${budget:false,true,false}  # the temporal filters start as such
    dropout: 0.25                      # the paper takes 0.5 within subjects
  train:
    batch_size: ${budget:64,32,16}
    lr: ${budget:1e-3,1e-2,1e-3}
    lr_decay: ${budget:none,cosine,none}
    weight_decay: 0.0
    epochs: ${budget:500,15,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:loss,epoch,loss}
    blur_subjects: ${budget:false,true,true}
    patience: null

preprocessing:
  sfreq: 128
  band: ${budget:[4,45],[1,45],[4,45]}
  window_s: 2.0

standard_search:  # what search=standard tries beside the values above
  method.train.lr: [3e-3]
  method.train.weight_decay: [0.01]
