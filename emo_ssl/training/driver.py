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
from emo_ssl.evaluation.floors import training_majorities
from emo_ssl.evaluation.metrics import fold_scores, summarize
from emo_ssl.evaluation.predictions import prediction_table
from emo_ssl.evaluation.results import save_results
from emo_ssl.experiment import Experiment
from emo_ssl.fingerprint import digest
from emo_ssl.inference.card import Card
from emo_ssl.inference.model import Model
from emo_ssl.inference.network import choose_device
from emo_ssl.methods.base import Training
from emo_ssl.reporting.terminal import show_plan, show_results
from emo_ssl.settings import plain
from emo_ssl.storage import write_json
from emo_ssl.training.disclosure import disclose
from emo_ssl.training.displays import CpuForecast, StageProgress
from emo_ssl.training.fitting import is_finished
from emo_ssl.training.fold import TrainedFold, train_fold
from emo_ssl.training.inspection import save_inspection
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
        metrics = None
        if len(predictions):
            resample_stimuli = not header["stimuli_shared"]
            metrics = summarize(predictions, plan.dataset.task.classes, records, resample_stimuli=resample_stimuli)
        results = save_results(folder, header | {"folds": records, "metrics": metrics}, predictions)
    if metrics:
        show_results(results, folder)
    else:
        say(f"Nothing was held out, so there is no test score. Model: {folder}")
    return results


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
        _save_model(plan, fold, trained, origin)
        test = trained.inputs.test
        probabilities = trained.network.probabilities(test) if len(test) else np.empty((0, len(classes)))
        table = prediction_table(fold.seed, fold.index, test, probabilities, classes)
        if len(test):
            scores = fold_scores(table, classes)
            tracker.log_test(scores, table, classes)
            say(f"  test: {scores['accuracy']:.1%}")
    split = plan.split(fold)
    sizes = {side: len(getattr(split, side).labelled()) for side in ("train", "validation", "test")}
    record = {"seed": fold.seed, "fold": fold.index, "labelled_windows": sizes}
    return table, record | training_majorities(split, classes)


def _save_model(plan: Plan, fold: Fold, trained: TrainedFold, origin: dict[str, Any]) -> None:
    experiment, task, folder = plan.experiment, plan.dataset.task, plan.experiment.output_folder
    card = Card.of(
        experiment.method,
        task,
        fold.full_split,
        alignment=experiment.alignment,
        electrodes=plan.store.electrodes,
        seen_before=plan.seen_before,
        origin=origin,
    )
    model = Model(card, trained.network)
    model.save(folder / "models" / fold.name)
    write_json(folder / "models" / fold.name / "history.json", trained.history)
    is_first = fold.index == plan.folds[0].index
    path = folder / "inspection" / f"{fold.name}.npz"
    save_inspection(path, model, trained.inputs, embed=is_first)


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
            "electrodes": list(plan.dataset.task.electrodes),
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
