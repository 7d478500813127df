"""From the Hydra tree in experiments/ to a validated Experiment."""

import re
from pathlib import Path
from typing import Any, get_args

import hydra
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.runner.experiment import Budget, Experiment
from emo_ssl.runner.overrides import explained_hydra_errors, quote_text

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the tree inside the package; a checkout keeps it alongside.
CONFIG_DIR = next(folder for folder in (_PACKAGE / "experiments", _PACKAGE.parent / "experiments") if folder.is_dir())
BUDGETS = get_args(Budget)


def _for_budget(*values: Any, _root_: DictConfig) -> Any:
    return values[BUDGETS.index(_root_.budget)]


OmegaConf.register_new_resolver("budget", _for_budget, replace=True)
OmegaConf.register_new_resolver("if", lambda condition, then, otherwise: then if condition else otherwise, replace=True)


def compose_experiment(*overrides: str) -> Experiment:
    """The experiment that these command-line arguments describe."""
    return to_experiment(compose_config(*overrides))


def compose_config(*overrides: str, with_hydra: bool = False) -> DictConfig:
    with hydra.initialize_config_dir(str(CONFIG_DIR), version_base="1.3"), explained_hydra_errors():
        return hydra.compose("config", list(map(quote_text, overrides)), return_hydra_config=with_hydra)


def to_experiment(config: DictConfig) -> Experiment:
    if config.budget not in BUDGETS:
        raise UserError(f"budget={config.budget} is not valid. {did_you_mean(config.budget, BUDGETS)}")
    try:
        return Experiment.model_validate(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    except ValidationError as error:
        raise UserError(explain_invalid(error)) from error


def explain_invalid(error: ValidationError) -> str:
    """The first problem, in terms of the keys that the user typed."""
    problem = error.errors()[0]
    # The location also holds list positions and the names of a union's members.
    key = ".".join(part for part in problem["loc"] if isinstance(part, str) and part.isidentifier())
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    if problem["type"] == "missing":
        return f"{key} needs a value."
    if problem["type"] == "literal_error":
        valid = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        return f"{key}={problem['input']} is not valid. {did_you_mean(problem['input'], valid)}"
    return f"{key}={problem['input']} is not valid. {problem['msg']}."
