import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from emo_ssl.data import building
from emo_ssl.data.building import JOURNAL, ROWS, files_found, open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.readers.base import Selection
from emo_ssl.readers.deap import DEAP
from emo_ssl.readers.manifest import Manifest
from emo_ssl.readers.synthetic import Synthetic
from tests import layouts
from tests.platforms import needs_posix

DEFAULTS = Preprocessing()
SYNTHETIC = Synthetic(n_subjects=3, n_stimuli=4, seconds=4)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def deap(tmp_path):
    return layouts.write_deap(tmp_path / "DEAP", seconds=2, form="python3") / "data_preprocessed_python"


@pytest.fixture
def built(monkeypatch):
    """The sources that have been read so far."""
    names, read = [], Selection.read  # a spy on the building code itself would change the store's key

    def spy(selection, source):
        names.append(source.name)
        return read(selection, source)

    monkeypatch.setattr(Selection, "read", spy)
    return names


def rewrite(path, change):
    content = pickle.loads(path.read_bytes())
    change(content)
    path.write_bytes(pickle.dumps(content))


def content(store):
    return [(store.file.parent / name).read_bytes() for name in (ROWS, JOURNAL)]


# Reuse


def test_another_target_or_signal_window_reuses_the_store(deap, cache, built):
    first = open_store(DEAP(root=deap), DEFAULTS, cache)
    reader = DEAP(root=deap.parent, target="arousal", threshold=4, ties="drop")
    second = Dataset.of(reader, open_store(reader, Preprocessing(window_s=2), cache))
    assert built == ["s01.dat", "s02.dat"]
    assert second.windows.store.file == first.file
    assert second.windows.shape == (32, 256)


def test_every_other_setting_has_its_own_store(cache):
    changes = {
        "notch": 50,
        "sfreq": 120,
        "band": (2, 40),
        "reference": "recorded",
        "reject_uv": 38,
        "crop": (1, None),
        "ica": True,
        "baseline": "scale",
        "normalize": "trial",
        "features": "signals",
        "bands": ((4, 8),),
        "window_s": 2,
        "stride_s": 0.5,
    }
    # These data are clean and have nothing around their trials, so three settings leave the rows as they are.
    assert changes.keys() == Preprocessing.model_fields.keys() - {"bad_data", "context_s", "max_rejected"}
    reader, de = Synthetic(n_subjects=1, n_stimuli=1, seconds=30), {"features": "de"}
    stores = [open_store(reader, Preprocessing(**de | {key: value}), cache) for key, value in changes.items()]
    stores += [open_store(one, Preprocessing(**de), cache) for one in (reader, reader.model_copy(update={"seed": 1}))]
    assert len({store.fingerprint for store in stores}) == len(stores)


