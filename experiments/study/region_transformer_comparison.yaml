title: "The region CNN-Transformer against baselines on SEED"
base: experiment=region_transformer_seed
axes:
  method: [de_linear, spectrum_linear, riemann, dgcnn, tsception, conformer, region_transformer]
  protocol: [within_subject, loso, unseen]
