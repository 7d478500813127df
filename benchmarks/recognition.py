"""python -m benchmarks.recognition FOLDER...: how well the EDF recordings in these folders are recognised.

Prints the figures of docs/models.md: the changed copies that are found, and how near different recordings come.
"""

import sys
import time
from itertools import count
from pathlib import Path

import numpy as np

from emo_ssl.data.signatures import agreements, landmarks_of, same_signals
from emo_ssl.dsp.filters import band_pass, resample
from emo_ssl.readers.recordings import Recording

RATE, SECONDS, N_SURROGATES = 128, 60, 100_000
NUMBERS = count()


def signature(signal, names, sfreq=RATE):
    return f"{next(NUMBERS)}:{landmarks_of(signal, sfreq, names)}"


def piece(seconds):
    return lambda x, names: signature(x[:, 1001 : 1001 + seconds * RATE], names)


CHANGES = {
    "Cut 37 samples later and 1 s shorter": lambda x, names: signature(x[:, 37:-RATE], names),
    **{f"A piece of {seconds} s": piece(seconds) for seconds in (2, 3, 4, 5, 10)},
    "In volts, in steps of 0.5 uV": lambda x, names: signature(np.round(2 * x) / 2e6, names),
    "Electrodes reversed": lambda x, names: signature(x[::-1], names[::-1]),
    "Four electrodes": lambda x, names: signature(x[:8:2], names[:8:2]),
    "One electrode": lambda x, names: signature(x[2:3], names[2:3]),
    **{
        f"Resampled to {hz} Hz": lambda x, names, hz=hz: signature(resample(x, RATE, hz)[:, 3:], names, hz)
        for hz in (100, 250, 1000)
    },
    **{
        f"Filtered to {band[0]}-{band[1]} Hz": lambda x, names, band=band: signature(band_pass(x, RATE, band), names)
        for band in ((4, 45), (1, 30), (8, 30), (1, 20))
    },
    "Average reference": lambda x, names: signature(x - x.mean(axis=0), names),
    "Average reference, 4-45 Hz, 200 Hz, 20 s": lambda x, names: signature(
        resample(band_pass(x - x.mean(axis=0), RATE, (4, 45)), RATE, 200)[:, 333:4333], names, 200
    ),
}


def surrogate(signal, rng):
    """5 s with a real stretch's spectra and correlations between electrodes, and random phases."""
    start = rng.integers(signal.shape[1] - 5 * RATE)
    spectrum = np.fft.rfft(signal[:, start : start + 5 * RATE])
    return np.fft.irfft(spectrum * np.exp(2j * np.pi * rng.random(spectrum.shape[1])))


def print_nearest(title, signatures):
    start = time.process_time()
    n_matched = len(list(same_signals(signatures)))
    seconds = time.process_time() - start
    moments = max((moments for _, _, moments, _ in agreements(signatures, least=2)), default=1)
    print(f"{len(signatures):,} {title}: {n_matched} matched in {seconds:.2f} s; at most {moments} moments agree")


def main():
    recordings = []
    for path in sorted(path for folder in sys.argv[1:] for path in Path(folder).rglob("*.edf")):
        recording = Recording(path)
        if recording.sfreq == RATE:
            names = tuple(recording.electrodes)
            recordings.append((recording.microvolts(names), names))
    minutes = [(signal[:, : SECONDS * RATE], names) for signal, names in recordings]
    known = [signature(*minute) for minute in minutes]
    for title, change in CHANGES.items():
        pairs = list(same_signals([change(*minute) for minute in minutes], known))
        n_found = sum(copy == original for copy, original in pairs)
        print(f"{title}: {n_found} of {len(known)} found, {len(pairs) - n_found} matched wrongly")

    for length in (5 * RATE, 10 * RATE, SECONDS * RATE):
        rows = [
            signature(signal[:, start : start + length], names)
            for signal, names in recordings
            for start in range(0, signal.shape[1] - length + 1, length)
        ]
        print_nearest(f"adjoining rows of {length // RATE} s", rows)
    rng = np.random.default_rng(0)
    drawn = (recordings[index] for index in rng.integers(len(recordings), size=N_SURROGATES))
    print_nearest("surrogate trials", [signature(surrogate(signal, rng), names) for signal, names in drawn])


if __name__ == "__main__":
    main()
