from itertools import chain, count, pairwise, product

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from emo_ssl.data.signatures import agreements, landmarks_of, same_files, same_signals, signature_of
from emo_ssl.dsp import caps
from emo_ssl.dsp.screening import Context
from emo_ssl.readers.base import Trial
from emo_ssl.readers.synthetic import Synthetic

NAMES = tuple(caps.DREAMER)
NUMBERS = count()


def signature(signal, sfreq=128, electrodes=NAMES):
    """With a digest that equals no other, so that only the landmarks can match."""
    return f"{next(NUMBERS)}:{landmarks_of(signal, sfreq, electrodes)}"


def rows_of(signal, seconds, every=None, first=0, sfreq=128):
    """The signatures of one file, listed as rows that begin `every` so many seconds."""
    file, length, rows = f"file{next(NUMBERS)}", round(seconds * sfreq), []
    for start in range(first, signal.shape[1] - length + 1, round((every or seconds) * sfreq)):
        before, own, after = np.split(signal, [start, start + length], axis=1)
        trial = Trial(
            "", "", 1, None, {}, own, sfreq, start_s=start / sfreq, context=Context(before=before, after=after)
        )
        rows.append(signature_of(trial, str(next(NUMBERS)), NAMES[: len(signal)], file))
    return rows


def signals_of(reader):
    catalog = reader.catalog()
    return [trial.signal for source in catalog.sources for trial in reader.read(source, catalog)]


@pytest.fixture(scope="module")
def recordings():
    return signals_of(Synthetic(n_subjects=3, n_stimuli=2, seconds=60))


@pytest.fixture(scope="module")
def known(recordings):
    return [signature(signal) for signal in recordings]


def filtered(signal, *edges):
    return scipy.signal.sosfiltfilt(scipy.signal.butter(4, edges, "bandpass", fs=128, output="sos"), signal)


