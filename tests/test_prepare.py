import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import get_cachedir
from matplotlib.figure import Figure

from emo_ssl.data.building import open_store
from emo_ssl.dsp import caps
from emo_ssl.errors import UserError
from emo_ssl.prepare import prepare
from emo_ssl.reporting.drawing import draw_scalp_map
from tests import layouts
from tests.data.test_bad_data import eeg, raw_of
from tests.dsp.heads import Head

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def reused_data():
    """Here every store is built."""


@pytest.fixture
def summary(experiment, capsys):
    """What `prepare` prints, with single spaces."""

    def prepare_it(*overrides):
        prepare(experiment(*overrides))
        return " ".join(capsys.readouterr().out.split())

    return prepare_it


@pytest.mark.slow
def test_the_command_takes_any_path_and_label_and_needs_no_torch(tmp_path):
    def signal(slot):
        eeg = Head(layouts.TEN_TWENTY, 4, seed=10 * slot.subject + slot.trial).background()
        eeg[0] *= slot.subject != 2
        return eeg

    labels = ("[bold]$x^$", "开心", "开心")
    layouts.write_manifest(tmp_path / "脑电 (1), new", 2, trials=3, signal=signal, label=lambda _, n: labels[n - 1])
    arguments = ["data=manifest", "data.root=~/脑电 (1), new/trials.csv", "cache_dir=~/缓存 here"]
    home = dict.fromkeys(["HOME", "USERPROFILE"], str(tmp_path))  # the latter on Windows
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "emo_ssl.prepare", *arguments],
        env=os.environ | home | {"MPLCONFIGDIR": get_cachedir(), "PYTHONIOENCODING": "utf-8"},
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert [line for line in done.stderr.splitlines() if not line.startswith("import time:")] == []
    assert not re.search(r"\| +(torch|lightning)$", done.stderr, re.MULTILINE)
    printed = " ".join(done.stdout.split())
    assert "2 subjects, 2 sessions, 6 trials of 4 s, 0.01 hours" in printed
    assert "[bold]$x^$ 2 2 8 33.3 0 开心 2 4 16 66.7 0" in printed
    assert "Flat electrodes: 1 Fp1 in 3 trials of subject 02 Noisy electrodes: none" in printed
    assert "none is out of place" in printed
    (figure,) = (tmp_path / "缓存 here").rglob("*.png")
    assert f"Figure: {figure}" in done.stdout
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_a_run_finds_the_stores_ready(experiment, capsys):
    composed = experiment(
        "data.n_subjects=2",
        "preprocessing.ica=true",
        "protocol=cross_dataset",
        "data@source=synthetic",
        "source.n_subjects=1",
        "source.n_stimuli=3",
        "source.sfreq=200",
    )
    prepare(composed)
    assert re.search(r"ICA removed [1-9]\d* eye and 0 muscle components, from \d+ of 18", capsys.readouterr().out)
    store = open_store(composed.data, composed.preprocessing, composed.cache_dir)
    open_store(composed.source, store.preprocessing, composed.cache_dir)
    assert "Preparing" not in capsys.readouterr().out


def test_mped_gets_a_verdict_on_its_rows_and_names_nobody(tmp_path, summary):
    def signal(slot):
        return np.vstack([Head(caps.SEED, 1, 1000, slot.trial).background(), layouts.noise(slot)[:5]])

    own_folder = layouts.write_mped(tmp_path / "data", 1, signal=signal) / "raw_EEG_signals" / layouts.mped_name(1)
    printed = summary("data=mped", f"data.root={own_folder}", "method=de_linear", "preprocessing.window_s=0.25")
    assert "The data contradict the current setting. Use data.rows=first_62." in printed
    assert "Skipped: 6 trials" in printed
    assert "Partial download: 1 of 23" in printed
    written = [path for path in tmp_path.rglob("*") if path.is_file() and tmp_path / "data" not in path.parents]
    assert {path.suffix for path in written} >= {".png", ".journal"}
    for text in (printed.encode(), *(bytes(path) + path.read_bytes() for path in written)):
        assert layouts.mped_name(1).encode() not in text


