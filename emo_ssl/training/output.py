"""The run's output folder, where nothing from another run is ever overwritten."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from emo_ssl.console import say
from emo_ssl.storage import exclusively, read_json, write_json

MANIFEST = "run.json"  # present from the start, so it also marks a run that has not finished
_WRITTEN = ("results.json", "predictions.csv", "models", "inspection", "logs", "wandb", MANIFEST)


@contextmanager
def claim(folder: Path, identity: str, config: dict[str, Any]) -> Iterator[None]:
    """Hold `folder` for the run with this identity. Another run's files move to previous/."""
    with exclusively(folder / ".lock", f"writing to {folder}"):
        present = [folder / name for name in _WRITTEN if (folder / name).exists()]
        if present and _identity_in(folder) != identity:
            (folder / "previous").mkdir(exist_ok=True)
            aside = Path(mkdtemp(prefix=time.strftime("%Y-%m-%d_%H-%M-%S_"), dir=folder / "previous"))
            aside.chmod(folder.stat().st_mode)
            for path in present:
                path.rename(aside / path.name)
            say(f"{folder} held a run with other settings, data or code. It is now in {aside}")
        write_json(folder / MANIFEST, {"identity": identity, "config": config})
        yield


def _identity_in(folder: Path) -> str | None:
    try:
        return read_json(folder / MANIFEST)["identity"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
