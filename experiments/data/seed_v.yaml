_target_: emo_ssl.readers.seed_v.SEED_V
root: null  # the download, or a folder a little above it
target: emotion  # disgust, fear, sad, neutral, happy
features: null  # null reads EEG_raw; de reads EEG_DE_features
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]
