_target_: emo_ssl.data.protocols.TrainAll
seed: 0
validation_share: 0.15
