# Needs data.root: the table of trials that docs/real-eeg.md writes.
title: Rest against mental arithmetic in 36 people
base: >-
  data=manifest protocol=subject_kfold protocol.n_folds=6 budget=quick
  preprocessing.sfreq=128 preprocessing.window_s=2
axes:
  run:
    de_linear: method=de_linear
    spectrum_linear: method=spectrum_linear
    riemann: method=riemann
    auto: method=auto
    eegnet: method=eegnet
    dgcnn: method=dgcnn
    tsception: method=tsception
    conformer: method=conformer
    dann: method=dann
    simclr: method=simclr
    region_transformer: method=region_transformer
    clisa: method=clisa
    hyperbolic: method=hyperbolic
    sgmc: method=sgmc
    gscl: method=gscl
    gscl, scratch: method=gscl method.training=scratch
    bsp_net: method=bsp_net
    bsp_net, scratch: method=bsp_net method.training=scratch

    gscl, 10 % of labels: method=gscl label_fraction=0.1
    gscl, scratch, 10 % of labels: method=gscl method.training=scratch label_fraction=0.1
    bsp_net, 10 % of labels: method=bsp_net label_fraction=0.1
    bsp_net, scratch, 10 % of labels: method=bsp_net method.training=scratch label_fraction=0.1

    hyperbolic, scaled: method=hyperbolic preprocessing.normalize=electrode
    bsp_net, scaled: method=bsp_net preprocessing.normalize=electrode
    gscl, scratch, scaled, 3 seeds: method=gscl method.training=scratch preprocessing.normalize=electrode seeds=[0,1,2]
    gscl, scratch, scaled, shuffled labels: >-
      method=gscl method.training=scratch preprocessing.normalize=electrode control=shuffled_labels

    de_linear, aligned: method=de_linear alignment=embedding
    auto, aligned: method=auto alignment=embedding
    region_transformer, aligned: method=region_transformer alignment=embedding
    hyperbolic, unsmoothed, aligned: method=hyperbolic method.running_decay=1 method.lds.mode=none alignment=embedding
    bsp_net, scaled, aligned: method=bsp_net preprocessing.normalize=electrode alignment=embedding
    gscl, scratch, scaled, aligned, 3 seeds: >-
      method=gscl method.training=scratch preprocessing.normalize=electrode seeds=[0,1,2] alignment=embedding
