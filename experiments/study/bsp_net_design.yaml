title: "BSP-Net's design choices (its table 8)"
base: experiment=bsp_net_deap
paper_seeds: 5
axes:
  variant:
    Full: ""
    No L-BRCA: method.encoder.attention=false
    Shuffled regions: method.encoder.shuffled_regions=true
    Time-block mask: method.pretrain.mask=time_block
    Random-electrode mask: method.pretrain.mask=electrodes
    k-means prototypes: method.pretrain.prototypes=kmeans
  data.target: [valence, arousal]
