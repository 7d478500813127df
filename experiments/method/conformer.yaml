# @package _global_
# Needs the extra: pip install ".[braindecode]"
method:
  _target_: emo_ssl.methods.baselines.Conformer
  network:  # the arguments of braindecode's EEGConformer
    n_filters_time: ${budget:40,20,4}  # also the Transformer's width
    num_layers: ${budget:6,2,1}
    num_heads: ${budget:5,5,2}
    drop_prob: 0.5
    att_drop_prob: 0.5
  train:
    batch_size: ${budget:200,32,16}
    lr: ${budget:2e-4,2e-3,2e-4}
    lr_decay: ${budget:none,cosine,none}
    weight_decay: 0.0
    epochs: ${budget:600,12,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:accuracy,epoch,accuracy}
    blur_subjects: ${budget:false,true,true}
    patience: null

preprocessing:
  sfreq: ${budget:200,128,128}
  band: ${budget:[4,47],[1,45],[4,47]}
  window_s: ${budget:1.0,2.0,1.0}

standard_search:  # what search=standard tries beside the values above
  method.train.lr: [5e-4]
  method.train.weight_decay: [0.01]
