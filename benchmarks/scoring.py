"""Hours of 62-electrode EEG through `predict`, with each method at its published size."""

from functools import partial

import numpy as np

from benchmarks.processes import command, scratch
from benchmarks.table import Row, duration, gigabytes
from benchmarks.timing import count_operations, matrix_product, medians, timed
from emo_ssl.data.passband import Bandwidth
from emo_ssl.dsp import caps
from emo_ssl.dsp.levels import swing
from emo_ssl.dsp.pipeline import preprocess
from emo_ssl.inference.card import Card
from emo_ssl.inference.model import Model
from emo_ssl.inference.network import Network
from emo_ssl.recipes import recipe
from tests.layouts import write_edf

METHODS = ("gscl", "bsp_net", "region_transformer", "hyperbolic")
SFREQ, TRIAL_S, HOUR_S = 200, 240, 3600  # as on SEED
TRIAL = 10 * np.random.default_rng(0).laplace(size=(len(caps.SEED), TRIAL_S * SFREQ))


def one_hour():
    rate = matrix_product()
    with scratch() as folder:
        recording = write_recording(folder / "hour.edf", HOUR_S)
        for method in METHODS:
            model = untrained(method)
            usage = _predict(model, recording)
            share = _operations_per_second_of_eeg(model) * HOUR_S / usage.seconds / medians(rate, rounds=1)[0]
            result = f"{HOUR_S / usage.seconds:,.0f}x real time; {share:.0%} of the matrix-multiply rate"
            yield Row(f"Score one hour, {method}", str(usage), "", result)
    for method in METHODS:
        if (settings := _preprocessing(method)).ica:
            seconds = _ica_seconds(settings) * HOUR_S / TRIAL_S
            yield Row(f"ICA for that hour, {method}", duration(seconds), "", f"{HOUR_S / seconds:,.0f}x real time")


def ten_hours():
    with scratch() as folder:
        recordings = [write_recording(folder / f"{hours}.edf", hours * HOUR_S) for hours in (1, 10)]
        for method in METHODS:
            one, ten = (_predict(untrained(method), recording) for recording in recordings)
            result = f"{ten.seconds / one.seconds:.1f}x as long; {gigabytes(ten.peak_bytes)}"
            yield Row(f"Score ten hours, {method}", str(ten), f"one hour, {one}", result)


def write_recording(path, seconds):
    """An EDF file that repeats one trial, so that its length costs no memory."""
    content = write_edf(path, TRIAL, caps.SEED, SFREQ).read_bytes()
    header_size, repeats = int(content[184:192]), seconds // TRIAL_S
    n_records = str(repeats * int(content[236:244])).ljust(8).encode()
    with path.open("wb") as file:
        file.writelines([content[:236], n_records, content[244:header_size], *[content[header_size:]] * repeats])
    return path


def _preprocessing(method, budget="paper"):
    return recipe(method, budget).preprocessing.for_signals(SFREQ, None, len(caps.SEED))


def untrained(method, budget="paper", ica=False):
    """`ica` keeps the method's own, which is otherwise timed apart. The weights' values do not change the time."""
    settings = _preprocessing(method, budget)
    card = Card(
        method=recipe(method, budget).method,
        preprocessing=settings.model_copy(update={"ica": ica and settings.ica}),
        alignment="none",
        electrodes=caps.SEED,
        network_electrodes=caps.SEED,
        classes=("negative", "neutral", "positive"),
        trial_s=TRIAL_S,
        longest_trial_s=TRIAL_S,
        swing_microvolts=swing(TRIAL, SFREQ),
        trained_on=(),
        session_classes=1,  # so that a model that adapts takes a single recording
        bandwidth=Bandwidth.assumed(settings),
        origin={},
    )
    return Model(card, Network.untrained(card.method.stages(), card.task))


def _predict(model, recording):
    folder = recording.parent / model.card.method.name()
    model.save(folder)
    return command("predict", folder, recording, "--out", folder / "scores.csv", "--accelerator", "cpu")


def _operations_per_second_of_eeg(model, seconds=4):
    sample = partial(model, TRIAL[:, : seconds * SFREQ], electrodes=caps.SEED, sfreq=SFREQ)
    return count_operations(sample) / seconds


def _ica_seconds(settings):
    """What ICA adds to one trial's preprocessing."""
    variants = (settings, settings.model_copy(update={"ica": False}))
    with_ica, without = medians(*(timed(partial(preprocess, s, TRIAL, SFREQ, caps.SEED)) for s in variants), rounds=3)
    return with_ica - without
