"""Where curves and scores go as a run trains: W&B, a CSV file, or nowhere.

These are not Lightning's loggers, which live and die with one Trainer: a fold's log spans several, and also holds the
stages that came from the cache. Lightning's WandbLogger would also end the training if W&B failed.
"""

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from emo_ssl.console import say
from emo_ssl.evaluation.results import Disclosure
from emo_ssl.reporting.wording import notes_of, words
from emo_ssl.runner.experiment import Experiment
from emo_ssl.training.callbacks import Row

TIMEOUT_S = 20
Rows = Callable[[], Iterable[dict[str, Any]]]  # a table or image belongs to one run, so a second run must make its own
_PATH_KEY = re.compile(r"(root|markers|ratings|encoder|_dir)$")


@cache
def this_command() -> str:
    """An id that jobs carry to their workers, so that a command waits for an outage once."""
    return uuid4().hex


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
    """One W&B run, logged once however often its command is repeated. No failure leaves this class.

    Values go to the server while it answers, and otherwise to a folder that syncs whole.
    """

    def __init__(
        self, experiment: Experiment, name: str, job_type: str, config: Mapping[str, Any], command: str
    ) -> None:
        disclosure = Disclosure.model_validate({**config, "config": config["settings"]})
        marks = notes_of(disclosure)
        # Dashboards group by this, and so show the marks beside every score.
        label = f"{disclosure.task}, {disclosure.protocol}: {experiment.folder_name}"
        label += f" ({words(marks)})" if marks else ""
        self.description: dict[str, Any] = {
            "name": f"{experiment.folder_name}-{name}",
            "group": experiment.title,
            "job_type": job_type,
            "tags": [mark.word for mark in marks],
            "config": {**config, "settings": _without_paths(config["settings"]), "experiment": label},
        }
        self.experiment, self.name, self.command = experiment, name, command
        self.folder = experiment.output_folder / "wandb"
        self.outage_note = experiment.cache_dir / "jobs" / f"wandb_outage_{command}.txt"
        self.run: Any = None
        self.entries: list[Rows] = []
        self.axes: set[str] = set()
        self.unsynced: Path | None = None  # its finished offline run, if that is still to be uploaded
        with self._harmless(), _private_service():
            is_done = any(self.folder.glob(f"{name}.*done"))
            if is_done:
                files = self.folder.glob(f"offline-run-*-{name}-*/*.wandb")
                self.unsynced = max((file for file in files if not _synced_mark(file).exists()), default=None)
            if experiment.wandb.mode == "online" and (self.unsynced or not is_done):
                self._go_online()
            if not self.run and not is_done:
                self._start("offline")

    def log_epoch(self, stage: str, row: Row) -> None:
        values = {f"{stage}/{name}": value for name, value in row.items()}
        self._log(lambda: [values])

    def log_test(self, scores: Mapping[str, float], predictions: pd.DataFrame, classes: tuple[str, ...]) -> None:
        def rows() -> Iterator[dict[str, Any]]:
            import wandb

            label, predicted = (pd.Index(classes).get_indexer(predictions[column]) for column in ("label", "predicted"))
            matrix = wandb.plot.confusion_matrix(y_true=label.tolist(), preds=predicted.tolist(), class_names=classes)
            yield {f"test/{name}": value for name, value in scores.items()} | {"test/confusion": matrix}

        self._log(rows)

    def log_summary(self, folder: Path, title: str) -> None:
        def rows() -> Iterator[dict[str, Any]]:
            from emo_ssl.reporting.wandb_summary import summary_rows
            from emo_ssl.runner.published import published_for

            return summary_rows(folder, title, published_for)

        self._log(rows)

    def _log(self, rows: Rows) -> None:
        """Keys under `stage/` are plotted against `stage/epoch`, if that is among them."""
        if self.run:
            self.entries.append(rows)
            with self._harmless():
                for row in rows():
                    self._write(row)

    def close(self, *, failed: bool) -> None:
        with self._harmless():
            if self.run and not self.run.offline:
                self._finish_online(failed=failed)
            if self.run:
                run, self.run = self.run, None
                run.finish(exit_code=int(failed))
                if not failed:
                    _synced_mark(run.settings.sync_file).unlink()
                    self._mark_done()

    def _go_online(self) -> None:
        if self.outage_note.exists():
            return _say_offline(self.outage_note.read_text(encoding="utf-8"), self.command)
        try:
            if not _is_logged_in():
                return _say_offline("not logged in; run wandb login", self.command)
            # Under the offline run's id, so that syncing a copy of the folder adds no second run.
            self._start("online", self.unsynced.stem.removeprefix("run-") if self.unsynced else None)
        except Exception as error:
            self._note_outage(error)

    def _start(self, mode: str, run_id: str | None = None) -> None:
        wandb = _client()
        timeouts = {
            name: float(os.environ.get(f"WANDB_{name.upper()}", TIMEOUT_S)) if mode == "online" else otherwise
            for name, otherwise in (("init_timeout", 90), ("finish_timeout", 0))  # W&B's defaults; 0 is no limit
        }
        self.run = wandb.init(
            id=run_id or f"{self.name}-{uuid4().hex[:12]}",
            dir=self.folder.parent,
            reinit="create_new",
            # The command line and the console can hold paths, and so participants' names.
            settings=wandb.Settings(
                silent=True,
                console="off",
                x_disable_meta=True,
                x_save_requirements=False,
                disable_git=True,
                symlink=False,
                finish_timeout_raises=True,
                **timeouts,
            ),
            **dict(self.experiment.wandb) | {"mode": mode},
            **self.description,
        )
        self.axes.clear()
        if mode == "offline":
            _synced_mark(self.run.settings.sync_file).touch()  # until it has finished, even if it is killed

    def _write(self, row: dict[str, Any]) -> None:
        wandb = _client()
        for key, value in row.items():
            if key.endswith("/epoch") and key not in self.axes:
                self.axes.add(key)
                self.run.define_metric(f"{key.removesuffix('epoch')}*", step_metric=key)
            # Bound, a table is a file in the run's folder. Otherwise it becomes an artifact as well, which is staged
            # in the home folder under an absolute path, and for which log() waits on the server.
            if isinstance(value, wandb.plot.CustomChart):
                value.table.bind_to_run(self.run, f"{key}_table", 0)
            elif isinstance(value, wandb.Table):
                value.bind_to_run(self.run, key, 0)
        self.run.log(row)

    def _finish_online(self, *, failed: bool) -> None:
        """Leaves an offline run open if the server missed something that is kept nowhere else."""
        run, self.run = self.run, None
        try:
            run.finish(exit_code=int(failed))
            # finish() raises on a timeout, but returns as usual if the server refused the data.
            if b"failed to upload" in Path(run.settings.log_internal).read_bytes():
                raise ConnectionError("the server refused an upload")
        except Exception as error:
            self._note_outage(error)
            if not failed and not self.unsynced:
                self._start("offline", run.id)  # the same id, so that a sync completes what did arrive
                for rows in self.entries:
                    for row in rows():
                        self._write(row)
        else:
            if not failed:
                self._mark_done()
                if self.unsynced:
                    _synced_mark(self.unsynced).touch()

    def _mark_done(self) -> None:
        (self.folder / f"{self.name}.done").touch()

    def _note_outage(self, error: Exception) -> None:
        cause = str(error).partition("\n")[0].rstrip(".")
        _say_offline(cause, self.command)
        self.outage_note.parent.mkdir(parents=True, exist_ok=True)
        self.outage_note.write_text(cause, encoding="utf-8")

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(f"W&B failed ({error}). The run goes on; the same command logs it again later.", style="yellow")
            self.close(failed=True)


