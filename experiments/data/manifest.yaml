_target_: emo_ssl.readers.manifest.Manifest
root: null  # a .csv, .tsv or .xlsx table with one row per trial: file, subject, label
target: label  # the column that holds the classes
threshold: null  # set it if that column holds ratings; above this is high
ties: low  # a rating equal to the threshold is low, high, or left out (drop)

# For files that do not say these, or say them wrongly:
montage: null  # one of MNE's built-in montages, such as biosemi64, or a file of positions
channels: null  # the sites of the EEG channels, in order, such as [Fp1,Fp2,C3,C4]
unit: null  # V, mV, uV or nV
sfreq: null  # Hz
