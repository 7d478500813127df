title: "BSP-Net's losses and head (its table 7, figures 5 and 8)"
base: experiment=bsp_net_deap
paper_seeds: 5
axes:
  variant:
    Both losses, capsules: ""
    Both losses, plain head: method.finetune.head=plain
    MBRM alone: method.pretrain.brpc_weight=0
    BRPC alone: method.pretrain.mbrm_weight=0
    No pretraining, capsules: method.training=scratch
    No pretraining, plain head: method.training=scratch method.finetune.head=plain
  data.target: [valence, arousal]
