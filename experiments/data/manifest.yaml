_target_: emo_ssl.readers.manifest.Manifest
root: null  # a .csv, .tsv or .xlsx table with one row per trial: file, subject, label
markers: null  # a table of the markers at which trials begin; root then needs only file and subject
ratings: null  # a table that is joined to the trials on subject, stimulus and any session
target: label  # the column that holds the classes or ratings, or quadrant (valence x arousal: four classes)
threshold: null  # for ratings: above this is high; median takes each person's own
ties: low  # a rating equal to the threshold is low, high, or left out (drop)
neutral: null  # a band of ratings to leave out, such as [4,6], both ends included
as_classes: false  # true if each number in the target column is a class, not a rating
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]

# For files that do not say these, or say them wrongly:
montage: null  # one of MNE's built-in montages, such as biosemi64, or a file of positions
channels: null  # the sites of the EEG channels, in order, such as [Fp1,Fp2,C3,C4]
unit: null  # V, mV, uV or nV
sfreq: null  # Hz
