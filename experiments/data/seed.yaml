_target_: emo_ssl.readers.seed.SEED
root: null  # the download, or a folder a little above it
target: emotion  # negative, neutral, positive
features: null  # null reads Preprocessed_EEG; de_LDS or de_movingAve reads those from ExtractedFeatures
