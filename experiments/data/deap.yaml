_target_: emo_ssl.readers.deap.DEAP
root: null  # the download, or a folder a little above it
target: valence  # valence, arousal, dominance, liking, or quadrant (valence x arousal: four classes)
threshold: 5  # ratings run from 1 to 9; above this is high
ties: low  # a rating equal to the threshold is low, high, or left out (drop)
release: auto  # preprocessed (.dat, .mat) or original (.bdf); auto prefers preprocessed
