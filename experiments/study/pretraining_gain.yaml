# The papers' premise holds here: everyone who sees a stimulus has the same response to it, and the same emotion.
title: What pretraining gains with 5 % of the labels, on synthetic EEG
base: >-
  data=synthetic data.seed=2 data.n_subjects=15 data.n_stimuli=90 data.n_classes=9 data.seconds=2 data.class_effect=3
  protocol=unseen protocol.n_folds=3 label_fraction=0.05 budget=quick preprocessing.window_s=1 precision=float32
axes:
  training:
    From scratch: method.training=scratch
    Pretrained: ""
  method:
    gscl: method=gscl
    bsp_net: method=bsp_net
    hyperbolic: >-
      method=hyperbolic method.pretrain.label_weight=0.1 method.pretrain.lr=2e-2 method.pretrain.epochs=5
      method.pretrain.pool_s=0.3
