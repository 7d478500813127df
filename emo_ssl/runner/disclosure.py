"""What a reader of a score must be told about how it was obtained."""

from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np

from emo_ssl import __version__
from emo_ssl.data.design import file_gives_label, stimulus_predicts_label
from emo_ssl.methods.base import Training, Transformation
from emo_ssl.readers.synthetic import Synthetic
from emo_ssl.runner.plan import Plan
from emo_ssl.settings import plain

_PACKAGES = ("torch", "lightning", "torchmetrics", "numpy", "scipy", "mne", "geoopt", "tslearn", "wandb")


def describe(plan: Plan) -> dict[str, Any]:
    """All of results.json that is known before training."""
    experiment, windows = plan.experiment, plan.dataset.windows
    return {
        "name": experiment.title,
        "method": experiment.method.name(),
        "dataset": experiment.data.name(),
        "protocol": plan.protocol.name(),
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
            "bad_data": plan.dataset.bad_data,
            "notes": list(plan.dataset.notes),
        },
        "versions": {"emo_ssl": __version__, "python": python_version()} | {name: version(name) for name in _PACKAGES},
        "config": experiment.config(),
    }


def disclose(plan: Plan) -> dict[str, Any]:
    experiment, windows = plan.experiment, plan.dataset.windows
    splits = (fold.full_split for fold in plan.folds)
    pretraining = [stage for stage in plan.stages if isinstance(stage, Training) and stage.pretraining]
    pretrained_on = plan.source.train if plan.source else windows
    through_stimuli = any(stage.aligns_stimuli for stage in pretraining) and stimulus_predicts_label(pretrained_on)
    directly = plan.saved is not None or any(stage.labels != "none" for stage in pretraining)
    # An inherited encoder is not pretrained, and another dataset's stimuli say nothing of this one's labels.
    sees_every_label = len(plan.inherited) > 0 or (through_stimuli and not plan.source and not plan.saved)

    leaks = plan.protocol.leaks()
    if not leaks and _tests_on_known_files(plan):
        leaks.append("test trials share their file with training trials, and a file holds one label")
    if experiment.protocol.transductive and through_stimuli:
        leaks.append("pretraining groups test windows by their stimulus, which predicts their label")
    if any(isinstance(stage, Transformation) and stage.adapts and not stage.shuffles_trials for stage in plan.stages):
        leaks.append("its running statistics reveal a trial's place in the session, and so its label")
    # Publishers smooth their features over the whole trial.
    whole_trial = plan.store.holds_ready_made_de or plan.store.preprocessing.uses_whole_trial
    whole_trial = whole_trial or any(
        isinstance(stage, Transformation) and stage.uses_whole_trial for stage in plan.stages
    )
    adapts = experiment.protocol.transductive or experiment.alignment != "none"
    adapts = adapts or any(stage.adapts for stage in plan.stages)
    return {
        "leaky": bool(leaks),
        "leaky_reasons": leaks,
        "adaptation": "unlabelled" if adapts else "none",
        "prediction_uses": "trial" if whole_trial else "window",
        "pretraining_labels": "directly" if directly else "through_stimuli" if through_stimuli else "none",
        "extra_labels": sees_every_label and experiment.label_fraction < 1,
        "stimuli_shared": any(
            np.isin(split.test.code("stimulus"), trained.code("stimulus")).any()
            for split in splits
            for trained in (split.train, plan.inherited)
        ),
        "stimulus_fixes_label": stimulus_predicts_label(windows),
        "synthetic": isinstance(experiment.data, Synthetic),
        "partial": len({fold.index for fold in plan.folds}) < plan.n_folds,
    }


def _tests_on_known_files(plan: Plan) -> bool:
    """Whether recognising the file would answer over a quarter of the test windows."""
    gives_label = file_gives_label(plan.dataset.windows)
    if not gives_label.any():
        return False
    file, known = plan.store.trials.groupby(["subject", "source"]).ngroup().to_numpy(), []
    for split in (fold.full_split for fold in plan.folds):
        known.append(gives_label[split.test.trial] & np.isin(file[split.test.trial], file[split.train.trial]))
    return 4 * sum(map(np.sum, known)) > sum(map(len, known))
