from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emo_ssl.data.store import Store
from emo_ssl.data.windows import Windows
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.methods.hyperbolic.sampler import SubjectPairs, ValidationPairs

SFREQ = 8


def windows_of(seconds, window_s=5, stride_s=2):
    """`seconds` maps each trial's (subject, session, stimulus) to its length."""
    records = [
        {"subject": str(subject), "session": str(session), "stimulus": str(stimulus), "n_rows": length * SFREQ}
        | {"digest": "0", "notes": [], "good": [[0, length * SFREQ]]}
        | {"source": "", "start_s": None, "seconds": length}
        for (subject, session, stimulus), length in seconds.items()
    ]
    rows = np.zeros((sum(seconds.values()) * SFREQ, 1), np.float32)
    store = Store.of(rows, records, ["Cz"], Preprocessing(sfreq=SFREQ))
    return Windows.cut(store, np.zeros(len(records), int)).recut(window_s, stride_s)


def complete(n_subjects, lengths, n_sessions=1):
    trials = np.ndindex(n_subjects, n_sessions, len(lengths))
    return windows_of({trial: lengths[trial[2]] for trial in trials})


def plan(sampler, windows, seed=0):
    return sampler.plan(windows, np.random.default_rng(seed))


@settings(max_examples=60)
@given(
    seconds=st.dictionaries(
        st.tuples(st.integers(0, 3), st.integers(0, 1), st.integers(0, 3)), st.integers(5, 30), min_size=6
    ),
    stride_s=st.integers(1, 7),
    clips=st.integers(2, 12),
    seed=st.integers(0, 100),
)
def test_batches_pair_two_people_on_the_same_separate_moments(seconds, stride_s, clips, seed):
    windows = windows_of(seconds, stride_s=stride_s)
    seen = {trial[:2]: {other[2] for other in seconds if other[:2] == trial[:2]} for trial in seconds}
    expected = {(a[0], b[0]) for a, b in combinations(sorted(seen), 2) if a[0] != b[0] and len(seen[a] & seen[b]) > 1}
    if not expected:
        with pytest.raises(UserError, match="stimuli"):
            plan(SubjectPairs(clips=clips), windows, seed)
        return

    pairs = []
    for index in plan(SubjectPairs(clips=clips), windows, seed):
        trial, start = np.array(list(seconds))[windows.trial[index]], windows.start[index]
        (first,), (second,) = ({tuple(row) for row in side[:, :2]} for side in trial)  # one recording each
        pairs.append((first[0], second[0]))
        stimulus = trial[..., 2]
        assert (stimulus[0] == stimulus[1]).all() and (start[0] == start[1]).all()
        assert 2 <= index.shape[1] <= clips
        assert len(set(stimulus[0])) == min(clips, len(seen[first] & seen[second]))
        for a, b in combinations(range(index.shape[1]), 2):
            assert stimulus[0, a] != stimulus[0, b] or abs(start[0, a] - start[0, b]) >= windows.length
    assert sorted(pairs) == sorted(expected)


def test_two_stimuli_fill_a_batch_equally():
    windows = complete(3, [100, 300])
    for index in plan(SubjectPairs(clips=28), windows):
        assert np.bincount(windows.code("stimulus")[index[0]]).tolist() == [14, 14]


def test_epochs_reach_every_window_and_favour_no_long_stimulus():
    windows = complete(2, [9, 9, 40], n_sessions=2)
    drawn = np.array([plan(SubjectPairs(clips=2), windows, seed)[0] for seed in range(600)])
    assert len(np.unique(drawn)) == len(windows)
    np.testing.assert_allclose(np.bincount(windows.code("stimulus")[drawn.ravel()]) / drawn.size, 1 / 3, atol=0.04)


def test_steps_are_capped_for_training_and_fixed_for_validation():
    assert len(plan(SubjectPairs(clips=2, max_steps=4), complete(5, [9, 9]))) == 4
    for n_subjects in (2, 5):
        assert len(plan(ValidationPairs(clips=2, steps=4), complete(n_subjects, [9, 9]))) == 4


@pytest.mark.parametrize(
    ("windows", "reason"),
    [
        (complete(1, [9, 9], n_sessions=2), "2 subjects who saw the same stimuli"),
        (windows_of({(0, 0, ""): 9, (1, 0, ""): 9}), "`stimulus` column"),
        (complete(3, [20]), "two stimuli in common"),
    ],
)
def test_without_a_pair_training_is_refused_and_validation_is_empty(windows, reason):
    with pytest.raises(UserError, match=reason):
        plan(SubjectPairs(clips=2), windows)
    assert plan(ValidationPairs(clips=2, steps=4), windows) == []
