# @package _global_
# Needs the extra: pip install ".[braindecode]"
method:
  _target_: emo_ssl.methods.baselines.TSception
  network:  # the arguments of braindecode's TSception
    number_filter_temp: ${budget:9,6,2}  # for each of three kernel lengths
    number_filter_spat: ${budget:6,6,2}
    hidden_size: ${budget:128,32,8}
    drop_prob: ${budget:0.3,0.5,0.3}
  train:
    batch_size: ${budget:128,32,16}
    lr: ${budget:1e-3,3e-3,1e-3}
    lr_decay: ${budget:none,cosine,none}
    weight_decay: 0.0
    epochs: ${budget:200,12,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:accuracy,epoch,accuracy}
    blur_subjects: ${budget:false,true,true}
    patience: ${budget:10,null,10}

preprocessing:
  sfreq: 128
  band: ${budget:[4,45],[1,45],[4,45]}
  window_s: ${budget:4.0,2.0,1.0}

standard_search:  # what search=standard tries beside the values above
  method.train.lr: [3e-4]
  method.train.weight_decay: [0.01]