def _without_paths(settings: Any, key: str = "") -> Any:
    """A path can name a participant, or the user."""
    if isinstance(settings, dict):
        return {name: _without_paths(value, name) for name, value in settings.items()}
    if isinstance(settings, list):
        return [_without_paths(value, key) for value in settings]
    is_path = isinstance(settings, str) and (_PATH_KEY.search(key) or re.search(r"[/\\]", settings))
    return "(a path)" if is_path and key != "name" else settings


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


def preload(experiment: Experiment) -> None:
    """Import the logger's library once, and not in every forked worker."""
    if experiment.logger == "wandb":
        with suppress(Exception):  # each tracker says so
            _client()


def _client() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # it would go online even when offline
    import wandb

    return wandb


def _is_logged_in() -> bool:
    """init() would wait at a prompt for the key, and wandb.login() for the server."""
    host = _client().setup().settings.base_url
    from wandb.sdk.lib.wbauth import authenticate_session

    return authenticate_session(host=host, source="emo_ssl", prompt=False) is not None


@contextmanager
def _private_service() -> Iterator[None]:
    """W&B exports its helper process's socket. A Slurm job would inherit that, and fail to reach it from its node."""
    is_inherited = "WANDB_SERVICE" in os.environ
    try:
        yield
    finally:
        if not is_inherited:
            os.environ.pop("WANDB_SERVICE", None)


def _synced_mark(log_file: Path | str) -> Path:
    """wandb sync passes over a run that has this file."""
    return Path(f"{log_file}.synced")


@cache
def _say_offline(cause: str, command: str) -> None:
    """Once for each command."""
    say(
        f"W&B logs offline for the rest of this command ({cause}). "
        "To upload the curves later, repeat the command or use wandb sync.",
        style="yellow",
    )
