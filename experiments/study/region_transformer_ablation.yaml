title: "The region CNN-Transformer's parts"
base: experiment=region_transformer_seed
axes:
  variant:
    Full: ""
    CNN branch alone: method.network.branches=cnn
    Transformer branch alone: method.network.branches=transformer
    Concatenation: method.network.branches=concatenation
    Mean fusion: method.network.fusion=mean
    No region loss: method.region_loss_weight=0
    Shared weights: method.network.shared_weights=true
    One flat region: method.network.regions=flat
    Shuffled regions: method.network.regions=shuffled
