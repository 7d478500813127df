"""Preparing a study of hour-long recordings, beside the plain MNE script for the same steps."""

import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks.processes import command, scratch, watched
from benchmarks.table import Row, duration, gigabytes
from emo_ssl.dsp import caps
from tests.layouts import write_csv, write_edf

CAP = [*caps.SEED[:57], "O1", "Oz", "O2", "AFz", "Iz", "FT9", "FT10"]
SFREQ, HOUR_S, EVERY_S, TRIAL_S = 1000, 3600, 60, 55
BYTES_PER_FILE = 0.58e9  # the recording and its part of the store
STEPS = "preprocessing.sfreq=128", "preprocessing.band=[4,45]", "preprocessing.normalize=none"
PLAIN_FILES = 3


def hours(most=100):
    with scratch() as folder:
        n_files = min(most, int(0.9 * shutil.disk_usage(folder).free / BYTES_PER_FILE)) // 10 * 10
        files = [_write_hour(folder / f"{number}.edf", number) for number in range(n_files)]
        few, many = (_prepare(files[:count], folder) for count in (n_files // 10, n_files))
        plain = watched([sys.executable, "-m", __name__, *files[:PLAIN_FILES]])
    plain_s = plain.seconds / PLAIN_FILES * n_files
    yield Row(
        f"Prepare {n_files} recordings of an hour, 64 channels at 1,000 Hz",
        str(many),
        f"MNE, {duration(plain_s)} (from {PLAIN_FILES} files), {gigabytes(plain.peak_bytes)}",
        f"{plain_s / many.seconds:.1f}x",
    )
    result = f"{many.seconds / few.seconds:.1f}x as long"
    yield Row("The same, against a tenth of the files", str(many), str(few), result)


def _write_hour(path, seed):
    """An EDF file of noise, written a minute at a time."""
    content = write_edf(path, np.tile([-40.0, 40.0], (len(CAP), SFREQ // 2)), CAP, SFREQ).read_bytes()  # one record
    rng, header_size = np.random.default_rng(seed), int(content[184:192])
    with path.open("wb") as file:
        file.writelines([content[:236], str(HOUR_S).ljust(8).encode(), content[244:header_size]])
        for _ in range(HOUR_S // 60):
            file.write(rng.integers(-9000, 9000, (len(content) - header_size) // 2 * 60, np.int16).data)
    return path


def _prepare(files, folder):
    rows = [
        (file, file.stem, "ab"[start // EVERY_S % 2], start, TRIAL_S)
        for file in files
        for start in range(0, HOUR_S, EVERY_S)
    ]
    table = write_csv(folder / "trials.csv", [("file", "subject", "label", "start_s", "duration_s"), *rows])
    usage = command("prepare", "data=manifest", f"data.root={table}", f"cache_dir={folder / 'cache'}", *STEPS)
    shutil.rmtree(folder / "cache")
    return usage


def _plain_mne(path):
    import mne

    raw = mne.io.read_raw(path, preload=True, verbose="error").resample(128, verbose="error")
    raw.filter(4, 45, verbose="error").set_eeg_reference("average", verbose="error")
    trials = [raw.get_data(tmin=start, tmax=start + TRIAL_S) for start in range(0, HOUR_S, EVERY_S)]
    np.save(path.with_suffix(".npy"), np.array(trials, np.float32))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        _plain_mne(Path(name))
