"""Where folds run: in this process, on this machine's GPUs or cores, or on Slurm. See docs/scaling.md."""
