"""The Hydra tree in experiments/. It imports little, so that --help and a misspelt key are answered at once."""

import os
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

import hydra
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from emo_ssl.runner.overrides import explained_hydra_errors, parsed, quote_text

Budget = Literal["paper", "quick", "smoke"]
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the tree inside the package; a checkout keeps it alongside.
CONFIG_DIR = next(folder for folder in (_PACKAGE / "experiments", _PACKAGE.parent / "experiments") if folder.is_dir())
BUDGETS = get_args(Budget)


def _for_budget(*values: Any, _root_: DictConfig) -> Any:
    return values[BUDGETS.index(_root_.budget)]


OmegaConf.register_new_resolver("budget", _for_budget, replace=True)
OmegaConf.register_new_resolver("if", lambda condition, then, otherwise: then if condition else otherwise, replace=True)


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
