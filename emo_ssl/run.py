"""python -m emo_ssl.run experiment=gscl_deap data.root=~/DEAP"""

from emo_ssl.cli.launch import launch
from emo_ssl.runner.experiment import Experiment


def run(experiment: Experiment) -> None:
    experiment.data.catalog()  # missing data should not have to wait for torch to load

    from emo_ssl.runner.driver import run_experiment

    run_experiment(experiment)


if __name__ == "__main__":
    launch(run)
