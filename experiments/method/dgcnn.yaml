# @package _global_
method:
  _target_: emo_ssl.methods.baselines.DGCNN
  network:
    polynomials: 2              # K
    width: ${budget:64,16,4}    # features per electrode after the graph convolution
    hidden: ${budget:256,64,8}
    dropout: 0.5
  penalty: 0.01                 # on the sum of the parameter tensors' L2 norms
  train:
    batch_size: ${budget:32,64,16}
    lr: ${budget:1.5e-3,5e-3,1.5e-3}
    lr_decay: ${budget:none,cosine,none}
    weight_decay: 0.0
    epochs: ${budget:80,20,2}
    min_steps: ${budget:20,10,null}
    max_steps: ${budget:null,50,2}
    monitor: ${budget:accuracy,epoch,accuracy}
    blur_subjects: ${budget:false,true,true}
    patience: null

preprocessing:
  features: de
  window_s: ${budget:1.0,2.0,1.0}

standard_search:  # what search=standard tries beside the values above
  method.train.lr: [5e-4]
  method.penalty: [0.05]
