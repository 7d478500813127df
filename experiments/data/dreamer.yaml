_target_: emo_ssl.readers.dreamer.DREAMER
root: null  # DREAMER.mat, or a folder a little above it
target: valence  # valence, arousal, dominance, or quadrant (valence x arousal: four classes)
threshold: 3  # ratings are whole numbers from 1 to 5; above this is high; median takes each person's own
ties: low  # a rating equal to the threshold is low, high, or left out (drop); this can swap the majority class
neutral: null  # a band of ratings to leave out, such as [3,3], both ends included
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]
