_target_: emo_ssl.training.launchers.local.Local
workers: null  # folds at a time; null: one per GPU, or else one per core
