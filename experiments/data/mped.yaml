_target_: emo_ssl.readers.mped.MPED
root: null  # raw_EEG_signals, or a folder a little above it
target: emotion  # emotion (seven classes), or code (nine: also rest and the undocumented code 8)
rows: skip_mastoids  # which 62 of the 67 rows are the cap: skip_mastoids or first_62; see docs/datasets.md
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]
