"""Where curves and scores go as a run trains: W&B, a CSV file, or nowhere."""

import csv
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from emo_ssl.evaluation.results import Disclosure
from emo_ssl.reporting.wording import notes_of, words
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.wandb_log import WandbLog, this_command
from emo_ssl.training.callbacks import Row


class Tracker:
    """Records nothing."""

    def log_epoch(self, stage: str, row: Row) -> None:
        pass

    def log_test(self, scores: Mapping[str, float], predictions: pd.DataFrame, classes: tuple[str, ...]) -> None:
        pass

    def close(self, *, failed: bool) -> None:
        pass


class CsvTracker(Tracker):
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.file = path.open("w", newline="", buffering=1)
        self.writer = csv.writer(self.file)
        self.writer.writerow(["stage", "epoch", "metric", "value"])

    def log_epoch(self, stage: str, row: Row) -> None:
        self.writer.writerows([stage, row["epoch"], name, value] for name, value in row.items() if name != "epoch")

    def log_test(self, scores: Mapping[str, float], predictions: pd.DataFrame, classes: tuple[str, ...]) -> None:
        self.writer.writerows(["test", "", name, value] for name, value in scores.items())

    def close(self, *, failed: bool) -> None:
        self.file.close()


class WandbTracker(Tracker):
    def __init__(
        self, experiment: Experiment, name: str, job_type: str, config: Mapping[str, Any], command: str
    ) -> None:
        disclosure = Disclosure.model_validate({**config, "config": config["settings"]})
        marks = notes_of(disclosure)
        # Dashboards group by this, and so show the marks beside every score.
        label = f"{disclosure.task}, {disclosure.protocol}: {experiment.folder_name}"
        label += f" ({words(marks)})" if marks else ""
        description = {
            "name": f"{experiment.folder_name}-{name}",
            "group": experiment.title,
            "job_type": job_type,
            "tags": [mark.word for mark in marks],
            "config": {**config, "experiment": label},
        }
        self.run = WandbLog(experiment, name, description, command)

    def log_epoch(self, stage: str, row: Row) -> None:
        values = {f"{stage}/{name}": value for name, value in row.items()}
        self.run.log(lambda: [values])

    def log_test(self, scores: Mapping[str, float], predictions: pd.DataFrame, classes: tuple[str, ...]) -> None:
        def rows() -> Iterator[dict[str, Any]]:
            import wandb

            label, predicted = (pd.Index(classes).get_indexer(predictions[column]) for column in ("label", "predicted"))
            matrix = wandb.plot.confusion_matrix(y_true=label.tolist(), preds=predicted.tolist(), class_names=classes)
            yield {f"test/{name}": value for name, value in scores.items()} | {"test/confusion": matrix}

        self.run.log(rows)

    def log_summary(self, folder: Path, title: str) -> None:
        def rows() -> Iterator[dict[str, Any]]:
            from emo_ssl.reporting.wandb_summary import summary_rows
            from emo_ssl.runner.published import published_for

            return summary_rows(folder, title, published_for)

        self.run.log(rows)

    def close(self, *, failed: bool) -> None:
        self.run.close(failed=failed)


@contextmanager
def tracking(experiment: Experiment, name: str, config: Mapping[str, Any], command: str) -> Iterator[Tracker]:
    match experiment.logger:
        case "wandb":
            tracker: Tracker = WandbTracker(experiment, name, "fold", config, command)
        case "csv":
            tracker = CsvTracker(experiment.output_folder / "logs" / f"{name}.csv")
        case "none":
            tracker = Tracker()
    failed = True
    try:
        yield tracker
        failed = False
    finally:
        tracker.close(failed=failed)


def log_summary(experiment: Experiment, results: Mapping[str, Any], folder: Path) -> None:
    """Log the finished experiment's scores, tables and figures as one more W&B run."""
    if experiment.logger == "wandb" and results["metrics"]:
        config = {key: value for key, value in results.items() if key != "folds" and not isinstance(value, dict)}
        config["settings"] = results["config"]
        tracker = WandbTracker(experiment, "summary", "summary", config, this_command())
        tracker.log_summary(folder, experiment.title)
        tracker.close(failed=False)
