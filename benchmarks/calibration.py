"""python -m benchmarks.calibration MANIFEST: the accuracies of docs/calibration.md and docs/live.md.

The manifest is that of docs/real-eeg.md: one recording of a minute for each person and state.
"""

import os
import sys
from argparse import ArgumentParser
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.processes import scratch
from emo_ssl import Model, compose_experiment, run_experiment
from emo_ssl.inference.sources import replay
from emo_ssl.reporting.terminal import interval

BASE = (
    "data=manifest protocol=subject_kfold protocol.n_folds=6 budget=quick preprocessing.window_s=2 precision=float32 "
    "logger=none"
)
CALIBRATION_S, RECORDING_S = 20, 60
CALIBRATIONS = {
    "Both states, no labels": "alignment=embedding protocol.calibration_labels=false",
    "Rest alone": "alignment=embedding align_on=rest protocol.calibration_labels=false",
    "Both states, with labels": "",
}


def calibration_rows(files, methods, folder):
    """Each recording's first seconds are a trial that calibrates, and its rest one that is scored alone."""
    stretches = pd.DataFrame({"start_s": [0, CALIBRATION_S], "end_s": [CALIBRATION_S, RECORDING_S]})
    files.merge(stretches, "cross").to_csv(manifest := folder / "cut.csv", index=False)
    yield "| Method | Calibrated on | Windows | Recordings | Uncalibrated | Gain |\n|---|---|--:|--:|--:|--:|"
    for method in methods:
        for name, overrides in CALIBRATIONS.items():
            metrics = _run(manifest, method, f"protocol.calibration_trials=1 {overrides}", folder)[0]["metrics"]
            window, trial = metrics["window"], metrics["trial"]
            paired = trial["calibration_gain"]
            gain = f"{100 * paired['accuracy']:+.1f} ({interval(paired['interval95'])})"
            accuracies = window["accuracy"], trial["accuracy"], trial["uncalibrated_accuracy"]
            yield f"| {method} | {name} | {' | '.join(f'{100 * each:.1f}' for each in accuracies)} | {gain} |"


def replay_rows(files, methods, folder):
    """Held-out people's recordings after their first seconds, on which a model that adapts is calibrated."""
    files.assign(start_s=0, end_s=RECORDING_S, stimulus=files["label"]).to_csv(
        manifest := folder / "whole.csv", index=False
    )
    yield "| Method | `predict` | Live | Difference | Same class |\n|---|--:|--:|--:|--:|"
    for method in methods:
        output = _run(manifest, method, "", folder)[1]
        tested = pd.read_csv(output / "predictions.csv", dtype=str).drop_duplicates("subject")
        answers = []
        for fold, subject in tested[["fold", "subject"]].to_numpy():
            model, own = Model.load(output / f"models/seed0_fold{fold}"), files[files["subject"] == subject]
            if model.card.adapts:
                own.assign(start_s=0, end_s=CALIBRATION_S).to_csv(folder / "first.csv", index=False)
                model = model.calibrate(folder / "first.csv", labels=False)
            answers += [
                _offline_and_live(model, file).assign(label=label) for file, label in own[["file", "label"]].to_numpy()
            ]
        table = pd.concat(answers)
        offline, live = (100 * np.mean(table[name] == table["label"]) for name in ("predicted", "live"))
        same = 100 * np.mean(table["predicted"] == table["live"])
        yield f"| {method} | {offline:.1f} | {live:.1f} | {live - offline:+.1f} | {same:.1f} |"


def _offline_and_live(model, file):
    """On the same windows. One for which live has no prediction counts as wrong."""
    window_s = model.card.preprocessing.window_s
    live = {
        round(update.time_s - window_s, 2): update.predicted
        for update in replay(model, file, 0, updates_per_s=1 / window_s)
    }
    windows = model(file).windows.query(f"{CALIBRATION_S} <= start_s < {RECORDING_S}")
    return windows.assign(live=windows["start_s"].round(2).map(live))


def _run(manifest, method, overrides, folder):
    settings = f"{BASE} method={method} {overrides}".split()
    experiment = compose_experiment(*settings, f"data.root={manifest}", f"cache_dir={folder / 'cache'}")
    experiment = experiment.model_copy(update={"output_dir": folder / experiment.folder_name})
    return run_experiment(experiment), experiment.output_folder


def main():
    parser = ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--calibrate", nargs="*", default=["de_linear"], metavar="METHOD")
    parser.add_argument(
        "--replay", nargs="*", default=["de_linear"], metavar="METHOD", help="overrides may follow it, in quotes"
    )
    arguments = parser.parse_args()
    files = pd.read_csv(arguments.manifest, dtype=str)[["file", "subject", "label"]]
    files["file"] = [arguments.manifest.resolve().parent / file for file in files["file"]]
    table = sys.stdout
    with scratch() as folder, Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        for rows, methods in ((calibration_rows, arguments.calibrate), (replay_rows, arguments.replay)):
            for row in [] if not methods else rows(files, methods, folder):
                print(row, file=table, flush=True)


if __name__ == "__main__":
    main()
