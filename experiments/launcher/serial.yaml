_target_: emo_ssl.runner.launchers.base.Serial
