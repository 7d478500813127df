"""A finished run, reduced to what a report needs, so that hundreds fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile
from zlib import error as DecompressionError

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from emo_ssl.errors import UserError
from emo_ssl.evaluation.results import (
    FORMAT_VERSION,
    HISTORY,
    PREDICTIONS,
    RESULTS,
    TEXT_COLUMNS,
    Level,
    Published,
    Results,
    by_trial,
)
from emo_ssl.evaluation.statistics import Tally
from emo_ssl.fingerprint import digest
from emo_ssl.reporting.wording import HELD_OUT, Note, notes_of
from emo_ssl.storage import read_csv, read_json

History = dict[str, list[dict[str, float]]]  # each stage's epochs
Papers = Callable[[Results], Published | None]  # only the runner can tell whether a run has a paper's settings
_CUT_TRIALS = ("clip_split", "window_split")


class Unusable(UserError):
    """A file that a report has to do without. The message completes a sentence that names its folder."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a damaged file raises into Unusable."""
    try:
        yield
    except FileNotFoundError as error:
        raise Unusable(f"damaged: {name} is missing") from error
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise Unusable(f"damaged: {name}: {place} {problem['msg'].lower()}") from error
    except (OSError, EOFError, ValueError, LookupError, TypeError, BadZipFile, DecompressionError) as error:
        raise Unusable(f"damaged: {name} cannot be read ({type(error).__name__})") from error


def read_versioned(path: Path, known_version: int) -> dict[str, Any]:
    content = read_json(path)
    if content["format_version"] > known_version:
        raise Unusable(f"{path.name} has the newer format {content['format_version']}; upgrade emo_ssl to read it")
    return content


@dataclass(frozen=True, eq=False)
class FinishedRun:
    folder: Path
    results: Results
    tallies: dict[str, Tally]  # per window and per trial
    confusion: np.ndarray  # (true, predicted) windows, over all seeds
    split: str  # equal for runs that tested the same trials of the same data, with the same labels, in the same folds
    published: Published | None

    @classmethod
    def load(cls, folder: Path, papers: Papers | None = None) -> Self:
        if not (folder / RESULTS).exists():
            state = "unfinished" if folder.exists() else "not started"
            raise Unusable(f"{state}; repeat its command to finish it")
        with reading(RESULTS):
            content = read_versioned(folder / RESULTS, FORMAT_VERSION)
            if content["metrics"] is None:
                raise Unusable("nothing was held out, so there is no test score")
            results = Results.model_validate(content)
        with reading(PREDICTIONS):
            table = read_csv(folder / PREDICTIONS, TEXT_COLUMNS)
            tally = Tally.of(table, content)
            scores = results.metrics.window
            if len(table) != scores.n * len(scores.per_seed) or abs(tally.accuracy - scores.accuracy) > 1e-6:
                raise Unusable(f"damaged: {PREDICTIONS} does not give the accuracy in {RESULTS}")
            tallies = {"window": tally, "trial": Tally.of(by_trial(table, results.classes), content)}
            confusion, split = _confusion(table, results.classes), _split(table, results)
        return cls(folder, results, tallies, confusion, split, papers(results) if papers else None)

    @property
    def scores(self) -> Level:
        return self.results.metrics.window

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        return notes_of(self.results)

    @property
    def labels(self) -> tuple[float, str] | None:
        """The share of labels and how it was drawn, if any were withheld."""
        config = self.results.config
        return (config.label_fraction, config.label_unit) if config.label_fraction < 1 else None

    @property
    def league(self) -> tuple[object, ...]:
        """Only runs of one league are ranked against each other."""
        return self.split, frozenset(self.notes) - {Note.WHOLE_TRIAL}, self.results.budget, self.labels

    @property
    def method(self) -> tuple[str, str | None]:
        """Equal for runs that differ only in settings which one might tune. Pretrained or not is no such setting."""
        return self.results.method, self.results.config.method.get("training")

    def histories(self) -> list[History]:
        """One for each fold and seed."""
        files = sorted(self.folder.glob(f"models/*/{HISTORY}"))
        return [TypeAdapter(History).validate_json(file.read_bytes()) for file in files]

    def samples(self, array: str) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
        """For each fold that kept this array for inspection: its values, and a table of their windows."""
        for path in sorted(self.folder.glob("inspection/*.npz")):
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                if array in arrays:
                    columns = ("side", "label", "subject", "session", "stimulus", "trial")
                    yield arrays[array], pd.DataFrame({name: arrays[name] for name in columns})


def _confusion(table: pd.DataFrame, classes: list[str]) -> np.ndarray:
    counts = np.zeros((len(classes), len(classes)), int)
    for (label, predicted), count in table.value_counts(["label", "predicted"]).items():
        counts[classes.index(label), classes.index(predicted)] = count
    return counts


def _split(table: pd.DataFrame, results: Results) -> str:
    """The data's fingerprint would not do: it differs between methods that preprocess the same files differently."""
    columns = ["fold", "subject", "session", "trial", "stimulus", "label"]
    if results.protocol in _CUT_TRIALS:
        columns.append("start_s")
    tested = np.sort(pd.util.hash_pandas_object(table[columns].drop_duplicates(), index=False).to_numpy())
    # A public dataset is the same wherever it lies; two of the user's own need not be.
    is_own = results.dataset in ("manifest", "bids")
    data = {key: value for key, value in results.config.data.items() if key != "root" or is_own}
    held_out = "subjects" if HELD_OUT.get(results.protocol) == "subjects" else results.protocol
    return digest(tested, data, held_out, results.stimuli_shared, results.config.control)
