# @package _global_
method:
  _target_: emo_ssl.methods.baselines.Auto

preprocessing:
  features: ${if:${oc.select:data.features,null},de,signals}  # DE where the dataset's ready-made features are read
  band: [1, 45]
  window_s: 2.0

standard_search: {}  # it tunes itself
