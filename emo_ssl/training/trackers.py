"""Where curves and scores go as a run trains: W&B, a CSV file, or nowhere."""

import csv
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from emo_ssl.console import say
from emo_ssl.evaluation.results import Disclosure
from emo_ssl.experiment import Experiment
from emo_ssl.reporting.marks import marks_of, words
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
    """One W&B run. Its first failure is reported and ends the logging, never the training."""

    def __init__(self, experiment: Experiment, name: str, job_type: str, config: Mapping[str, Any]) -> None:
        self.run: Any = None
        self.stages: set[str] = set()
        self.done_marker = experiment.output_folder / "wandb" / f"{name}.{experiment.wandb.mode}.done"
        if self.done_marker.exists():  # a resumed command logs no fold twice
            return
        for interrupted in self.done_marker.parent.glob(f"offline-run-*-{name}-*"):
            shutil.rmtree(interrupted)
        with self._harmless():
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # it would go online even when offline
            import wandb

            disclosure = Disclosure.model_validate({**config, "config": config["settings"]})
            marks = marks_of(disclosure)
            # Dashboards group by this, and so show the marks beside every score.
            label = f"{disclosure.task}, {disclosure.protocol}: {experiment.folder_name}"
            label += f" ({words(marks)})" if marks else ""
            self.run = wandb.init(
                id=f"{name}-{uuid4().hex[:12]}",
                name=f"{experiment.folder_name}-{name}",
                group=experiment.title,
                job_type=job_type,
                tags=[mark.word for mark in marks],
                config={**config, "experiment": label},
                dir=experiment.output_folder,
                reinit="create_new",
                # The command line and the console can hold paths, and so participants' names.
                settings=wandb.Settings(
                    silent=True,
                    console="off",
                    x_disable_meta=True,
                    x_save_requirements=False,
                    disable_git=True,
                ),
                **dict(experiment.wandb),
            )

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(
                f"W&B failed ({error}). The run goes on; the same command logs it again later.",
                style="yellow",
            )
            self.close(failed=True)

    def log_epoch(self, stage: str, row: Row) -> None:
        if self.run:
            with self._harmless():
                if stage not in self.stages:
                    self.stages.add(stage)
                    self.run.define_metric(f"{stage}/*", step_metric=f"{stage}/epoch")
                self.run.log({f"{stage}/{name}": value for name, value in row.items()})

    def log_test(self, scores: Mapping[str, float], predictions: pd.DataFrame, classes: tuple[str, ...]) -> None:
        if self.run:
            with self._harmless():
                import wandb

                label, predicted = (
                    pd.Index(classes).get_indexer(predictions[column]) for column in ("label", "predicted")
                )
                matrix = wandb.plot.confusion_matrix(
                    y_true=label.tolist(), preds=predicted.tolist(), class_names=classes
                )
                self.run.log({f"test/{name}": value for name, value in scores.items()} | {"test/confusion": matrix})

    def log_summary(self, folder: Path, title: str) -> None:
        if self.run:
            with self._harmless():
                from emo_ssl.reporting.wandb_summary import summary_values

                self.run.log(summary_values(folder, title))

    def close(self, *, failed: bool) -> None:
        run, self.run = self.run, None
        if run:
            with self._harmless():
                run.finish(exit_code=int(failed))
                if not failed:
                    self.done_marker.touch()


@contextmanager
def tracking(experiment: Experiment, name: str, config: Mapping[str, Any]) -> Iterator[Tracker]:
    match experiment.logger:
        case "wandb":
            tracker: Tracker = WandbTracker(experiment, name, "fold", config)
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
        tracker = WandbTracker(experiment, "summary", "summary", config | {"settings": results["config"]})
        tracker.log_summary(folder, experiment.title)
        tracker.close(failed=False)
