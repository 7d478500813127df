_target_: emo_ssl.readers.deap.DEAP
root: null  # the download, or a folder a little above it
target: valence  # valence, arousal, dominance, liking, or quadrant (valence x arousal: four classes)
threshold: 5  # ratings run from 1 to 9; above this is high; median takes each person's own
ties: low  # a rating equal to the threshold is low, high, or left out (drop)
neutral: null  # a band of ratings to leave out, such as [4,6], both ends included
release: auto  # preprocessed (.dat, .mat) or original (.bdf); auto prefers preprocessed
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]
