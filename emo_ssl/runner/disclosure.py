"""What a reader of a score must be told about how it was obtained."""

from collections.abc import Sequence
from functools import reduce
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np

from emo_ssl import __version__
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.design import file_gives_label, stimulus_predicts_label
from emo_ssl.data.windows import Windows
from emo_ssl.inference.card import Card
from emo_ssl.methods.base import Training, Transformation
from emo_ssl.readers.synthetic import Synthetic
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.plan import Plan
from emo_ssl.runner.run_data import RunData
from emo_ssl.settings import plain

_PACKAGES = ("torch", "lightning", "torchmetrics", "numpy", "scipy", "mne", "geoopt", "tslearn", "wandb")
_MILDNESS = {None: 3, False: 3, "none": 3, "window": 3, "unknown": 2, "through_stimuli": 1}  # any other is gravest


def describe(experiment: Experiment, plans: Sequence[Plan]) -> dict[str, Any]:
    """All of results.json that is known before training. `plans` are those that its folds choose among."""
    data, windows = plans[0].data, plans[0].data.dataset.windows
    caveats = reduce(_either, map(disclose, plans))
    return {
        "name": experiment.title,
        "method": " or ".join(dict.fromkeys(plan.experiment.method.name() for plan in plans)),
        "dataset": experiment.data.name(),
        "dataset_name": experiment.data.title(),
        "protocol": data.splits.protocol.name(),
        "budget": experiment.budget,
        **caveats,
        "classes": list(data.dataset.task.classes),
        "label_rule": data.dataset.label_rule,
        "data": {
            "fingerprint": data.store.fingerprint,
            **_counts(windows),
            "unlabelled": _counts(data.dataset.unlabelled),
            "electrodes": list(data.dataset.task.electrodes),
            "preprocessing": plain(data.store.preprocessing),
            "bad_data": data.dataset.bad_data,
            "notes": list(data.dataset.notes),
        },
        "sources": {name: _describe_source(source) for name, source in data.sources.items()},
        "versions": {"emo_ssl": __version__, "python": python_version()} | {name: version(name) for name in _PACKAGES},
        "config": experiment.config(),
    }


