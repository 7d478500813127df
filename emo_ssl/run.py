"""python -m emo_ssl.run experiment=gscl_deap data.root=~/DEAP"""

from emo_ssl.cli.command import importing
from emo_ssl.cli.launch import launch
from emo_ssl.data.building import find_files
from emo_ssl.runner.experiment import Experiment


def run(experiment: Experiment) -> None:
    for reader in experiment.pretrains_on.values():
        find_files(reader, needs_labels=False)
    if not experiment.encoder_only:
        find_files(experiment.data)

    with importing():
        from emo_ssl.runner.driver import run_experiment

    run_experiment(experiment)


if __name__ == "__main__":
    launch(run)
