# Needs data, such as data=bids data.root=~/study data.target=trial_type. Any method may replace de_linear.
title: Accuracy against the number of calibration trials
base: method=de_linear protocol=subject_kfold
curve: protocol.calibration_trials
axes:
  calibration:
    None: protocol.calibration_labels=false
    Statistics: protocol.calibration_labels=false alignment=embedding
    Read-out: protocol.calibration_labels=true
    Statistics and read-out: protocol.calibration_labels=true alignment=embedding
  protocol.calibration_trials: [1, 2, 4, 6]