def _either(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Any fold may choose any plan, so a search carries the caveats of all."""

    def graver(one: Any, other: Any) -> Any:
        if isinstance(one, list):
            return list(dict.fromkeys(one + other))
        return min(one, other, key=lambda value: _MILDNESS.get(value, 0))

    return {key: graver(first[key], second[key]) for key in first}


def _counts(windows: Windows) -> dict[str, int]:
    n_subjects, n_trials = (len(np.unique(codes)) for codes in (windows.code("subject"), windows.trial))
    return {"subjects": n_subjects, "trials": n_trials, "windows": len(windows)}


def _describe_source(source: Dataset) -> dict[str, Any]:
    return {
        "fingerprint": source.windows.store.fingerprint,
        **_counts(source.all_windows),
        "unlabelled": _counts(source.unlabelled),
        "notes": list(source.notes),
    }


def disclose(plan: Plan) -> dict[str, Any]:
    experiment, data, windows = plan.experiment, plan.data, plan.data.dataset.windows
    splits = (fold.full_split for fold in data.folds)
    pretraining = [stage for stage in plan.stages if isinstance(stage, Training) and stage.pretraining]
    pretraining = [stage for stage in pretraining if stage.settings.epochs]
    pretrained_on = [each.windows for each in data.sources.values() or [data.dataset] if each.windows]
    through_stimuli = any(stage.aligns_stimuli for stage in pretraining)
    through_stimuli = through_stimuli and any(map(stimulus_predicts_label, pretrained_on))
    directly = bool(pretrained_on) and any(stage.labels != "none" for stage in pretraining)
    # Another dataset's stimuli say nothing of this one's labels.
    sees_every_label = through_stimuli and not data.sources
    if data.saved:
        directly, through_stimuli = _labels_behind(data.saved.card, data.inherited, windows)
        sees_every_label = len(data.inherited) > 0 and (directly or through_stimuli)

    protocol = data.splits.protocol
    leaks = protocol.leaks()
    if not leaks and _tests_on_known_files(data, "train"):
        leaks.append("test trials share their file with training trials, and a file holds one label")
    if experiment.protocol.transductive and through_stimuli:
        leaks.append("pretraining groups test windows by their stimulus, which predicts their label")
    if any(isinstance(stage, Transformation) and stage.adapts and not stage.shuffles_trials for stage in plan.stages):
        leaks.append("its running statistics reveal a trial's place in the session, and so its label")
    # Publishers smooth their features over the whole trial.
    whole_trial = data.store.holds_ready_made_de or data.store.preprocessing.uses_whole_trial
    whole_trial = whole_trial or any(
        isinstance(stage, Transformation) and stage.uses_whole_trial for stage in plan.stages
    )
    adapts = experiment.protocol.transductive or (experiment.adapts and not experiment.calibrates)
    adapts = adapts or any(isinstance(stage, Training) and stage.adapts for stage in plan.stages)
    calibration = "none" if not experiment.calibrates else "labelled" if protocol.calibration_labels else "unlabelled"
    shares_files = experiment.calibrates and _tests_on_known_files(data, "calibration")
    if shares_files and (protocol.calibration_labels or experiment.align_on):
        leaks.append(
            "test trials share their file with calibration trials of a known class, and a file holds one label"
        )
    external = _external_weights(plan)
    labels = "directly" if directly else "through_stimuli" if through_stimuli else "unknown" if external else "none"
    return {
        "leaky": bool(leaks),
        "leaky_reasons": leaks,
        "adaptation": "unlabelled" if adapts else "none",
        "calibration": calibration,
        "calibration_shares_files": shares_files,
        "prediction_uses": "trial" if whole_trial else "window",
        "pretraining_labels": labels,
        "external_weights": external,
        "extra_labels": (sees_every_label or bool(experiment.align_on)) and experiment.label_fraction < 1,
        "stimuli_shared": any(
            np.isin(split.test.code("stimulus"), trained.code("stimulus")).any()
            for split in splits
            for trained in (split.train, data.inherited)
        ),
        "stimulus_fixes_label": len(windows) > 0 and stimulus_predicts_label(windows),
        "synthetic": isinstance(experiment.data, Synthetic),
        "partial": len({fold.index for fold in data.folds}) < len(data.splits),
    }


def _labels_behind(saved: Card, seen: Windows, windows: Windows) -> tuple[bool, bool]:
    """Whether a saved model has seen labels directly, and through stimuli, even if its own run knew of none."""
    if not saved.is_encoder:
        return True, False
    stage, told = saved.stages()[0], saved.origin.get("pretraining_labels")
    by_stimulus = isinstance(stage, Training) and stage.aligns_stimuli and len(seen) > 0
    return told == "directly", told == "through_stimuli" or (by_stimulus and stimulus_predicts_label(windows))


def _external_weights(plan: Plan) -> str | None:
    """Where weights came from whose training data the guard cannot check. A saved encoder passes that on."""
    if plan.data.saved:
        return plan.data.saved.card.origin.get("external_weights")
    backbones = (stage.backbone for stage in plan.stages if isinstance(stage, Training))
    return next((backbone.weights.source for backbone in backbones if backbone and backbone.weights), None)


def _tests_on_known_files(data: RunData, side: str) -> bool:
    """Whether recognising the file would answer over a quarter of the test windows."""
    gives_label = file_gives_label(data.dataset.windows)
    if not gives_label.any():
        return False
    file, known = data.store.trials.groupby(["subject", "source"]).ngroup().to_numpy(), []
    for split in (fold.full_split for fold in data.folds):
        known.append(gives_label[split.test.trial] & np.isin(file[split.test.trial], file[getattr(split, side).trial]))
    return bool(4 * sum(map(np.sum, known)) > sum(map(len, known)))
