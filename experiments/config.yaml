# Any key here can be set on the command line: python -m emo_ssl.run data=deap data.root=~/DEAP
defaults:
  - _self_
  - method: gscl
  - backbone: null  # the method's own
  - data: deap
  - data@source: null
  - protocol: auto
  - search: none
  - launcher: auto
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: null            # groups the runs in W&B; by default <method>_<data>
budget: paper         # paper | quick | smoke: picks from each ${budget:paper,quick,smoke} in the method's file
seeds: [0]
folds: null           # all
label_fraction: 1.0   # share of the training and validation labels
label_unit: window    # window | trial: how that share is drawn
control: none         # none | shuffled_labels | shuffled_stimuli
alignment: none       # none | zscore | euclidean | embedding: rescale each person's session by its own unlabelled data
align_on: null        # a class, such as rest: take a session's statistics from its trials alone, to calibrate on it later
encoder: null         # a saved model, whose encoder is fine-tuned instead of pretraining one
sources: {}           # more datasets to pretrain on: +data@sources.NAME=seed sources.NAME.root=~/SEED
source_balance: 0.5   # of their batches: 0 in proportion to their sizes, 0.5 to the square roots, 1 equal
encoder_only: false   # what python -m emo_ssl.pretrain sets

search:               # settings that each fold chooses on its training side; see docs/search.md
  space: {}           # search=standard takes the method's own, and search=FILE.yaml yours
  n_folds: 3          # inner folds
  n_trials: 20        # of a space with a range; lists alone are tried in every combination
  metric: accuracy    # accuracy | balanced_accuracy

preprocessing:        # each method brings its own values; see docs/preprocessing.md
  bad_data: repair    # repair | keep: interpolate bad electrodes, and leave out windows that touch bad stretches
  context_s: null
  notch: null
  sfreq: null
  band: null
  reference: null
  crop: null
  ica: false
  reject_uv: null
  baseline: none
  normalize: none
  features: signals
  bands: [[1, 4], [4, 8], [8, 14], [14, 31], [31, 50]]
  window_s: 1.0
  stride_s: null
  max_rejected: 0.5

accelerator: auto     # auto | cpu | cuda | mps
precision: auto       # auto | float32 | bf16: auto takes bf16 where the hardware has it and the stage gains
devices: 1            # GPUs or CPU processes that share one pretraining; for folds side by side, see launcher
compile: auto         # auto | true | false: torch.compile each training step; auto does so for long stages on a GPU
data_on_device: true  # keep the data in GPU memory where they fit
recompute: auto       # auto | true | false: compute activations twice instead of keeping them; auto where memory is short
trainer:              # passed to Lightning's Trainer in every stage; add others with +, see docs/running.md
  gradient_clip_val: null
  accumulate_grad_batches: null
callbacks: null       # +callbacks.lr._target_=lightning.pytorch.callbacks.LearningRateMonitor

logger: wandb         # wandb | csv | none
wandb:
  mode: offline       # offline | online
  project: emo_ssl
  entity: null

output_dir: null      # by default runs/<name>-<digest of the settings>
cache_dir: cache

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${cache_dir}/sweeps/${now:%Y-%m-%d_%H-%M-%S}
  help:
    template: |-
      EEG emotion recognition. Choose from the groups below, then set any key as key=value.

        python -m emo_ssl.run experiment=gscl_deap data.root=~/DEAP
        python -m emo_ssl.run method=gscl data=synthetic budget=quick
        python -m emo_ssl.prepare data=seed data.root=~/SEED
        python -m emo_ssl.run -m experiment=gscl_deap data.root=~/DEAP data.target=valence,arousal

      --dry-run trains nothing, and forecasts each stage's memory and time on this hardware.

      == Groups ==
      $APP_CONFIG_GROUPS
      == Keys, for the groups chosen ==
      $CONFIG
