_target_: emo_ssl.readers.manifest.Manifest
root: null  # a .csv, .tsv or .xlsx table with one row per trial: file, subject, label
target: label  # the column that holds the classes
threshold: null  # set it if that column holds ratings; above this is high
ties: low  # a rating equal to the threshold is low, high, or left out (drop)
