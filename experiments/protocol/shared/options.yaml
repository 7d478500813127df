# @package protocol
seed: 0                  # of the split; the training seeds do not change it
validation_share: 0.15
transductive: false      # pretraining also sees the test signals; reported as unlabelled adaptation
calibration_trials: 0    # k: each test subject's first k trials of each class calibrate the model; the rest test it
calibration_labels: true # false: the calibration fixes the person's statistics, and keeps the shared read-out
validate_on_test: false  # leaky: only for reproducing papers that do so
