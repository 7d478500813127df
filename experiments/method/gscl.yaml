# @package _global_
method:
  _target_: emo_ssl.methods.gscl.GSCL
  training: finetune  # finetune | scratch | probe | supervised_probe | random_probe
  width: ${budget:64,8,4}  # of the first stage; the encoder ends 8 times as wide
  stem_s: ${budget:null,0.25,null}  # the first layer starts as band-passes of this length; null: 9 random taps
  pretrain:
    clips: 8          # P
    group_size: ${budget:2,2,1}  # Q; a step needs 2Q subjects
    crossover: true
    shuffle_segments: [2, 4]  # one shuffle layer each; [] for crossover alone
    projector: ${budget:[1024,2048,4096],[128,256],[16]}
    temperature: 0.1
    alpha: 0.5        # 0 for the hard loss
    sharpness: 20.0   # not in the paper; near 1, all clips get much the same weight
    resist_outliers: true    # false: plain min-max scaling of the distances, as in the paper
    constant_weights: false  # true: a control with the same total soft weight, spread evenly
    distance: dtw     # dtw | tslearn_dtw | soft_dtw
    lr: ${budget:1e-3,3e-3,1e-3}
    lr_decay: ${budget:none,cosine,none}
    epochs: ${budget:2000,20,2}
    max_steps: ${budget:null,15,2}
  finetune:
    hidden: ${budget:[512,256,128],[64],[8]}
    dropout: 0.5
    batch_size: ${budget:2048,32,16}
    lr: ${budget:1e-3,3e-3,1e-3}
    lr_decay: ${budget:none,cosine,none}
    weight_decay: 0.0
    epochs: ${budget:100,12,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:accuracy,epoch,accuracy}
    blur_subjects: ${budget:false,true,true}
    patience: null

preprocessing:
  sfreq: ${budget:null,128,null}
  band: ${budget:[4,45],[1,45],[4,45]}
  normalize: ${budget:trial,none,trial}
  window_s: ${budget:1.0,2.0,1.0}

standard_search:  # what search=standard tries beside the values above
  method.finetune.lr: [3e-4]
  method.finetune.weight_decay: [0.01]
