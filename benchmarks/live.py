"""A stream of 62 electrodes through `Stream`: the wait for each prediction, and memory over a long session."""

import gc

import numpy as np

from benchmarks.processes import command, scratch
from benchmarks.scoring import HOUR_S, METHODS, SFREQ, TRIAL, untrained, write_recording
from benchmarks.table import Row, duration, gigabytes
from benchmarks.timing import now
from emo_ssl import Stream
from emo_ssl.dsp import caps

LINEAR = ("de_linear", "riemann", "auto")
N_UPDATES = {"quick": 300, "paper": 200}
FILL_S = 34  # the longest buffer, which is that of ICA


def latency():
    """From a chunk of 0.25 s to its update, with a full buffer. ICA is on where the budget has it."""
    for budget, methods in (("quick", LINEAR + METHODS), ("paper", METHODS)):
        for method in methods:
            model = untrained(method, budget, ica=True)
            if model.card.adapts:
                model = model.calibrate(TRIAL[:, : 20 * SFREQ], electrodes=caps.SEED, sfreq=SFREQ)
            stream, waits = Stream(model, caps.SEED, SFREQ), []
            stream.push(TRIAL[:, -FILL_S * SFREQ :], latest_only=True)
            gc.freeze()  # as the command does
            for chunk in np.split(TRIAL[:, : N_UPDATES[budget] * SFREQ // 4], N_UPDATES[budget], axis=1):
                started = now()
                (update,) = stream.push(chunk)
                waits.append(now() - started)
                if not update.predicted:
                    raise SystemExit(f"{method} gave no prediction: {update.problem}")
            gc.unfreeze()
            median, slowest = map(duration, np.quantile(waits, [0.5, 0.99]))
            yield Row(f"Live update, {method}, {budget}", f"median {median}", "", f"99th percentile {slowest}")


def eight_hours():
    with scratch() as folder:
        untrained("de_linear").save(folder / "model")
        usages = []
        for seconds in (2 * TRIAL.shape[1] // SFREQ, 8 * HOUR_S):
            replay = "--replay", write_recording(folder / "eeg.edf", seconds), "--speed", 0, "--updates", 0.2
            usages.append(command("live", folder / "model", *replay, "--out", folder / f"{seconds}.csv"))
        short, long = usages
        work = "Replay eight hours unpaced, with an update every 5 s, de_linear"
        growth = f"{(long.peak_bytes - short.peak_bytes) / 1e6:+.0f} MB at the peak"
        yield Row(work, str(long), f"eight minutes, {gigabytes(short.peak_bytes)}", growth)