CHANGES = {
    "a second shorter": lambda x: signature(x[:, :-128]),
    "with stretches cut out": lambda x: signature(np.hstack([x[:, :2000], x[:, 2300:4500], x[:, 5001:]])),
    "in volts, upside down, on an offset": lambda x: signature(0.0042 - 1e-6 * x),
    "in steps of half a microvolt": lambda x: signature(np.round(2 * x).astype(np.int16)),
    "in another order": lambda x: signature(np.roll(x, 3, axis=0), electrodes=NAMES[-3:] + NAMES[:-3]),
    "under wrong names": lambda x: signature(np.roll(x, 3, axis=0)),
    "one electrode": lambda x: signature(x[4:5], electrodes=NAMES[4:5]),
    "at 100 Hz": lambda x: signature(scipy.signal.resample(x, 6000, axis=1), 100),
    "at 1000 Hz": lambda x: signature(scipy.signal.resample(x, 60_000, axis=1)[:, 7:], 1000),
    "filtered": lambda x: signature(filtered(x, 4, 30)),
    "with mains hum": lambda x: signature(x + 200 * np.sin(2 * np.pi * 50 * np.arange(x.shape[1]) / 128)),
    "average reference": lambda x: signature(x - x.mean(axis=0)),
    "one electrode as reference": lambda x: signature(x - x[0]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_matched_with_its_original_and_no_other(recordings, known, change):
    copies = [CHANGES[change](signal) for signal in recordings]
    assert sorted(same_signals(copies, known)) == [(n, n) for n in range(6)]
    assert sorted(same_signals(known, copies)) == [(n, n) for n in range(6)]
    assert sorted(same_signals(known + copies)) == [(n + 6, n) for n in range(6)]


@given(trial=st.integers(0, 5), cut=st.integers(6 * 128, 54 * 128), overlaps=st.booleans())
def test_two_cuts_of_a_recording_match_only_if_they_overlap(recordings, trial, cut, overlaps):
    signal = recordings[trial]
    parts = [signal[:, :cut], signal[:, cut - 6 * 128 * overlaps :]]
    assert list(same_signals([signature(part) for part in parts])) == [(1, 0)] * overlaps


def test_each_row_is_matched_with_the_recording_that_it_was_cut_from(recordings, known):
    rows = [signature(row) for signal in recordings for row in np.split(signal, 10, axis=1)]
    assert sorted(same_signals(rows, known)) == [(row, row // 10) for row in range(60)]


@pytest.mark.parametrize("ours", [(1, 1), (1, 4), (2, 2), (3, 3.5)])
@pytest.mark.parametrize("theirs", [(60, 60), (1, 1), (2, 3)])
def test_short_rows_of_a_copy_are_matched_with_the_rows_that_they_overlap(recordings, ours, theirs):
    copies = [rows_of(signal[:, 37:], *ours) for signal in recordings[:3]]
    originals = [rows_of(signal, *theirs) for signal in recordings[:3]]
    overlapping = {
        (file * len(copies[0]) + row, file * len(originals[0]) + partner)
        for file, row, partner in product(range(3), range(len(copies[0])), range(len(originals[0])))
        if -ours[0] < 37 / 128 + row * ours[1] - partner * theirs[1] < theirs[0]
    }
    copies, originals = list(chain(*copies)), list(chain(*originals))
    found = set(same_signals(copies, originals))
    assert found <= overlapping
    assert len(dict(found)) > 0.85 * len(dict(overlapping))
    assert {(row, partner) for partner, row in same_signals(originals, copies)} == found
    assert {(min(pair), max(pair) - len(copies)) for pair in same_signals(copies + originals)} == found


@pytest.mark.parametrize("sfreq", [128, 250, 1000])
def test_short_rows_are_not_matched_through_the_signal_around_them(recordings, sfreq):
    signal = scipy.signal.resample(recordings[0], 60 * sfreq, axis=1)
    assert list(same_signals(rows_of(signal, 1.003, sfreq=sfreq))) == []
    assert list(same_signals(rows_of(signal, 1, 2, sfreq, sfreq), rows_of(recordings[0], 1, 2))) == []


def test_ready_made_de_is_matched_when_cut_reduced_and_saved_as_float32():
    features = np.random.default_rng(0).normal(20, 2, (4, 62, 200, 5))
    originals = [signature(trial, 1) for trial in features[:, :, :150]]
    assert list(same_signals([signature(features[2, ::3, 130:].astype(np.float32), 1)], originals)) == [(0, 2)]
    assert list(same_signals([signature(features[2, :, 150:], 1)], originals)) == []


@pytest.mark.parametrize("effect", [1, 10, 100])
def test_people_who_share_a_stimulus_locked_waveform_are_not_matched(effect):
    signals = signals_of(Synthetic(n_subjects=8, n_stimuli=4, seconds=20, stimulus_effect=effect))
    assert list(same_signals([signature(signal) for signal in signals])) == []
    files = [np.hstack(signals[first : first + 4]) for first in range(0, 32, 4)]
    for seconds in (1, 3, 20):
        assert list(same_signals([row for file in files for row in rows_of(file, seconds)])) == []


TIME = np.arange(30 * 128) / 128
SHARED = {
    "nothing": 0 * TIME,
    "mains hum": np.sin(2 * np.pi * 50 * TIME),
    "flicker": np.sin(2 * np.pi * 17 * TIME),
    "flicker with harmonics": sum(np.sin(2 * np.pi * 6.1 * n * TIME) for n in range(1, 6)),
    "beats": sum(np.sin(2 * np.pi * hz * TIME) for hz in (13, 17, 21)),
    "a calibration square": scipy.signal.square(2 * np.pi * 0.7 * TIME),
    "clicks": 1.0 * (np.random.default_rng(0).random(len(TIME)) < 0.004),
}


@pytest.mark.slow
@pytest.mark.parametrize("shared", SHARED)
@pytest.mark.parametrize("noise", [0, 0.001, 0.03, 0.3])
@pytest.mark.parametrize("n_electrodes", [1, 14])
def test_flat_and_periodic_signals_are_not_matched(shared, noise, n_electrodes):
    rng = np.random.default_rng(1)
    gains, own = rng.uniform(0.5, 2, (12, n_electrodes, 1)), rng.standard_normal((12, n_electrodes, len(TIME)))
    signals = gains * SHARED[shared] + noise * own
    assert list(same_signals([signature(signal, electrodes=NAMES[:n_electrodes]) for signal in signals])) == []
    for seconds in (1, 3):
        assert list(same_signals([row for signal in signals for row in rows_of(signal, seconds)])) == []


@pytest.mark.parametrize(("n_samples", "sfreq"), [(2, 128), (36, 128), (128, 128), (600, 8)])
def test_a_trial_too_short_or_too_coarse_has_no_landmarks(n_samples, sfreq):
    assert landmarks_of(np.random.default_rng(0).standard_normal((14, n_samples)), sfreq, NAMES) == ""


def test_digests_and_files_are_matched_without_landmarks():
    ours, theirs = ["a::one", "b::two", "c::", "a::"], ["b", "d::one", "e::"]
    assert list(same_signals(ours, theirs)) == [(1, 0)]
    assert list(same_signals(ours)) == [(3, 0)]
    assert list(same_files(ours, theirs)) == [(0, 1)]
    assert list(same_signals(ours, [])) == list(same_signals([], theirs)) == []


def test_many_copies_are_all_found_without_comparing_every_pair(known):
    pairs = [(index, partner) for index, partner, *_ in agreements(known[:1] * 200)]
    assert {index for index, _ in pairs} == set(range(1, 200))
    assert len(pairs) < 10 * 200


def test_a_minute_takes_under_two_kilobytes_whatever_the_cap():
    signal = np.random.default_rng(0).standard_normal((62, 60 * 200))
    assert 1000 < len(landmarks_of(signal, 200, caps.SEED)) < 2000


@given(
    cuts=st.lists(st.integers(0, 60), min_size=2, max_size=9, unique=True).map(sorted),
    theirs=st.lists(st.tuples(st.sampled_from("fg"), st.integers(0, 60), st.integers(1, 30)), max_size=6),
)
def test_stretches_of_one_file_are_matched_by_their_place(cuts, theirs):
    ours = [("f", start, stop - start) for start, stop in pairwise(cuts)]
    seconds = [[{(file, start + n) for n in range(length)} for file, start, length in side] for side in (ours, theirs)]
    expected = {(i, j) for i, own in enumerate(seconds[0]) for j, other in enumerate(seconds[1]) if own & other}
    signatures = [[f"{next(NUMBERS)}::{f}:{1000 * at}:{1000 * (at + n)}" for f, at, n in s] for s in (ours, theirs)]
    found = set(same_signals(*signatures))
    assert found <= expected
    assert {index for index, _ in found} == {index for index, _ in expected}
    assert list(same_signals(signatures[0])) == []
