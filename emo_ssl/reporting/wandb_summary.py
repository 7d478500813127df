"""What an experiment's summary run logs to W&B."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import wandb

from emo_ssl.evaluation.results import PREDICTIONS, TEXT_COLUMNS
from emo_ssl.reporting.drawing import paper_style
from emo_ssl.reporting.model_figures import poincare, scalp
from emo_ssl.reporting.run_figures import confusion, subjects, training
from emo_ssl.reporting.runs import FinishedRun, Papers
from emo_ssl.reporting.tables import score_record
from emo_ssl.reporting.wording import METRIC_NAMES, words
from emo_ssl.storage import read_csv

_FIGURES = (subjects, confusion, training, scalp, poincare)  # t-SNE is slow


def summary_rows(folder: Path, title: str, papers: Papers) -> Iterator[dict[str, Any]]:
    run = FinishedRun.load(folder, papers)
    yield from _mean_curves(run)
    yield _results(run, title)


def _mean_curves(run: FinishedRun) -> Iterator[dict[str, Any]]:
    """Over all folds and seeds, until the first one stopped. W&B itself would average at most 100 of them."""
    histories = run.histories()
    for stage in dict.fromkeys(stage for history in histories for stage in history):
        for epochs in zip(*(history[stage] for history in histories), strict=False):
            yield pd.DataFrame(epochs).mean().add_prefix(f"mean_{stage}/").to_dict()


def _results(run: FinishedRun, title: str) -> dict[str, Any]:
    record, scores = score_record(run), run.scores
    values: dict[str, Any] = {f"result/{name}": value for name, value in record.items() if isinstance(value, float)}
    values["result/over_floor"] = scores.accuracy - scores.baselines.highest
    table = read_csv(run.folder / PREDICTIONS, TEXT_COLUMNS)
    folds = (table["label"] == table["predicted"]).groupby([table["seed"], table["fold"]]).mean()
    values |= {"result/worst_fold": folds.min(), "result/best_fold": folds.max()}
    values["tables/scores"] = wandb.Table(["name", *record], [[title, *record.values()]])
    for unit, parts in (("subject", scores.per_subject), ("seed", scores.per_seed)):
        rows = [[name, *(getattr(own, key) for key in METRIC_NAMES), words(run.notes)] for name, own in parts.items()]
        values[f"tables/{unit}s"] = wandb.Table([unit, *METRIC_NAMES, "marks"], rows)
    with paper_style():
        for drawing in filter(None, (draw(run, title) for draw in _FIGURES)):
            values[f"figures/{drawing.name}"] = wandb.Image(drawing.figure, caption=drawing.caption)
    return values
