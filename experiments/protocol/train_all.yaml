_target_: emo_ssl.data.protocols.TrainAll
seed: 0
validation_share: 0  # above 0, that share of the subjects picks the epoch and is not learnt from
