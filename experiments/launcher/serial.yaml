_target_: emo_ssl.training.launchers.base.Serial
