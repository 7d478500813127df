# The strictest that the design allows: unseen, else subject_kfold, and with one or two subjects, held-out trials.
defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.Auto
n_folds: null  # null: 5, or as many as the data allow
every_trial: false  # true: where stimuli are held out, each subject is tested on all of them in turn
pretrain_folds: null  # k: the folds share k encoders, each blind to its own test data
