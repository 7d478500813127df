# @package _global_
# For a method that extends SelfSupervised. All but the pretraining is GSCL's, so that the two compare fairly.
method:
  training: finetune  # finetune | scratch | probe | supervised_probe | random_probe
  width: ${budget:64,8,4}  # of the first stage; the encoder ends 8 times as wide
  stem_s: ${budget:null,0.25,null}  # the first layer starts as band-passes of this length; null: 9 random taps
  pretrain:
    batch_size: ${budget:256,32,8}
    lr: 1e-3
    epochs: ${budget:200,20,2}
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
