_target_: emo_ssl.readers.faced.FACED
root: null  # the download, or a folder a little above it
target: emotion  # emotion (nine classes), or valence (negative and positive, without the neutral clips)
features: null  # null reads Processed_data; de reads EEG_Features/DE
rows: reordered  # as distributed; as_recorded if the first cohort still has its mastoids in rows 17 and 18
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]
