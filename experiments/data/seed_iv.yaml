_target_: emo_ssl.readers.seed.SEED_IV
root: null  # the download, or a folder a little above it
target: emotion  # neutral, sad, fear, happy
features: null  # null reads eeg_raw_data; de_LDS or de_movingAve reads those from eeg_feature_smooth
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]
