"""From the Hydra tree in experiments/ to a validated Experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.runner.config_tree import BUDGETS, compose_config
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.search_space import Space
from emo_ssl.settings import explain_invalid, leaves


def compose_experiment(*overrides: str, config_name: str = "config") -> Experiment:
    """The experiment that these command-line arguments describe."""
    return to_experiment(compose_config(*overrides, config_name=config_name), overrides)


def to_experiment(config: DictConfig, overrides: Sequence[str]) -> Experiment:
    """`overrides` are those that made `config`."""
    if config.budget not in BUDGETS:
        raise UserError(f"budget={config.budget} is not valid. {did_you_mean(config.budget, BUDGETS)}")
    try:
        values = _resolved(config)
        search, standard = values.pop("search"), values.pop("standard_search", None)
        as_set = Experiment.model_validate(values)
        return Experiment.model_validate(as_set.config() | {"search": _search(search, standard, as_set, overrides)})
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    except ValidationError as error:
        raise UserError(explain_invalid(error)) from error


def _resolved(config: Any) -> Any:
    return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)


def _search(search: Any, standard: Any, experiment: Experiment, overrides: Sequence[str]) -> Any:
    """The `search` group with its space filled in. No search may undo a key that the user has set."""
    typed = {override.partition("=")[0].lstrip("+"): override for override in overrides}
    if not isinstance(search, dict):
        raise UserError("search takes none, standard, or a YAML file of your own.")
    if file := search.pop("file", None):
        search |= {key: value for key, value in _search_file(Path(file)).items() if f"search.{key}" not in typed}
    wants_standard = search.pop("standard", False)
    try:
        own = Space.model_validate({"space": search.get("space")}).space
    except ValidationError as error:
        raise UserError(f"search.{explain_invalid(error)}") from error
    for key in own.keys() & typed.keys():
        raise UserError(f"The search chooses {key}, which would undo {typed[key]}. Leave out one of the two.")
    if not wants_standard:
        return search
    if not isinstance(standard, dict):
        raise UserError("This method's file has no standard_search. Add one, or give search= a file of your own.")
    # The method's own value comes first, and so wins a tie.
    as_set = dict(leaves(experiment.config()))
    space = {key: [as_set.get(key), *others] for key, others in leaves(standard) if key not in typed}
    return search | {"space": space | own}


def _search_file(path: Path) -> dict[str, Any]:
    if str(path) in ("none", "standard"):  # beside a file, in a sweep
        return {"standard": str(path) == "standard"}
    try:
        content = OmegaConf.load(path.expanduser())
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read search={path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, DictConfig) or not content.get("space"):
        raise UserError(f"{path} has no space. Write its keys under `space:`, as docs/search.md shows.")
    return _resolved(content)
