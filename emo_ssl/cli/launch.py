"""Running a command under Hydra."""

import os
import sys
from collections.abc import Callable

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from emo_ssl.cli.command import short_errors
from emo_ssl.runner.config import CONFIG_DIR, to_experiment
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.overrides import explained_hydra_errors, quote_text, refuse_endless_sweep


def launch(command: Callable[[Experiment], None], config_name: str = "config") -> None:
    """Call `command` with the experiment that the command line describes, or with each one of a sweep."""
    sweeping = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(sys.argv))
    sys.argv[1:] = [quote_text(argument, sweeping=sweeping) for argument in sys.argv[1:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors instead of printing them

    def job(config: DictConfig) -> None:
        overrides = HydraConfig.get().overrides.task
        if HydraConfig.get().mode == RunMode.RUN:
            with short_errors():  # before Hydra can add a line of its own
                return command(to_experiment(config, overrides))
        experiment = to_experiment(config, overrides)
        if experiment.output_dir:
            experiment = experiment.model_copy(update={"output_dir": experiment.output_dir / experiment.folder_name})
        return command(experiment)

    with short_errors(), explained_hydra_errors():
        refuse_endless_sweep(sys.argv[1:])
        hydra.main(str(CONFIG_DIR), config_name, version_base="1.3")(job)()
