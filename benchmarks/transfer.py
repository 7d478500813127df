"""python -m benchmarks.transfer EEGMAT_CSV SSVEP_FOLDER: prints the table of docs/pretraining.md."""

import os
from argparse import ArgumentParser
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.processes import scratch
from emo_ssl import compose_experiment, pretrain_encoder, run_experiment
from emo_ssl.runner.run_data import RunData

N_FOLDS = 3
SHARED = "method=simclr backbone=filter_bank budget=quick preprocessing.sfreq=128 preprocessing.window_s=2 logger=none"
TESTING = f"protocol=subject_kfold protocol.n_folds={N_FOLDS} label_fraction=0.1 label_unit=trial"
# Each pretrained network, and the one from random weights that it is compared with.
PAIRS = {"Fine-tuned": ("finetune", "scratch"), "Probed": ("probe", "random_probe")}


def keys(dataset, key):
    """The overrides that put a dataset under this key."""
    group, settings = dataset
    choice = f"data={group}" if key == "data" else f"+data@{key}={group}"
    return [choice, *(f"{key}.{name}={value}" for name, value in settings.items())]


def accuracies(datasets, folds, seeds, folder, overrides):
    """Each test subject's accuracy per window, by dataset and way of training."""
    shared, found = [*SHARED.split(), f"cache_dir={folder / 'cache'}", *overrides], defaultdict(dict)
    for fold in folds:
        testing = {name: [*shared, *keys(each, "data"), *TESTING.split()] for name, each in datasets.items()}
        sources = []
        for position, (name, dataset) in enumerate(datasets.items()):
            key = f"sources.{name}" if position else "data"
            tested = RunData(compose_experiment(*testing[name])).splits[fold].test.table()["subject"].unique()
            sources += [*keys(dataset, key), f"{key}.exclude_subjects={tested.tolist()}"]
        pretrain_encoder(*shared, *sources, f"output_dir={folder / 'encoder'}")
        for name in datasets:
            for pretrained, random in PAIRS.values():
                for training, start in ((pretrained, folder / "encoder"), (random, "null")):
                    run = [f"method.training={training}", f"encoder={start}", f"folds=[{fold}]", f"seeds={seeds}"]
                    results = run_experiment(compose_experiment(*testing[name], *run, f"output_dir={folder / 'run'}"))
                    scores = results["metrics"]["window"]["per_subject"]
                    found[name, training] |= {subject: 100 * own["accuracy"] for subject, own in scores.items()}
    return {key: pd.Series(scores) for key, scores in found.items()}


def rows(datasets, found):
    yield "| Data | Test subjects | Encoder | Pretrained | Random start | Gain (95 % interval) |"
    yield "|---|---|---|---|---|---|"
    for name in datasets:
        for title, pair in PAIRS.items():
            ours, theirs = (found[name, training] for training in pair)
            low, high = stats.ttest_1samp(gains := ours - theirs, 0).confidence_interval()
            gain = f"{np.mean(gains):+.1f} ({low:+.1f} to {high:+.1f})"
            yield f"| {name} | {len(gains)} | {title} | {ours.mean():.1f} | {theirs.mean():.1f} | {gain} |"


def main():
    parser = ArgumentParser(prog="python -m benchmarks.transfer")
    parser.add_argument("eegmat", type=Path, help="the table that docs/real-eeg.md writes")
    parser.add_argument("ssvep", type=Path, help="a BIDS folder whose events have a trial_type")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for every run")
    parser.add_argument("--folds", type=int, nargs="+", default=range(N_FOLDS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="of the runs that use labels")
    arguments = parser.parse_intermixed_args()
    datasets = {
        "eegmat": ("manifest", {"root": arguments.eegmat}),
        "ssvep": ("bids", {"root": arguments.ssvep, "target": "trial_type"}),
        "synthetic": ("synthetic", {"cap": "deap"}),
    }
    with scratch() as folder, Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        found = accuracies(datasets, arguments.folds, arguments.seeds, folder, arguments.overrides)
    print(*rows(datasets, found), sep="\n")


if __name__ == "__main__":
    main()
