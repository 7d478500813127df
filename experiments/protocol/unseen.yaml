defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.Unseen
n_folds: null  # of subjects; null: one fold each
stimulus_folds: 5  # fewer if a class has fewer stimuli
every_trial: false  # true: each subject is tested on every share of the stimuli in turn, in as many times the folds
pretrain_folds: null  # k: the folds share k encoders, each blind to its own test subjects and stimuli
