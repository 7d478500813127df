# @package protocol
seed: 0                  # of the split; the training seeds do not change it
validation_share: 0.15
transductive: false      # pretraining also sees the test signals; reported as unlabelled adaptation
validate_on_test: false  # leaky: only for reproducing papers that do so
