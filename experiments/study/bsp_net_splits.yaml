title: "BSP-Net under four splits (its table 5)"
base: experiment=bsp_net_deap
paper_seeds: 5
axes:
  split:
    Unseen subject: ""
    Unseen subject, transductive: protocol.transductive=true
    Trials, within subject: protocol=within_subject
    Windows, within subject: protocol=window_split protocol.per_subject=true
  data.target: [valence, arousal]
