# Each fold and seed is one job with these resources, and with `devices` GPUs.
_target_: emo_ssl.runner.launchers.slurm.Slurm
partition: null
cpu_partition: null  # where to prepare the data without holding a GPU
account: null
gpu_type: null       # as in --gres=gpu:a100:1
cpus: 4
memory_gb: null      # null: the cluster's default
hours: 12            # at this limit a job is requeued, and continues
requeues: 20         # how often
workers: 32          # jobs at a time
setup: []            # shell lines to run first: launcher.setup='["module load cuda"]'
sbatch: {}           # any other option: +launcher.sbatch.qos=long
executor: slurm      # local: submitit's stand-in for a cluster, which starts all jobs here at once
