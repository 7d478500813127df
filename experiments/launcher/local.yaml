_target_: emo_ssl.runner.launchers.local.Local
workers: null  # folds at a time; null: one per GPU, or else one per core
