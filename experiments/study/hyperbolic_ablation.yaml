title: "The hyperbolic pipeline's geometry and stages"
base: experiment=hyperbolic_mped
axes:
  variant:
    Full: ""
    Cosine: method.pretrain.geometry=cosine
    # The ball's distance changes about twice as fast as cosine, which acts as a lower temperature.
    Cosine at half the temperature: method.pretrain.geometry=cosine method.pretrain.temperature=0.035
    Free radius: method.pretrain.geometry=free_radius
    No labels in pretraining: method.pretrain.label_weight=0
    No pretraining: method.pretrain.epochs=0
    No running normalisation: method.running_decay=1
    Causal LDS: method.lds.mode=causal
    No LDS: method.lds.mode=none
