"""The one driver: pretrain, fine-tune and test every fold and seed of an experiment."""

from collections.abc import Sequence
from importlib.metadata import version
from itertools import takewhile
from platform import python_version
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning import Callback

from emo_ssl import __version__
from emo_ssl.console import progress, say
from emo_ssl.errors import UserError
from emo_ssl.evaluation.floors import training_majorities
from emo_ssl.evaluation.metrics import fold_scores, summarize
from emo_ssl.evaluation.predictions import prediction_table
from emo_ssl.evaluation.results import save_results
from emo_ssl.experiment import Experiment
from emo_ssl.fingerprint import digest
from emo_ssl.inference.model import Card, Model
from emo_ssl.methods.base import Training
from emo_ssl.reporting.terminal import show_plan, show_results
from emo_ssl.settings import plain
from emo_ssl.storage import write_json
from emo_ssl.training.disclosure import disclose
from emo_ssl.training.displays import CpuForecast, StageProgress
from emo_ssl.training.fitting import is_finished
from emo_ssl.training.fold import train_fold
from emo_ssl.training.output import claim
from emo_ssl.training.plan import Fold, Plan
from emo_ssl.training.trackers import tracking

_PACKAGES = ("torch", "lightning", "torchmetrics", "numpy", "scipy", "mne", "geoopt", "tslearn", "wandb")


def run_experiment(experiment: Experiment) -> dict[str, Any]:
    """Write the output folder, and return what its results.json holds."""
    device = choose_device(experiment.accelerator)
    plan = Plan(experiment)
    keys = {fold.name: plan.keys(fold) for fold in plan.folds}
    header = _header(plan, device)
    show_plan(header)
    on_cpu_at_full_size = device.type == "cpu" and experiment.budget == "paper"
    forecast = [CpuForecast(_windows_to_train_on(plan, keys))] if on_cpu_at_full_size else []

    folder = experiment.output_folder
    with claim(folder, digest(experiment.identity, plan.store.fingerprint, keys), header["config"]):
        tables, records = [], []
        with progress("folds", len(plan.folds)) as advance:
            for fold in plan.folds:
                table, record = _run_fold(plan, fold, keys[fold.name], header, device, forecast)
                tables.append(table)
                records.append(record)
                advance()
        predictions = pd.concat(tables, ignore_index=True)
        metrics = summarize(
            predictions, plan.dataset.task.classes, records, resample_stimuli=not header["stimuli_shared"]
        )
        results = save_results(folder, header | {"folds": records, "metrics": metrics}, predictions)
    show_results(results, folder)
    return results


def choose_device(accelerator: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if accelerator == "auto":
        return torch.device(next(name for name, present in available.items() if present))
    if not available[accelerator]:
        raise UserError(
            f"accelerator={accelerator}, but torch {torch.__version__} finds no such device. Use accelerator=auto."
        )
    return torch.device(accelerator)


def _run_fold(
    plan: Plan,
    fold: Fold,
    keys: list[str],
    header: dict[str, Any],
    device: torch.device,
    forecast: Sequence[Callback],
) -> tuple[pd.DataFrame, dict[str, Any]]:
    experiment, classes = plan.experiment, plan.dataset.task.classes
    say(f"Seed {fold.seed}, fold {fold.index}")
    origin = {key: value for key, value in header.items() if not isinstance(value, dict)}
    origin |= {"seed": fold.seed, "fold": fold.index}
    with tracking(experiment, fold.name, origin | {"settings": header["config"]}) as tracker:
        trained = train_fold(
            plan, fold, keys, device, tracker.log_epoch, lambda stage: [StageProgress(stage), *forecast]
        )
        table = prediction_table(
            fold.seed, fold.index, trained.test, trained.network.probabilities(trained.test), classes
        )
        model_folder = experiment.output_folder / "models" / fold.name
        Model(_card(plan, fold, origin), trained.network).save(model_folder)
        write_json(model_folder / "history.json", trained.history)
        scores = fold_scores(table, classes)
        tracker.log_test(scores, table, classes)
    say(f"  test: {scores['accuracy']:.1%}")
    split = plan.split(fold)
    sizes = {side: len(getattr(split, side).labelled()) for side in ("train", "validation", "test")}
    record = {"seed": fold.seed, "fold": fold.index, "labelled_windows": sizes}
    return table, record | training_majorities(split, classes)


def _card(plan: Plan, fold: Fold, origin: dict[str, Any]) -> Card:
    store, task = plan.store, plan.dataset.task
    rows = store.trials["n_rows"].iloc[np.unique(fold.full_split.train.trial)].median()
    return Card(
        method=plan.experiment.method,
        preprocessing=store.preprocessing,
        electrodes=task.electrodes,
        classes=task.classes,
        trial_s=rows * store.preprocessing.seconds_per_row,
        origin=origin,
    )


def _header(plan: Plan, device: torch.device) -> dict[str, Any]:
    """All of results.json that is known before training."""
    experiment, windows = plan.experiment, plan.dataset.windows
    return {
        "name": experiment.title,
        "method": experiment.method.name(),
        "dataset": experiment.data.name(),
        "protocol": experiment.protocol.name(),
        "budget": experiment.budget,
        **disclose(plan),
        "classes": list(plan.dataset.task.classes),
        "label_rule": plan.dataset.label_rule,
        "data": {
            "fingerprint": plan.store.fingerprint,
            "subjects": len(np.unique(windows.code("subject"))),
            "trials": len(np.unique(windows.trial)),
            "windows": len(windows),
            "electrodes": list(plan.store.electrodes),
            "preprocessing": plain(plan.store.preprocessing),
            "notes": list(plan.store.notes),
        },
        "device": device.type,
        "versions": {"emo_ssl": __version__, "python": python_version()} | {name: version(name) for name in _PACKAGES},
        "config": experiment.config(),
    }


def _windows_to_train_on(plan: Plan, keys: dict[str, list[str]]) -> int:
    """Over the unfinished stages that run on signals; those after a transform cost little."""
    total, fold = 0, plan.folds[0]
    for position, stage in enumerate(takewhile(lambda stage: isinstance(stage, Training), plan.stages)):
        assert isinstance(stage, Training)
        to_train = {fold_keys[position] for fold_keys in keys.values()}
        n_unfinished = sum(not is_finished(plan.stage_folder(stage, key)) for key in to_train)
        train, _ = plan.loaders(stage, plan.split(fold), fold.seed)
        total += n_unfinished * stage.settings.epochs * sum(index.size for index in train.steps)
    return total
