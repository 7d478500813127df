"""Self-supervised EEG emotion recognition, leak-free by default. docs/api.md shows these names in use."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the commands start without torch.
_MODULES = {
    "errors": ["UserError"],
    "recipes": ["recipe"],
    "runner.config": ["compose_experiment"],
    "runner.driver": ["run_experiment", "pretrain_encoder"],
    "inference.model": ["Model"],
    "inference.stream": ["Stream"],
    "data.datamodules": [
        *("DEAPDataModule", "DREAMERDataModule", "SEEDDataModule", "MPEDDataModule"),
        *("SEEDIVDataModule", "SEEDVDataModule", "FACEDDataModule"),
        *("ManifestDataModule", "BIDSDataModule", "SyntheticDataModule"),
    ],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'emo_ssl' has no attribute '{name}'")
    return getattr(import_module(f"emo_ssl.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
