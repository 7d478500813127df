# @package _global_
# For a method that extends SelfSupervised. All but the pretraining is GSCL's, so that the two compare fairly.
method:
  training: finetune  # finetune | scratch | probe | supervised_probe | random_probe
  width: ${budget:64,8,4}  # of the first stage; the encoder ends 8 times as wide
  pretrain:
    batch_size: ${budget:256,32,8}
    lr: 1e-3
    epochs: ${budget:200,20,2}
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
