"""What an experiment's summary run logs to W&B."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
import wandb
from PIL import Image

from emo_ssl.evaluation.predictions import TEXT_COLUMNS
from emo_ssl.evaluation.results import PREDICTIONS
from emo_ssl.reporting.figures import of_model, of_run
from emo_ssl.reporting.figures.style import paper_style
from emo_ssl.reporting.marks import words
from emo_ssl.reporting.runs import Run
from emo_ssl.reporting.tables import score_record
from emo_ssl.reporting.terminal import METRIC_NAMES
from emo_ssl.storage import read_csv

_FIGURES = (of_run.subjects, of_run.confusion, of_run.training, of_model.scalp, of_model.poincare)  # t-SNE is slow


def summary_rows(folder: Path, title: str) -> Iterator[dict[str, Any]]:
    run = Run.load(folder)
    yield from _mean_curves(run)
    yield _results(run, title)


def _mean_curves(run: Run) -> Iterator[dict[str, Any]]:
    """Over all folds and seeds, until the first one stopped. W&B itself would average at most 100 of them."""
    histories = run.histories()
    for stage in dict.fromkeys(stage for history in histories for stage in history):
        for epochs in zip(*(history[stage] for history in histories), strict=False):
            yield pd.DataFrame(epochs).mean().add_prefix(f"mean_{stage}/").to_dict()


def _results(run: Run, title: str) -> dict[str, Any]:
    record, scores = score_record(run), run.scores
    values: dict[str, Any] = {f"result/{name}": value for name, value in record.items() if isinstance(value, float)}
    values["result/over_floor"] = scores.accuracy - scores.floors.highest
    table = read_csv(run.folder / PREDICTIONS, TEXT_COLUMNS)
    folds = (table["label"] == table["predicted"]).groupby([table["seed"], table["fold"]]).mean()
    values |= {"result/worst_fold": folds.min(), "result/best_fold": folds.max()}
    values["tables/scores"] = wandb.Table(["name", *record], [[title, *record.values()]])
    for unit, parts in (("subject", scores.per_subject), ("seed", scores.per_seed)):
        rows = [[name, *(getattr(own, key) for key in METRIC_NAMES), words(run.marks)] for name, own in parts.items()]
        values[f"tables/{unit}s"] = wandb.Table([unit, *METRIC_NAMES, "marks"], rows)
    with paper_style():
        for drawing in filter(None, (draw(run, title) for draw in _FIGURES)):
            image = Image.open(BytesIO(drawing.file("png")))
            values[f"figures/{drawing.name}"] = wandb.Image(image, caption=drawing.caption)
    return values
