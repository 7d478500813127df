# @package _global_
method:
  _target_: emo_ssl.methods.hyperbolic.Hyperbolic
  training: pipeline  # pipeline | finetune | scratch | probe | supervised_probe | random_probe
  filters:            # a window has spatial x temporal DE features
    spatial: ${budget:16,16,3}
    temporal: ${budget:16,16,2}
    length_s: 0.3
    band_passes: ${budget:false,true,false}  # the temporal filters start as such
    whitened: false   # true: adds the spectrum of the whitened window
  pretrain:
    window_s: ${budget:5,2,1}
    stride_s: ${budget:2,1,1}
    clips: ${budget:28,28,4}  # per subject and batch
    pool_s: 0.15
    stratified_norms: [input, pooled, output]
    geometry: poincare  # poincare | cosine | free_radius
    curvature: 0.1
    max_norm: 2.0       # of a tangent vector under free_radius; under poincare all have norm 1
    temperature: 0.07
    label_weight: ${budget:0.1,1.0,0.1}  # of the cross-entropy; 0 withholds the labels from pretraining
    head_width: ${budget:256,64,8}
    lr: ${budget:7e-4,5e-3,7e-4}
    weight_decay: 0.015
    lr_decay: ${budget:cosine_restarts,cosine,cosine_restarts}
    lr_period: 26
    epochs: ${budget:80,8,2}
    min_steps: ${budget:20,null,null}
    max_steps: ${budget:null,30,2}  # null: every pair of subjects
    validation_steps: ${budget:32,4,1}
    patience: 30
  running_decay: 0.99     # 1: training statistics only, so no running normalisation
  trial_order: each_last  # each_last: no order matters | shuffled | presented, which gives away the label
  lds:
    mode: whole_trial     # whole_trial | causal | none
    process_noise: 1e-4
    observation_noise: 1.0
    start_variance: 0.01  # around the trial's mean, under whole_trial
  classify:
    hidden: [30, 30]
    dropout: 0.2
    batch_size: ${budget:256,64,16}
    lr: ${budget:5e-4,3e-3,5e-4}
    weight_decay: 0.025
    lr_decay: ${budget:halve,cosine,halve}
    lr_period: 30
    epochs: ${budget:100,15,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:accuracy,epoch,accuracy}
    blur_subjects: ${budget:false,true,true}
    patience: 30

preprocessing:
  band: ${budget:null,[1,45],null}
  window_s: ${budget:1.0,2.0,1.0}  # one feature vector and one prediction each

standard_search:  # what search=standard tries beside the values above
  method.classify.lr: [1e-2]
  method.classify.weight_decay: [0.1]
