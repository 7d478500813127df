defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.Unseen
n_folds: null  # of subjects; null: one fold each
stimulus_folds: 5  # fewer if a class has fewer stimuli
