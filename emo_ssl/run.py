"""python -m emo_ssl.run experiment=gscl_deap data.root=~/DEAP"""

import sys

from emo_ssl.cli.command import importing, short_errors
from emo_ssl.cli.launch import launch
from emo_ssl.data.building import find_files
from emo_ssl.runner.experiment import Experiment

DRY_RUN = "--dry-run"


def run(experiment: Experiment) -> None:
    _find_data(experiment)
    with importing():
        from emo_ssl.runner.driver import run_experiment

    run_experiment(experiment)


def main(config_name: str = "config") -> None:
    if DRY_RUN not in sys.argv:
        launch(run, config_name)
        return
    sys.argv[1:] = [argument for argument in sys.argv[1:] if argument != DRY_RUN]  # Hydra refuses unknown options
    experiments: list[Experiment] = []
    launch(experiments.append, config_name)
    with short_errors():
        for experiment in experiments:
            _find_data(experiment)
        if experiments:  # --help and --cfg compose none
            with importing():
                from emo_ssl.runner.dry_run import dry_run

            dry_run([(str(experiment.output_folder), experiment) for experiment in experiments], together=False)


def _find_data(experiment: Experiment) -> None:
    for reader in experiment.pretrains_on.values():
        find_files(reader, needs_labels=False)
    if not experiment.encoder_only:
        find_files(experiment.data)


if __name__ == "__main__":
    main()
