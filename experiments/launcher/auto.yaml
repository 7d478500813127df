_target_: emo_ssl.runner.launchers.local.Auto
workers: null  # folds at a time; null: as many as pay, and fit in memory
