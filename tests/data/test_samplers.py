import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emo_ssl.data.loader import EpochSampler, Loader
from emo_ssl.data.samplers import Shuffled, StimulusGroups
from emo_ssl.errors import UserError
from tests.designs import RATE, design, designs, samples_of


@settings(max_examples=25)
@given(designs, st.integers(2, 8), st.sampled_from([2, 4]), st.integers(0, 99))
def test_a_step_shows_distinct_clips_to_the_same_distinct_people(windows, clips, subjects, seed):
    table = windows.table()
    moment, viewer = (table["stimulus"] + "@" + table["start_s"].astype(str)).to_numpy(), table["subject"].to_numpy()
    for step in StimulusGroups(clips=clips, subjects=subjects).plan(windows, np.random.default_rng(seed)):
        assert step.shape[1] == subjects and 2 <= len(step) <= clips
        assert (moment[step] == moment[step[:, :1]]).all() and len(set(moment[step[:, 0]])) == len(step)
        assert (viewer[step] == viewer[step[0]]).all() and len(set(viewer[step[0]])) == subjects
        assert (table["session"].to_numpy()[step] == table["session"].to_numpy()[step[0]]).all()


def test_an_epoch_uses_each_clip_once():
    windows = design()  # 45 clips
    steps = StimulusGroups(clips=5, subjects=4).plan(windows, np.random.default_rng(0))
    clips = windows.table().iloc[np.concatenate(steps)[:, 0]][["stimulus", "start_s"]]
    assert len(clips) == len(clips.drop_duplicates()) == 45


def test_groups_need_shared_stimuli():
    windows = design()
    windows.store.trials["stimulus"] = ""
    with pytest.raises(UserError, match="who saw the same stimuli"):
        StimulusGroups(clips=2, subjects=2).plan(windows, np.random.default_rng(0))


@given(st.integers(1, 270), st.integers(1, 300))
def test_shuffled_batches_hold_every_window_once(n_windows, batch_size):
    steps = Shuffled(batch_size=batch_size).plan(range(n_windows), np.random.default_rng(0))
    assert sorted(np.concatenate(steps)) == list(range(n_windows))
    assert max(map(len, steps)) <= min(batch_size, min(map(len, steps)) + 1)


def test_a_short_epoch_makes_several_whole_passes():
    steps = EpochSampler(design()[:20], Shuffled(batch_size=8), seed=0, min_steps=7).steps
    assert len(steps) == 9 and np.bincount(np.concatenate(steps)).tolist() == 20 * [3]


def test_an_epoch_depends_on_its_seed_and_number_alone():
    def first_batch(seed, *epochs):
        loader = Loader(design(), EpochSampler(design(), Shuffled(batch_size=16), seed))
        for epoch in epochs:
            loader.sampler.set_epoch(epoch)
        return next(iter(loader)).x.tolist()

    assert first_batch(0, 1, 2, 3) == first_batch(0, 3)
    assert first_batch(0, 2) != first_batch(0, 3) != first_batch(1, 3)


@settings(max_examples=25)
@given(designs, st.sampled_from([0.5, 2, 3]), st.sampled_from([0.5, 1, 2]), st.integers(0, 99))
def test_recut_windows_are_all_that_fit_inside_the_old_ones(windows, window_s, stride_s, seed):
    kept = windows[np.random.default_rng(seed).random(len(windows)) < 0.8]
    covered, store, length = samples_of(kept), windows.store, int(window_s * RATE)
    expected = [
        first + start
        for first, n_rows in zip(store.first_row, store.trials["n_rows"], strict=True)
        for start in range(0, n_rows - length + 1, int(stride_s * RATE))
        if covered.issuperset(range(first + start, first + start + length))
    ]
    assert kept.recut(window_s, stride_s).first_row.tolist() == expected
