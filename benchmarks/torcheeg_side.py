"""Runs in TorchEEG's environment. Takes jobs as JSON, from its arguments or one a line, and answers with seconds."""

import json
import sys
import time
from contextlib import redirect_stdout
from copy import copy
from functools import cache
from tempfile import mkdtemp
from unittest.mock import Mock

import numpy as np
import torch
from scipy.signal import butter, sosfiltfilt
from torch.utils.data import DataLoader
from torcheeg import set_log_level, transforms
from torcheeg.datasets import DEAPDataset, FACEDDataset
from torcheeg.model_selection import LeaveOneSubjectOut

BANDS = {"theta": (4, 8), "alpha": (8, 14), "beta": (14, 31), "gamma": (31, 45)}  # ours, on DEAP
SFREQ, N_ELECTRODES, BASELINE_S = 128, 32, 3
EVALUATION_BATCH = 1024  # as ours
FILTERS = [butter(4, band, "bandpass", fs=SFREQ, output="sos") for band in BANDS.values()]


def filtered_trial(trial):
    """(channels, samples) -> (bands * electrodes, samples), re-referenced and filtered as ours."""
    eeg = trial[:N_ELECTRODES, BASELINE_S * SFREQ :]
    eeg = eeg - eeg.mean(axis=0)
    bands = np.vstack([sosfiltfilt(sos, eeg, padtype="even", padlen=3 * SFREQ // 4) for sos in FILTERS])
    return np.pad(bands, [(0, 0), (BASELINE_S * SFREQ, 0)])


def window_entropy(window):
    return 0.5 * np.log(2 * np.pi * np.e * window.var(axis=1)).reshape(len(BANDS), -1).T


def dataset(kind, root, io_path, **storage):
    if kind == "faced":
        return FACEDDataset(root_path=f"{root}/Processed_data", io_path=io_path, verbose=False, **storage)
    features = {
        "signals": {},
        "own_de": {"offline_transform": transforms.BandDifferentialEntropy(band_dict=BANDS)},
        "equal_de": {
            "before_trial": filtered_trial,
            "num_channel": len(BANDS) * N_ELECTRODES,
            "offline_transform": transforms.Lambda(window_entropy),
        },
    }
    return DEAPDataset(
        root_path=f"{root}/data_preprocessed_python",
        io_path=io_path,
        online_transform=transforms.ToTensor(),
        label_transform=transforms.Compose([transforms.Select("valence"), transforms.Binary(5.0)]),
        verbose=False,
        **features[kind],
        **storage,
    )


@cache  # LMDB refuses to open a file twice
def opened(in_memory, **data):
    windows = dataset(**data)
    for record in windows.eeg_io_router.values() if in_memory else ():
        record.to_memory()
    return windows


def loader(windows, batch_size, loader_workers, shuffle=False):
    return DataLoader(windows, batch_size, shuffle, num_workers=loader_workers, persistent_workers=loader_workers > 0)


def first_windows(out, **data):
    """Saves the features of the first subject's first trial, to compare with ours."""
    windows = dataset(**data)
    rows = windows.info.query("subject_id == 's01.dat' and trial_id == 0").index
    np.save(out, np.stack([windows[row][0] for row in rows]))


@cache  # so that the workers' start counts only in a warm-up
def _shuffled(batch_size, loader_workers, **data):
    return loader(opened(**data), batch_size, loader_workers, shuffle=True)


def epoch(**settings):
    for _ in _shuffled(**settings):
        pass


def loso(sides, network, batch_size, lr, epochs, loader_workers, threads, scratch, **data):
    """`sides` maps each subject to test to the one that validates. Logs, bars and checkpoints are off."""
    sys.modules["torch_scatter"] = Mock()  # another of its models imports this, which has to be compiled
    from torcheeg.models import DGCNN
    from torcheeg.trainers import ClassifierTrainer

    torch.set_num_threads(threads)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    correct = []
    for rest, test in LeaveOneSubjectOut(f"{mkdtemp(dir=scratch)}/split").split(opened(**data)):
        if validating := sides.get(test.info["subject_id"][0]):
            train, validation, is_held = copy(rest), copy(rest), rest.info["subject_id"] == validating
            train.info, validation.info = rest.info[~is_held], rest.info[is_held]
            trainer = ClassifierTrainer(DGCNN(len(BANDS), N_ELECTRODES, **network), 2, lr=lr, verbose=False)
            batches = loader(train, batch_size, loader_workers, shuffle=True)
            held_out = loader(validation, EVALUATION_BATCH, loader_workers)
            trainer.fit(batches, held_out, epochs, num_sanity_val_steps=0, **quiet)
            trainer.verbose = True  # or it returns no score
            (scores,) = trainer.test(loader(test, EVALUATION_BATCH, 0), **quiet)
            correct.append(scores["test_accuracy"])
    print(f"Accuracy in {len(correct)} folds: {np.mean(correct):.1%}")


def main(clock, *jobs):
    set_log_level("ERROR")
    now = getattr(time, clock)
    for name, settings in map(json.loads, jobs or sys.stdin):
        started = now()
        with redirect_stdout(sys.stderr):
            {job.__name__: job for job in (dataset, first_windows, epoch, loso)}[name](**settings)
        print(now() - started, flush=True)


if __name__ == "__main__":
    from benchmarks import torcheeg_side  # by this name its workers find the functions above

    torcheeg_side.main(*sys.argv[1:])
