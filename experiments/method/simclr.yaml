# @package _global_
# The published values are bsp_net's, so that the two differ in their objective alone.
method:
  _target_: emo_ssl.methods.baselines.SimCLR
  training: finetune  # finetune | scratch | probe | supervised_probe | random_probe
  encoder:
    width: ${budget:32,8,2}  # of the first block; the encoder ends 8 times as wide
    stem_s: ${budget:null,0.25,null}  # the first layer starts as band-passes of this length; null: 3 x 3, random
    attention: true          # L-BRCA
    shuffled_regions: false  # true: random groups of the same sizes
  pretrain:
    augment:
      shortest_crop: 0.8
      band_edges: [4, 8, 14, 31, 50]  # Hz: theta, alpha, beta, gamma
      band_gain: [0.8, 1.2]
      dropped_electrodes: [0.1, 0.2]
      mask_rate: 0.5
      snr_db: [20, 25]
      always_mask_first: false  # true: the first view is always the region mask
    projector: ${budget:[192,128],[64,32],[8,8]}
    temperature: 0.1
    batch_size: ${budget:128,32,8}
    optimizer: adamw
    lr: ${budget:3e-4,3e-3,3e-4}
    lr_decay: cosine
    weight_decay: 1e-2
    epochs: ${budget:80,5,2}
    max_steps: ${budget:null,30,2}
  finetune:
    head: auto  # capsules | plain | auto: capsules, if the backbone has a feature map for them
    capsules:
      planes: ${budget:128,64,8}
      batch_norm: ${budget:false,true,true}
      data_init: ${budget:true,false,true}  # scales the convolutions on the first batch
      primary_size: 8
      class_size: 16
      routing_rounds: 3
      margins: [0.1, 0.9]
      absent_weight: 0.5
    plain_hidden: [40]
    batch_size: ${budget:64,32,8}
    lr: ${budget:1e-3,3e-3,1e-3}
    lr_decay: cosine
    warmup_steps: ${budget:100,20,2}
    weight_decay: 1e-4
    epochs: ${budget:100,10,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:accuracy,epoch,accuracy}
    blur_subjects: ${budget:false,true,true}
    patience: 10

preprocessing:
  sfreq: 128
  band: ${budget:[4,45],[1,45],[4,45]}
  ica: ${budget:true,false,false}
  window_s: 2.0

standard_search:  # what search=standard tries beside the values above
  method.finetune.lr: [3e-4]
  method.finetune.weight_decay: [0.01]
