"""python -m emo_ssl.run experiment=gscl_deap data.root=~/DEAP"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from emo_ssl.cli.command import importing, short_errors
from emo_ssl.cli.launch import data_found, launch

if TYPE_CHECKING:
    from emo_ssl.runner.experiment import Experiment

DRY_RUN = "--dry-run"


def run(experiment: Experiment) -> None:
    with data_found([experiment]):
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
    with short_errors(), data_found(experiments):
        if experiments:  # --help and --cfg compose none
            with importing():
                from emo_ssl.runner.dry_run import dry_run

            dry_run([(str(experiment.output_folder), experiment) for experiment in experiments], together=False)


if __name__ == "__main__":
    main()
