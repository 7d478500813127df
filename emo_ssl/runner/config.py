"""From the Hydra tree in experiments/ to a validated Experiment."""

import os
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, get_args

import hydra
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.runner.experiment import Budget, Experiment
from emo_ssl.runner.overrides import explained_hydra_errors, parsed, quote_text
from emo_ssl.runner.search_space import Space
from emo_ssl.settings import explain_invalid, leaves

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the tree inside the package; a checkout keeps it alongside.
CONFIG_DIR = next(folder for folder in (_PACKAGE / "experiments", _PACKAGE.parent / "experiments") if folder.is_dir())
BUDGETS = get_args(Budget)


def _for_budget(*values: Any, _root_: DictConfig) -> Any:
    return values[BUDGETS.index(_root_.budget)]


OmegaConf.register_new_resolver("budget", _for_budget, replace=True)
OmegaConf.register_new_resolver("if", lambda condition, then, otherwise: then if condition else otherwise, replace=True)


def compose_experiment(*overrides: str, config_name: str = "config") -> Experiment:
    """The experiment that these command-line arguments describe."""
    return to_experiment(compose_config(*overrides, config_name=config_name), overrides)


def compose_config(*overrides: str, with_hydra: bool = False, config_name: str = "config") -> DictConfig:
    """Merging the files takes Hydra 50 ms, so the runs of a study that choose the same files share one merge."""
    arguments = tuple(map(quote_text, overrides))
    with explained_hydra_errors():
        if with_hydra or any(argument.lstrip("+~").startswith("hydra") for argument in arguments):
            return _compose(config_name, arguments, with_hydra)  # its search path may bring more files and groups
        groups = tuple(argument for argument in arguments if not _as_value(argument))
        edits = sum(file.stat().st_mtime_ns for file in CONFIG_DIR.rglob("*.yaml"))
        config = deepcopy(_merged(config_name, groups, edits))
        ConfigLoaderImpl._apply_overrides_to_config(list(filter(None, map(_as_value, arguments))), config)
        return config


def _compose(config_name: str, arguments: Sequence[str], with_hydra: bool = False) -> DictConfig:
    running = GlobalHydra.instance().hydra  # of our command or the user's own, beside which Hydra starts no second one
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
            return hydra.compose(config_name, list(arguments), return_hydra_config=with_hydra)
    finally:
        GlobalHydra.instance().hydra = running


@cache
def _merged(config_name: str, groups: tuple[str, ...], edits: int) -> DictConfig:
    """`edits` changes with any of the files, which a notebook then reads again."""
    return _compose(config_name, groups)


def _as_value(argument: str) -> Override | None:
    """None if it chooses a group's file, or if Hydra will refuse it."""
    override = parsed(argument)
    if override is None or override.is_sweep_override():
        return None
    is_group = os.path.isdir(CONFIG_DIR / override.key_or_group)  # noqa: PTH112, since Path raises on a long name
    return None if is_group and not isinstance(override.value(), dict) else override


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
