"""Run folders whose predictions are drawn at random, so that the report is tested without training."""

import json
from functools import cache

import numpy as np
import pandas as pd

from emo_ssl.evaluation.metrics import summarize
from emo_ssl.evaluation.results import probability_columns, save_results
from emo_ssl.runner.config import compose_experiment

ELECTRODES = ["Fp1", "Fp2", "T7", "T8", "O1", "O2"]
_compose = cache(compose_experiment)


def predictions(accuracy, *, seed=0, subjects=8, stimuli=6, windows=5, classes=("calm", "tense"), folds=2):
    names = [f"s{number}" for number in range(subjects)] if isinstance(subjects, int) else list(subjects)
    subject, trial, start = np.indices((len(names), stimuli, windows)).reshape(3, -1)
    label = trial % len(classes)
    answer = (label + (np.random.default_rng(seed).random(len(label)) > accuracy)) % len(classes)
    columns = {"seed": 0, "fold": subject % folds, "subject": np.array(names)[subject], "session": "1", "trial": trial}
    columns |= {"stimulus": [f"clip{number}" for number in trial], "start_s": start, "label": np.array(classes)[label]}
    return pd.DataFrame(columns).join(probability_columns(np.eye(len(classes))[answer], classes))


def header(protocol="subject_kfold", stimuli_shared=True, **settings):
    """What the statistics read of results.json."""
    described = {"protocol": protocol, "stimuli_shared": stimuli_shared, "config": {"protocol": settings}}
    return described | {"classes": ["calm", "tense"]}


def write_run(folder, table, settings="method=de_linear", **disclosed):
    """`settings` as on the command line; `disclosed` overrides fields of results.json."""
    experiment = _compose(*settings.split())
    classes = [name.removeprefix("p_") for name in table if name.startswith("p_")]
    folds = [{"seed": 0, "fold": fold, "majority": classes[0], "subject_majority": {}} for fold in set(table["fold"])]
    results = {
        "name": experiment.title,
        **{"method": experiment.method.name(), "dataset": experiment.data.name()},
        **{"protocol": experiment.protocol.name(), "budget": experiment.budget},
        **{"leaky": bool(experiment.protocol.leaks()), "leaky_reasons": experiment.protocol.leaks()},
        **{"adaptation": "none", "prediction_uses": "window", "pretraining_labels": "none", "extra_labels": False},
        **{"stimuli_shared": True, "stimulus_fixes_label": False, "synthetic": False, "partial": False},
        **{"classes": classes, "label_rule": "", "versions": {}, "config": experiment.config()},
        "data": {"fingerprint": folder.name, "electrodes": ELECTRODES, "notes": []},
    } | disclosed
    results = {"dataset_name": experiment.data.title()} | results
    results["metrics"] = summarize(table, results, folds)
    save_results(folder, results, table)
    return folder


def write_inspection(folder, table):
    """The embedding and the first electrode's weight tell the class."""
    rng, label = np.random.default_rng(0), pd.factorize(table["label"], sort=True)[0]
    arrays = {name: table[name].to_numpy(str) for name in ("label", "subject", "session", "stimulus")}
    embedding = rng.normal(size=(len(table), len(ELECTRODES))) + 9 * np.outer(label, np.eye(len(ELECTRODES))[0])
    arrays |= {"side": np.where(table["fold"] == 0, "test", "train"), "trial": table["trial"].to_numpy()}
    arrays |= {"embedding": embedding, "electrode_weights": embedding, "poincare": embedding / 20}
    (folder / "inspection").mkdir()
    np.savez(folder / "inspection" / "seed0_fold0.npz", **arrays)
    epochs = [{"epoch": epoch, "train_loss": 1 / (epoch + 1), "val_loss": 2 / (epoch + 1)} for epoch in range(3)]
    (folder / "models" / "seed0_fold0").mkdir(parents=True)
    (folder / "models" / "seed0_fold0" / "history.json").write_text(json.dumps({"classify": epochs}))


def write_study(folder, axes, points, **fields):
    """`points` maps each run's folder name to its labels."""
    runs = [{"folder": name, "point": dict(zip(axes, point, strict=True))} for name, point in points.items()]
    study = {"format_version": 1, "name": "study", "title": "A study", "axes": axes, "curve": None, "probes": False}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.json").write_text(json.dumps(study | {"runs": runs} | fields))
