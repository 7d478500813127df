"""python -m benchmarks.recognition FOLDER...: how well the EDF recordings in these folders are recognised.

Prints the figures of docs/models.md: the changed copies that are found, and how near different recordings come.
"""

import sys
import time
from itertools import chain, count
from pathlib import Path

import numpy as np

from emo_ssl.data.signatures import AROUND_S, SHORT_S, agreements, landmarks_of, same_signals
from emo_ssl.dsp.filters import band_pass, resample
from emo_ssl.readers.recordings import Recording

RATE, SECONDS, N_SURROGATES, N_HOURS = 128, 60, 100_000, 40
NUMBERS = count()


def signature(signal, names, sfreq=RATE):
    return f"{next(NUMBERS)}:{landmarks_of(signal, sfreq, names)}"


def rows(signal, names, seconds, every=None, first=0):
    """The signatures of a file that is listed as rows of so many seconds, which begin `every` so many."""
    file, length, margin = next(NUMBERS), round(seconds * RATE), AROUND_S * RATE * (seconds < SHORT_S)
    signatures = []
    for start in range(first, signal.shape[1] - length + 1, round((every or seconds) * RATE)):
        lead = min(start, margin)
        span = (lead, lead + length) if margin else None
        landmarks = landmarks_of(signal[:, start - lead : start + length + margin], RATE, names, span)
        place = f"{round(1000 * start / RATE)}:{round(1000 * (start + length) / RATE)}"
        signatures.append(f"{next(NUMBERS)}:{landmarks}:{file}:{place}")
    return signatures


def piece(seconds):
    return lambda x, names: rows(x, names, seconds, SECONDS, 1001)[0]


CHANGES = {
    "Cut 37 samples later and 1 s shorter": lambda x, names: signature(x[:, 37:-RATE], names),
    **{f"A piece of {seconds} s": piece(seconds) for seconds in (1, 2, 3, 4, 5, 10)},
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
ROWS = {
    **{f"Adjoining rows of {n} s": lambda x, names, n=n: rows(x[:, 37:], names, n) for n in (1, 2, 3)},
    "A row of 1 s every 5 s": lambda x, names: rows(x[:, 37:], names, 1, 5),
    "Rows of 1 s, average reference": lambda x, names: rows((x - x.mean(axis=0))[:, 37:], names, 1),
    "Rows of 1 s, one electrode": lambda x, names: rows(x[2:3, 37:], names[2:3], 1),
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


def print_files(title, copies, originals):
    """Both hold a list of signatures for each file."""
    ours, theirs = (np.repeat(np.arange(len(side)), list(map(len, side))) for side in (copies, originals))
    pairs = {(ours[i], theirs[j]) for i, j in same_signals(list(chain(*copies)), list(chain(*originals)))}
    n_found = sum(copy == original for copy, original in pairs)
    print(f"{title}: {n_found} of {len(originals)} found, {len(pairs) - n_found} matched wrongly")


def main():
    recordings = []
    for path in sorted(path for folder in sys.argv[1:] for path in Path(folder).rglob("*.edf")):
        recording = Recording(path)
        if recording.sfreq == RATE:
            names = tuple(recording.electrodes)
            recordings.append((recording.microvolts(names), names))
    minutes = [(signal[:, : SECONDS * RATE], names) for signal, names in recordings]
    known = [[signature(*minute)] for minute in minutes]
    for title, change in CHANGES.items():
        print_files(title, [[change(*minute)] for minute in minutes], known)

    for seconds in (SECONDS, 2, 1):
        originals = [rows(*minute, seconds) for minute in minutes]
        for title, change in ROWS.items():
            print_files(f"{title}, against rows of {seconds} s", [change(*minute) for minute in minutes], originals)

    for seconds in (1, 2, 3, 5, 10, SECONDS):
        print_nearest(f"adjoining rows of {seconds} s", [row for whole in recordings for row in rows(*whole, seconds)])
    rng = np.random.default_rng(0)
    drawn = (recordings[index] for index in rng.integers(len(recordings), size=N_SURROGATES))
    print_nearest("surrogate trials", [signature(surrogate(signal, rng), names) for signal, names in drawn])
    hours = [
        rows(np.hstack([surrogate(signal, rng) for _ in range(3600 // 5)]), names, 1)
        for signal, names in recordings[:N_HOURS]
    ]
    print_nearest("rows of 1 s in surrogate files of an hour", list(chain(*hours)))


if __name__ == "__main__":
    main()