def test_seeds_features_are_described_as_far_as_they_can_be(tmp_path, summary):
    def signal(slot):
        return layouts.noise(slot) * (np.arange(62) != 1)[:, None]

    layouts.write_seed(tmp_path, 1, 4, features=True, signal=signal)
    printed = summary("data=seed", f"data.root={tmp_path}", "data.features=de_LDS", "method=de_linear")
    assert "1 subject, 3 sessions, 45 trials of 4 s" in printed
    assert "62 electrodes, DE in 5 bands" in printed
    assert "Flat electrodes: 1 Fpz in 45 trials of subject 1 Neighbour check" in printed
    assert "too little for EEG" in printed


def test_a_single_electrode_and_window_still_get_a_summary(summary):
    assert "Neighbour check: not made" in summary("data.cap=[Cz]", "data.seconds=2", "method=de_linear")


def test_the_altered_copy_of_deap_does_not_pass(tmp_path, summary):
    def altered(subject):  # with no rating below 1, so that only the labels as a whole give it away
        return layouts.mirrored(layouts.deap_ratings(subject).clip(max=8))

    layouts.write_deap(tmp_path, 1, 1, ratings=altered)
    with pytest.raises(UserError, match="widely mirrored copy"):
        summary("data=deap", f"data.root={tmp_path}")


@pytest.mark.parametrize(("name", "right", "front"), [("F3", -1, 1), ("P4", 1, -1)])
def test_a_scalp_map_has_the_nose_up_and_left_on_the_left(name, right, front):
    image = draw_scalp_map(Figure().subplots(), np.array(caps.DEAP) == name, caps.DEAP)
    pixels = np.ma.masked_invalid(image.get_array())
    row, column = np.unravel_index(pixels.argmax(), pixels.shape)
    assert image.origin == "lower"
    assert np.sign(np.array([column, row]) - len(pixels) / 2).tolist() == [right, front]


@pytest.mark.parametrize("n_files", [3, 26])
def test_each_file_is_listed_before_too_many_rejections_are_refused(tmp_path, experiment, capsys, n_files):
    for n in range(n_files):
        marks = [(0, 0, "go"), (3, 0, "stop"), (4, 0, "go"), *([(0, 7, "BAD")] if n == n_files - 1 else [])]
        raw_of(eeg(7, n), ["T7"] if n == 1 else [], marks).save(tmp_path / f"{n}_raw.fif", verbose="error")
    files = layouts.write_csv(tmp_path / "f.csv", [("file", "subject"), *((f"{n}_raw.fif", n) for n in range(n_files))])
    markers = layouts.write_csv(
        tmp_path / "m.csv", [("marker", "duration_s", "label"), ("go", 2, "a"), ("stop", 1, "b")]
    )
    composed = experiment("data=manifest", f"data.root={files}", f"data.markers={markers}")
    with pytest.raises(UserError, match=f"Nothing is left of subject {n_files - 1}"):
        prepare(composed)
    printed = " ".join(capsys.readouterr().out.split())
    assert "1_raw.fif 3 T7 (marked bad) 0.0 %" in printed
    assert f"{n_files - 1}_raw.fif 3 100.0 %" in printed
    assert ("24 worst of 26 files" in printed) == (n_files == 26)
    assert printed.count("Markers in") == printed.count(": go (2), stop (1)") == 1
    table = pd.read_csv(next(composed.output_dir.glob("*.csv")))
    assert table["rejected_percent"].tolist() == [0] * (n_files - 1) + [100]
    assert next(composed.output_dir.glob("*.png")).read_bytes().startswith(b"\x89PNG")


def test_data_with_nothing_good_still_get_their_table(tmp_path, experiment, capsys):
    table = layouts.write_manifest(
        tmp_path, 1, trials=2, signal=lambda slot: layouts.noise(slot) * (np.arange(19) > 5)[:, None]
    )
    with pytest.raises(UserError, match="too many bad electrodes"):
        prepare(experiment("data=manifest", f"data.root={table}"))
    assert capsys.readouterr().out.count("100.0 %") == 2
