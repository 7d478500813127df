# Needs data, such as data=bids data.root=~/study data.target=trial_type. Any method may replace de_linear.
title: Accuracy against k, the calibration trials of each class
base: method=de_linear protocol=subject_kfold
curve: k
axes:
  calibration:
    None: protocol.calibration_labels=false
    Statistics: protocol.calibration_labels=false alignment=embedding
    Read-out: protocol.calibration_labels=true
    Statistics and read-out: protocol.calibration_labels=true alignment=embedding
  k:
    "1": protocol.calibration_trials=1
    "2": protocol.calibration_trials=2
    "4": protocol.calibration_trials=4
    "6": protocol.calibration_trials=6
