title: "BSP-Net against baselines (its table 3)"
# As in the paper, every method gets BSP-Net's preprocessing.
base: >-
  experiment=bsp_net_deap preprocessing.sfreq=128 preprocessing.band=[4,45] preprocessing.window_s=2
  preprocessing.ica=${budget:true,false,false}
paper_seeds: 5
axes:
  method:
    de_linear: method=de_linear
    spectrum_linear: method=spectrum_linear
    riemann: method=riemann
    eegnet: method=eegnet
    dgcnn: method=dgcnn
    tsception: method=tsception
    conformer: method=conformer
    simclr: method=simclr
    bsp_net: method=bsp_net
    de_linear, aligned: method=de_linear alignment=embedding  # the baseline for methods that adapt
    dann: method=dann
    clisa: method=clisa
  data.target: [valence, arousal]
