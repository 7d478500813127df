defaults:
  - shared/options
  - _self_

_target_: emo_ssl.data.protocols.WithinSubject
n_folds: null  # null: the dataset's standard split, or else 5 folds
pool_sessions: false  # true: one model per subject, not per session
