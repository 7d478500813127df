"""The run's output folder, where nothing from another run, or of the user's, is ever overwritten."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from emo_ssl.console import say
from emo_ssl.evaluation.results import HISTORY, MANIFEST, PREDICTIONS, RESULTS
from emo_ssl.inference.model import CARD, WEIGHTS
from emo_ssl.outputs import Outputs
from emo_ssl.storage import read_json, write_file, write_json
from emo_ssl.training.callbacks import Row

_FOLD = "seed[0-9]*_fold[0-9]*"
_WRITTEN = (
    *(RESULTS, PREDICTIONS, f"inspection/{_FOLD}.npz", f"logs/{_FOLD}.csv", f".folds/{_FOLD}.*"),
    *(f"models/{_FOLD}/{name}" for name in (CARD, WEIGHTS, HISTORY)),
    *(f"wandb/{pattern}" for name in (_FOLD, "summary") for pattern in (f"*run-*-{name}-*", f"{name}.*done")),
    MANIFEST,  # last, so that it vouches for the rest if the moving is cut short
)


@contextmanager
def claim(folder: Path, identity: str, config: dict[str, Any]) -> Iterator[None]:
    """Hold `folder` for the run with this identity. Another run's files move to previous/."""
    outputs = Outputs(folder, "run", "output_dir")
    with outputs.held():
        earlier = outputs.claim(MANIFEST, ("identity", "config"), _WRITTEN)
        with outputs.rewriting(RESULTS, PREDICTIONS):
            if earlier and earlier["identity"] != identity:
                aside = outputs.set_aside(_WRITTEN)
                say(f"{folder} held a run with other settings, data or code. It is now in {aside}", always=True)
            write_json(folder / MANIFEST, {"identity": identity, "config": config})
            yield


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
        saved = {"state": self._state(), "result": vars(result) | {"predictions": columns}}
        write_file(self._result, json.dumps(saved).encode())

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
