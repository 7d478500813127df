_target_: emo_ssl.readers.synthetic.Synthetic
target: emotion       # emotion (fixed by the stimulus) | valence | arousal | quadrant (random for each subject and trial)
n_subjects: 12
n_sessions: 1
n_stimuli: 15
n_classes: 3          # of `emotion`, up to 9
seconds: 12
extra_seconds: 0      # stimuli last up to this much longer
missing: 0.0          # share of trials left out
cap: dreamer          # dreamer (14) | 10-20 (19) | deap (32) | seed (62) | a list of electrode names
sfreq: 128
class_effect: 1.0     # 0: the signals say nothing of the class
stimulus_effect: 1.0  # 0: nothing is shared between people who saw the same stimulus
seed: 0
electrodes: null  # keep only these, such as [F3,F4,T7,T8]
exclude_subjects: []  # leave these out, such as [3,17]