@needs_posix
def test_a_file_changed_without_trace_in_its_size_or_date_is_read_again(deap, cache):
    path = deap / "s02.dat"
    before, status = open_store(DEAP(root=deap), DEFAULTS, cache), path.stat()
    rewrite(path, lambda content: np.negative(content["data"], out=content["data"]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    np.testing.assert_array_equal(open_store(DEAP(root=deap), DEFAULTS, cache).rows[-9:], -before.rows[-9:])


def test_changed_labels_in_a_manifest_are_read_again(tmp_path, cache):
    table = layouts.write_manifest(tmp_path, 1, 1, trials=2)
    reader = Manifest(root=table)
    open_store(reader, DEFAULTS, cache)
    table.write_text(table.read_text().replace("sad", "mad"))
    assert Dataset.of(reader, open_store(reader, DEFAULTS, cache)).task.classes == ("happy", "mad")


def alter_in_place(path):
    """One digit of the journal, or one byte of the rows, with the file's size and date kept."""
    status, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-999] + content[-999:].replace(b"1", b"2", 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_large_store_is_read_through_only_after_it_was_written_to(cache, monkeypatch):
    store, reads, fromfile = open_store(SYNTHETIC, DEFAULTS, cache), [], np.fromfile
    intact = content(store)
    monkeypatch.setattr(building, "SAMPLED_BYTES", len(intact[0]) // 5)
    monkeypatch.setattr(np, "fromfile", lambda *given, **named: reads.append(named) or fromfile(*given, **named))
    open_store(SYNTHETIC, DEFAULTS, cache)
    assert len(reads) == 2  # of 12 trials
    alter_in_place(store.file)
    assert content(open_store(SYNTHETIC, DEFAULTS, cache)) == intact


@pytest.mark.parametrize("name", [ROWS, JOURNAL])
@pytest.mark.parametrize(
    "damage", [os.remove, lambda path: os.truncate(path, 99), lambda path: path.write_text("?\n"), alter_in_place]
)
@pytest.mark.parametrize("suffix", ["", ".draft"])
@needs_posix
def test_a_damaged_store_or_draft_is_rebuilt(cache, name, damage, suffix):
    store = open_store(SYNTHETIC, DEFAULTS, cache)
    intact, folder = content(store), store.file.parent
    damage(folder.rename(folder.with_suffix(suffix)) / name)
    assert content(open_store(SYNTHETIC, DEFAULTS, cache)) == intact


# Other processes

BUILD = """
import os, signal, sys, time
from itertools import count
from pathlib import Path
from emo_ssl.data import building
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.synthetic import Synthetic

def prepare_trial(*arguments, trials=count(1), original=building.prepare_trial):
    {before_each_trial}
    return original(*arguments)

building.prepare_trial = prepare_trial
reader = Synthetic(n_subjects=3, n_stimuli=4, seconds=4)
reader.catalog()
print("ready", flush=True)
sys.stdin.readline()
print(building.open_store(reader, Preprocessing(), Path(sys.argv[1])).fingerprint)
"""


def start_build(cache, before_each_trial):
    command = [sys.executable, "-c", BUILD.format(before_each_trial=before_each_trial), cache]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_two_processes_build_one_store_once(tmp_path, cache):
    processes = [start_build(cache, "time.sleep(0.05)") for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    output = "".join(process.communicate(timeout=120)[0] for process in processes)
    alone = open_store(SYNTHETIC, DEFAULTS, tmp_path / "alone")
    assert output.count("Preparing") == 1
    assert output.count(alone.fingerprint) == 2
    assert content(open_store(SYNTHETIC, DEFAULTS, cache)) == content(alone)


@needs_posix
def test_a_killed_build_continues_to_the_same_bytes(tmp_path, cache, built):
    process = start_build(cache, "next(trials) == 7 and os.kill(os.getpid(), signal.SIGKILL)")
    process.communicate("\n", timeout=120)
    assert process.returncode == -signal.SIGKILL
    with next(cache.glob(f"stores/*.draft/{JOURNAL}")).open("a") as journal:
        journal.write('[{"subject": "0')  # as if the kill had come in mid-line
    continued = open_store(SYNTHETIC, DEFAULTS, cache)
    assert built == ["synthetic subject 2", "synthetic subject 3"]
    assert content(continued) == content(open_store(SYNTHETIC, DEFAULTS, tmp_path / "in one go"))


# Errors


def refusal(reader, cache, settings=DEFAULTS):
    """The message, checked to be short and to leave nothing in the cache but an empty lock."""
    with pytest.raises(UserError) as caught:
        open_store(reader, settings, cache)
    assert [path for path in cache.glob("stores/*") if path.suffix != ".lock"] == []
    message = str(caught.value)
    assert "\n" not in message
    assert len(message.replace(str(cache.parent), "")) < 250
    return message


def setting(name, index, value):
    return lambda path: rewrite(path, lambda content: content[name].__setitem__(index, value))


def cutting(index):
    return lambda path: rewrite(path, lambda content: content.update(data=content["data"][index]))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: os.truncate(path, 100_000), "truncated"),
        (lambda path: path.write_text("<html>503</html>"), "is not a pickled dictionary"),
        (cutting(np.s_[:39]), "has shape (39, 40, 640)"),
        (setting("data", (6, 2, 500), np.nan), "trial 7: it has NaN or infinite samples (F3)"),
        (setting("labels", (6, 0), np.inf), "a rating that is infinite"),
        (cutting(np.s_[..., :512]), "trial 1: it lasts 1 s after any cropping, less than one window of 2 s"),
        (lambda path: path.write_bytes(pickle.dumps({"data": shutil.which})), "Nothing in it was run"),
        (lambda path: shutil.copy(path.with_name("s01.dat"), path), "twice: s01.dat, trial 1 and s02.dat, trial 1"),
    ],
)
def test_a_bad_second_file_is_named_with_its_fault(deap, cache, damage, cause):
    damage(deap / "s02.dat")
    message = refusal(DEAP(root=deap), cache, Preprocessing(window_s=2))
    assert "s02.dat" in message
    assert cause in message


def test_a_band_above_nyquist_is_refused_before_any_reading(deap, cache, built):
    assert "above 64 Hz (Nyquist)" in refusal(DEAP(root=deap), cache, Preprocessing(band=(4, 70)))
    assert built == []


def test_a_window_too_long_for_a_reused_store_names_the_trial(deap, cache):
    open_store(DEAP(root=deap), DEFAULTS, cache)
    with pytest.raises(UserError, match=r"s01.dat, trial 1: it lasts 2 s"):
        Dataset.of(DEAP(root=deap), open_store(DEAP(root=deap), Preprocessing(window_s=3), cache))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_gets_its_space_back(cache, monkeypatch, built, code):
    def fsync(descriptor):
        if len(built) == 2:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    assert f"The disk is full: cannot write {cache}" in refusal(SYNTHETIC, cache)


def test_a_command_catalogues_its_files_once_unless_they_change(tmp_path, cache, monkeypatch):
    reader, calls, catalog = Manifest(root=layouts.write_manifest(tmp_path, subjects=1)), [], Manifest.catalog
    monkeypatch.setattr(Manifest, "catalog", lambda self: calls.append(self) or catalog(self))
    with files_found({reader: True}):
        for preprocessing in (DEFAULTS, Preprocessing(features="de")):
            assert set(open_store(reader, preprocessing, cache).trials["seconds"]) == {4}
        assert len(calls) == 1
        layouts.write_manifest(tmp_path, subjects=1, seconds=6)
        assert set(open_store(reader, DEFAULTS, cache).trials["seconds"]) == {6}
    with files_found({reader: True}):
        pass
    layouts.write_csv(reader.root, [line.split(",") for line in reader.root.read_text().splitlines()[:3]])
    assert len(open_store(reader, DEFAULTS, cache).trials) == 2  # nothing is kept beyond the command
