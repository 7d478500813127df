"""Argument types for the commands that do not use Hydra."""

from pathlib import Path


def user_path(text: str) -> Path:
    return Path(text).expanduser()
