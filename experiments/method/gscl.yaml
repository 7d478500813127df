# @package _global_
method:
  _target_: emo_ssl.methods.gscl.GSCL
  training: finetune  # finetune | scratch | probe | supervised_probe | random_probe
  width: ${budget:64,8,4}  # of the first stage; the encoder ends 8 times as wide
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
    lr: 1e-3
    epochs: ${budget:2000,20,2}
    max_steps: ${budget:null,30,2}
  finetune:
    hidden: ${budget:[512,256,128],[64],[8]}
    dropout: 0.5
    batch_size: ${budget:2048,64,16}
    lr: ${budget:1e-3,3e-3,1e-3}
    lr_decay: ${budget:none,cosine,none}
    weight_decay: 0.0
    epochs: ${budget:100,15,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:accuracy,epoch,accuracy}
    blur_subjects: ${budget:false,true,true}
    patience: null

preprocessing:
  band: [4, 45]
  normalize: trial
  window_s: 1.0

standard_search:  # what search=standard tries beside the values above
  method.finetune.lr: [3e-4]
  method.finetune.weight_decay: [0.01]
