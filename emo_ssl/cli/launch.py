"""Running a command under Hydra."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from emo_ssl.cli.command import short_errors
from emo_ssl.errors import UserError, first_line
from emo_ssl.runner.config_tree import CONFIG_DIR
from emo_ssl.runner.overrides import explained_hydra_errors, quote_text, refuse_endless_sweep

if TYPE_CHECKING:
    from emo_ssl.runner.experiment import Experiment


def launch(command: Callable[[Experiment], None], config_name: str = "config") -> None:
    """Call `command` with the experiment that the command line describes, or with each one of a sweep."""
    sweeping = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(sys.argv))
    sys.argv[1:] = [quote_text(argument, sweeping=sweeping) for argument in sys.argv[1:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors instead of printing them

    def job(config: DictConfig) -> None:
        from emo_ssl.runner.config import to_experiment  # --help should not wait for all the settings' classes

        overrides = HydraConfig.get().overrides.task
        if HydraConfig.get().mode == RunMode.RUN:
            with short_errors():  # before Hydra can add a line of its own
                return command(to_experiment(config, overrides))
        try:
            experiment = to_experiment(config, overrides)
            if folder := experiment.output_dir:
                experiment = experiment.model_copy(update={"output_dir": folder / experiment.folder_name})
            return command(experiment)
        except Exception as error:  # Hydra goes on in silence, and at the sweep's end raises only the first error
            cause = error if isinstance(error, UserError) else f"{type(error).__name__}: {first_line(error)}"
            print(f"Failed: {' '.join(overrides)}: {cause}", file=sys.stderr, flush=True)
            raise

    with short_errors(), explained_hydra_errors():
        refuse_endless_sweep(sys.argv[1:])
        hydra.main(str(CONFIG_DIR), config_name, version_base="1.3")(job)()


def data_found(experiments: Sequence[Experiment]) -> AbstractContextManager[None]:
    """Lets missing data fail at once, before torch loads."""
    from emo_ssl.data.building import files_found

    sources = {reader: False for experiment in experiments for reader in experiment.pretrains_on.values()}
    return files_found(sources | {experiment.data: True for experiment in experiments if not experiment.encoder_only})
