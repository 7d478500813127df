"""The run's output folder, where nothing from another run is ever overwritten."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pandas as pd

from emo_ssl.console import say
from emo_ssl.evaluation.results import MANIFEST, PREDICTIONS, RESULTS
from emo_ssl.storage import atomically, exclusively, read_json, write_json
from emo_ssl.training.callbacks import Row

_WRITTEN = (RESULTS, PREDICTIONS, "models", "inspection", ".folds", "logs", "wandb", MANIFEST)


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


@dataclass(frozen=True)
class FoldResult:
    predictions: pd.DataFrame
    scores: dict[str, float]  # empty if nothing was held out
    record: dict[str, Any]  # its entry in results.json
    history: dict[str, list[Row]]
    device: str


@dataclass(frozen=True)
class FoldFiles:
    """One fold's part of the output folder. Only that fold writes it, so workers need not take turns."""

    folder: Path
    name: str
    stamp: str

    @property
    def model(self) -> Path:
        return self.folder / "models" / self.name

    @property
    def inspection(self) -> Path:
        return self.folder / "inspection" / f"{self.name}.npz"

    @property
    def lock(self) -> Path:
        return self._result.with_suffix(".lock")

    @property
    def _result(self) -> Path:
        return self.folder / ".folds" / f"{self.name}.json"

    def save(self, result: FoldResult) -> None:
        """Call this last: it marks the fold as finished."""
        columns = {name: [column.tolist(), str(column.dtype)] for name, column in result.predictions.items()}
        with atomically(self._result) as draft:
            draft.write_text(json.dumps({"state": self._state(), "result": vars(result) | {"predictions": columns}}))

    def load(self) -> FoldResult | None:
        """None unless the fold finished under this stamp, and its files are as it left them."""
        try:
            saved = read_json(self._result)
        except (FileNotFoundError, ValueError):
            return None
        if saved["state"] != self._state():
            return None
        columns = saved["result"].pop("predictions")
        table = pd.DataFrame({name: pd.Series(values, dtype=dtype) for name, (values, dtype) in columns.items()})
        return FoldResult(table, **saved["result"])

    def _state(self) -> list[Any]:
        files = [path for path in (*sorted(self.model.glob("*")), self.inspection) if path.exists()]
        return [self.stamp, *([path.name, path.stat().st_size, path.stat().st_mtime_ns] for path in files)]
