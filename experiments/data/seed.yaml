_target_: emo_ssl.readers.seed.SEED
root: null  # the download, or a folder a little above it
target: emotion  # negative, neutral, positive
features: null  # null reads Preprocessed_EEG; de_LDS or de_movingAve reads those from ExtractedFeatures
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]
