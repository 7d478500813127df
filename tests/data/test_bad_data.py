"""Bad electrodes and stretches, from a file to its windows."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import count

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, resample_poly, sosfiltfilt

from emo_ssl.data.alignment import align
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.groups import inner_folds
from emo_ssl.data.loader import gather
from emo_ssl.data.protocols import WindowSplit
from emo_ssl.data.split import LeakError, Split
from emo_ssl.dsp import caps
from emo_ssl.dsp.pieces import between
from emo_ssl.dsp.pipeline import preprocess
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.dsp.screening import DISCONTINUITY, MARKED, Context
from emo_ssl.errors import UserError
from emo_ssl.readers.manifest import Manifest
from tests import layouts
from tests.dsp.heads import Head

pytestmark = pytest.mark.filterwarnings("error")

CAP, RATE = caps.TEN_TWENTY, 250
CZ = CAP.index("Cz")


def eeg(seconds=20, seed=0):
    head = Head(CAP, seconds, RATE, seed)
    return head.background() + head.blinks(microvolts=100)


def raw_of(signal, bads=(), marks=()):
    raw = mne.io.RawArray(1e-6 * signal, mne.create_info(list(CAP), RATE, "eeg"), verbose="error")
    raw.info["bads"] = list(bads)
    return raw.set_annotations(mne.Annotations(*zip(*marks, strict=True))) if marks else raw


@pytest.fixture
def dataset(tmp_path):
    """Of one file for each subject, by default with a trial at 0-12 s and another at 12-20 s."""
    numbers = count()

    def build(*raws, trials=((0, 12), (12, 8)), **settings):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        rows = [("file", "subject", "label", "start_s", "duration_s")]
        for subject, raw in enumerate(raws, 1):
            raw.save(folder / f"{subject}_raw.fif", fmt="double", verbose="error")
            rows += [(f"{subject}_raw.fif", subject, "ab"[n % 2], *times) for n, times in enumerate(trials)]
        reader = Manifest(root=layouts.write_csv(folder / "trials.csv", rows))
        return Dataset.of(reader, open_store(reader, Preprocessing(**settings), folder))

    return build


def starts(windows, trial=0):
    return windows[windows.trial == trial].table()["start_s"].tolist()


def values(windows):
    return gather(windows, np.arange(len(windows))).numpy()


def prepared(signal, context=None, **settings):
    settled = Preprocessing(**settings).for_signals(RATE, None, len(CAP))
    return preprocess(settled, signal, RATE, CAP, context=context or Context())


# Electrodes


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda row: 0 * row, "flat"),
        (lambda row: 0 * row + 187_500, "flat"),
        (lambda row: row / 1000, "flat"),
        (lambda row: np.where(np.arange(len(row)) > RATE, 3200, row), "flat"),
        (lambda row: np.clip(300 * row, -2000, 2000), "railed"),
        (lambda row: 1000 * row, "oversized"),
        (lambda row: row + np.random.default_rng(0).normal(0, 400, len(row)), "oversized"),
        (lambda row: np.nan * row, "marked bad"),
    ],
)
def test_a_bad_electrode_is_interpolated_as_mne_does_it(dataset, spoil, cause):
    signal = eeg()
    by_mne = raw_of(signal, ["Cz"]).set_montage("colin27_1005").interpolate_bads(verbose="error")
    signal[CZ] = spoil(signal[CZ])
    found = dataset(raw_of(signal, ["Cz"] if cause == "marked bad" else []))
    assert found.windows.store.trials["bad_electrodes"].tolist() == [{"Cz": cause}] * 2
    np.testing.assert_allclose(values(found.windows), values(dataset(by_mne).windows), atol=0.5)


@pytest.mark.parametrize(
    "signal",
    [
        eeg().round(),
        4200 + 0.51 * (eeg() / 0.51).round(),
        (10 * np.sin(2 * np.pi * 3 * np.arange(5000) / RATE + np.arange(19)[:, None])).round(1),
    ],
    ids=["whole microvolts", "offset", "tone"],
)
def test_rounding_is_not_taken_for_a_fault(signal):
    result = prepared(signal)
    assert (result.bad_electrodes, result.good) == ({}, [(0, 4000)])


@pytest.mark.parametrize("kind", ["hum", "burst"])
def test_hum_and_a_burst_do_not_make_an_electrode_oversized(kind):
    signal, seconds = eeg(), np.arange(20 * RATE) / RATE
    burst = np.random.default_rng(0).normal(size=len(seconds)) * (seconds < 4)
    signal[CZ] += 1000 * (np.sin(2 * np.pi * 50 * seconds) if kind == "hum" else burst)
    assert prepared(signal).bad_electrodes == {}


@pytest.mark.parametrize("settings", [{"ica": True, "normalize": "electrode"}, {"features": "de"}], ids=str)
def test_the_zeros_of_a_reference_electrode_are_a_true_reading(settings):
    signal = eeg()
    result = prepared(signal - signal[CZ], **settings)
    assert result.bad_electrodes == {}
    np.testing.assert_allclose(result.rows, prepared(signal, **settings).rows, atol=1e-3)


# Stretches


@pytest.mark.parametrize(
    "settings",
    [
        {"band": (0.5, 45), "notch": 50, "normalize": "trial"},
        {"band": (4, 45), "ica": True, "normalize": "electrode", "sfreq": 128},
        {"features": "de", "crop": (1, None)},
    ],
    ids=str,
)
def test_nothing_in_a_bad_span_reaches_a_good_window(dataset, settings):
    results = []
    for gain in (1, 300, np.nan):
        signal = eeg()
        signal[:, round(4.3 * RATE) : round(6.1 * RATE)] *= gain
        windows = dataset(raw_of(signal, marks=[(4.3, 1.8, "BAD_motion")]), **settings).windows
        assert starts(windows) == [0, 1, 2, 3, 7, 8, 9, 10, 11]["crop" in settings :]
        results.append(align(windows.store, "zscore").rows)
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])


def test_alignment_is_fitted_on_good_rows_alone(dataset):
    windows = dataset(raw_of(eeg(), marks=[(4, 4, "BAD_motion")])).windows
    rows = align(windows.store, "zscore").rows[windows.first_row[:, None] + np.arange(windows.length)]
    np.testing.assert_allclose(rows.std(axis=(0, 1)), 1, atol=0.01)


@pytest.mark.parametrize("rows", [slice(None), slice(3, 4)], ids=["all electrodes", "one"])
def test_a_flat_stretch_costs_the_windows_that_it_touches(dataset, rows):
    signal = 4200 + eeg()
    signal[rows, 4 * RATE : round(5.5 * RATE)] = 0
    found = dataset(raw_of(signal), band=(1, 45))
    assert starts(found.windows) == [0, 1, 2, 3, 6, 7, 8, 9, 10, 11]
    assert np.abs(values(found.windows)).max() < 100
    assert [found.bad_data[name]["windows_rejected"] for name in "ab"] == [2, 0]


@pytest.mark.parametrize("bad_data", ["repair", "keep"])
def test_no_window_spans_a_discontinuity_even_when_recut(dataset, bad_data):
    signal = eeg()
    signal[0, 3 * RATE : round(7.5 * RATE)] += 5000
    windows = dataset(
        raw_of(signal, marks=[(3, 0, "EDGE boundary"), (7.5, 0, "EDGE boundary")]), bad_data=bad_data
    ).windows
    assert starts(windows) == [0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11]
    assert starts(windows.recut(3, 1)) == [0, 3, 4, 8, 9]
    assert np.abs(values(windows)).max() < 100


@pytest.mark.parametrize("sfreq", [100, 128, 250, 600])
@pytest.mark.parametrize("is_pause", [False, True])
def test_samples_after_a_gap_keep_their_time(sfreq, is_pause):
    def tones(rate):
        return 10 * np.sin(2 * np.pi * 5 * np.arange(10 * rate) / rate + np.arange(19)[:, None])

    signal, context = tones(RATE), Context(bad_spans=((503, 1011, MARKED),))
    if is_pause:
        signal = np.delete(signal, np.s_[503:1011], axis=1)
        context = Context(bad_spans=((503, 503, DISCONTINUITY),), pauses=((503, 508),))
    result = prepared(signal, context, sfreq=sfreq, reference="recorded")
    assert result.good == [(0, 503 * sfreq // RATE), (-(-1011 * sfreq // RATE), 10 * sfreq)]
    np.testing.assert_allclose(
        result.rows.T[:, 5 * sfreq : 9 * sfreq], tones(sfreq)[:, 5 * sfreq : 9 * sfreq], atol=0.15
    )


@given(st.lists(st.tuples(st.integers(-5, 25), st.integers(0, 6)), max_size=5))
def test_what_gaps_leave_is_every_unbroken_run_outside_them(gaps):
    spans = between([(start, start + length) for start, length in gaps], 0, 20)
    free = [n for n in range(20) if not any(start <= n < start + length for start, length in gaps)]
    assert [n for span in spans for n in range(*span)] == free
    assert [start for start, _ in spans] == [n for n in free if n - 1 not in free or (n, 0) in gaps]


@pytest.mark.parametrize("features", ["signals", "de"])
def test_reject_uv_leaves_out_large_windows_as_if_they_were_marked(dataset, features):
    signal, settings = eeg(), {"band": (4, 45), "normalize": "trial", "features": features}
    signal[2, round(5.4 * RATE) : round(5.5 * RATE)] += 900
    found = dataset(raw_of(signal), reject_uv=200, **settings).windows
    marked = dataset(raw_of(signal, marks=[(5, 1, "BAD")]), **settings).windows
    assert starts(found) == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11]
    np.testing.assert_array_equal(values(found), values(marked))


def test_reject_uv_judges_windows_of_the_length_in_use(tmp_path):
    reader = Manifest(root=layouts.write_manifest(tmp_path, 1, trials=2))
    stores = [open_store(reader, Preprocessing(reject_uv=64, window_s=s), tmp_path) for s in (0.5, 2)]
    for store, length in zip(stores, (64, 256), strict=True):
        whole = open_store(reader, Preprocessing(), tmp_path).rows.reshape(-1, length, 19)
        assert np.diff(store.good).sum() == length * (np.ptp(whole, axis=1).max(axis=1) <= 64).sum() < len(store.rows)


# Too many


def test_ruined_trials_are_left_out_and_counted(dataset):
    signals = [eeg(seed=seed) for seed in range(4)]
    signals[0][:, 12 * RATE :] = 0
    signals[1][:6, 12 * RATE :] = 0
    found = dataset(*map(raw_of, signals[:3]), raw_of(signals[3], ["T7"]))
    assert found.bad_data["b"] == {
        "trials": 4,
        "trials_rejected": 2,
        "trials_interpolated": 1,
        "windows": 32,
        "windows_rejected": 16,
    }
    assert found.notes[-1] == "No window is left of 1_raw.fif trial 2, 2_raw.fif trial 2."


def test_losing_a_person_or_most_of_a_class_is_refused_with_a_way_on(dataset):
    with pytest.raises(UserError, match=r"subject 2, because of too many bad electrodes.*exclude_subjects=\[2\]"):
        dataset(raw_of(eeg()), raw_of(eeg(seed=1), CAP[:4]))
    mostly_bad = raw_of(eeg(), marks=[(12, 5, "BAD")])
    with pytest.raises(UserError, match=r"5 of the 8 windows of class 'b'.*max_rejected.*bad_data=keep"):
        dataset(mostly_bad)
    assert [len(dataset(mostly_bad, **way).windows) for way in ({"max_rejected": 0.7}, {"bad_data": "keep"})] == [
        15,
        20,
    ]


def test_windows_lost_to_joins_get_a_remedy_that_applies(dataset):
    with pytest.raises(UserError, match=r"because of discontinuities.*make each piece a trial") as refusal:
        dataset(raw_of(eeg(), marks=[(n + 0.5, 0, "EDGE boundary") for n in range(20)]))
    assert "bad_data=keep" not in str(refusal.value)


@pytest.mark.parametrize(("band", "shared"), [((None, 20), (1, 20)), ((8, None), (8, 50))])
@pytest.mark.parametrize("evidence", ["header", "spectrum"])
def test_files_that_were_not_filtered_alike_are_refused_with_a_band_that_works(dataset, band, shared, evidence):
    narrow = [raw_of(eeg(seed=seed)).filter(*band, verbose="error") for seed in (1, 2)]
    narrow = narrow if evidence == "header" else [raw_of(1e6 * raw.get_data()) for raw in narrow]
    with pytest.raises(UserError, match=rf"1 of 2 lack.*: 2_raw.fif\..*band=\[{shared[0]},{shared[1]}\]"):
        dataset(raw_of(eeg()), narrow[0])
    assert len(dataset(raw_of(eeg()), narrow[0], band=shared).windows) == len(dataset(*narrow).windows) == 40


# Context


def test_short_trials_are_filtered_as_the_whole_recording_would_be(dataset):
    signal = eeg(30)
    settings = {"trials": ((8, 1), (20, 1)), "band": (1, 45), "reference": "recorded"}
    windows = dataset(raw_of(signal), **settings).windows
    whole = sosfiltfilt(butter(4, (1, 45), "bandpass", fs=200, output="sos"), resample_poly(signal, 4, 5, axis=1))
    expected = whole[[CAP.index(name) for name in windows.store.electrodes], 1600:1800]
    assert np.abs(values(windows)[0] - expected).max() < 0.05
    assert np.abs(values(dataset(raw_of(signal), context_s=0, **settings).windows)[0] - expected).max() > 2


@pytest.mark.parametrize("features", ["signals", "de"])
@pytest.mark.parametrize(
    ("second_s", "marks", "foreign_s"), [(6, [], 6), (8, [], 7), (16, [(6.5, 0, "EDGE boundary")], 6.5)]
)
def test_context_stops_short_of_the_next_trial_and_of_a_discontinuity(dataset, features, second_s, marks, foreign_s):
    signal = eeg()
    altered = np.hstack([signal[:, : round(foreign_s * RATE)], 9 * signal[:, round(foreign_s * RATE) :]])
    settings = {"trials": ((4, 2), (second_s, 2)), "band": (0.5, 45), "features": features}
    first, second = (values(dataset(raw_of(each, marks=marks), **settings).windows) for each in (signal, altered))
    assert np.array_equal(first[:2], second[:2]) and not np.allclose(first[2:], second[2:])


# Overlapping windows


@pytest.mark.parametrize("features", ["signals", "de"])
def test_overlapping_windows_are_those_of_two_shifted_grids(dataset, features):
    raw, settings = raw_of(eeg(), marks=[(5.2, 0.5, "BAD")]), {"features": features, "window_s": 2}
    found = dataset(raw, stride_s=1, **settings)
    windows = found.windows[found.windows.trial == 0]
    assert starts(windows) == [0, 1, 2, 3, 6, 7, 8, 9, 10]
    assert (found.bad_data["a"]["windows"], found.bad_data["a"]["windows_rejected"]) == (11, 2)
    even, odd = (values(dataset(raw, crop=(shift, None), **settings).windows) for shift in (0, 1))
    np.testing.assert_allclose(values(windows)[[0, 2, 4, 6, 8]], even[:5], atol=1e-5)
    np.testing.assert_allclose(values(windows)[[3, 5, 7]], odd[1:4], atol=0.01)  # DE's filters feel the crop
    if features == "signals":
        assert starts(windows.recut(4, 1)) == [0, 1, 6, 7, 8]
    with pytest.raises(UserError, match="overlapping windows on both sides"):
        WindowSplit().splits(found.windows)


@pytest.mark.parametrize("features", ["signals", "de"])
@pytest.mark.parametrize("stride_s", [0.5, 0.75, 2])
def test_the_guard_and_the_inner_folds_keep_overlapping_windows_apart(dataset, features, stride_s):
    windows = dataset(raw_of(eeg()), features=features, window_s=2, stride_s=stride_s).windows
    start_s = windows.table()["start_s"].to_numpy()
    overlap = (windows.trial[:, None] == windows.trial) & (abs(start_s[:, None] - start_s) < 2)
    for one in (3, np.flatnonzero(windows.trial == 0)[-1]):
        for other in range(len(windows)):
            split = Split(windows[[one]], windows[:0], windows[[other]], held_out=())
            with pytest.raises(LeakError, match="samples") if overlap[one, other] else nullcontext():
                split.guard(split.train, split.validation)
    for held_out in ((), ("window",), ("clip",)):
        folds = inner_folds(replace(windows, label=0 * windows.label), held_out)
        assert folds and not any(overlap[np.ix_(train, test)].any() for train, test in folds)


def test_ready_made_de_is_averaged_over_overlapping_windows():
    settings = Preprocessing(features="de", window_s=3, stride_s=1.2).for_features(1, ((4, 8), (8, 14)))
    steps = np.arange(6.0)[None, :, None] + np.array([0, 10])
    assert settings.stride_s == 1 and settings.seconds_per_row == 0.5
    assert preprocess(settings, steps, 1, ["Cz"]).rows.ravel().tolist() == [1, 11, 2, 12, 3, 13, 4, 14]
