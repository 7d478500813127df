import gc
import os
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import groupby
from uuid import uuid4

import mne
import numpy as np
import pandas as pd
import pytest

from emo_ssl import Model, Stream, UserError
from emo_ssl.inference import sources
from tests.catalogue import each_method
from tests.inference.people import AS_ARRAYS, CAP, RATE, eeg, model, trained

pytestmark = pytest.mark.usefixtures("reused_data")

HAPPY = eeg(1, 1, 12, take=9)
LOOPBACK = """[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
[lab]
KnownPeers = {127.0.0.1}
"""


def chances(updates):
    return np.array([update.probabilities.get("happy", np.nan) for update in updates])


def raw_of(microvolts):
    return mne.io.RawArray(1e-6 * microvolts, mne.create_info(CAP, RATE, "eeg"), verbose="error")


@pytest.mark.parametrize("overrides", [*each_method("method={}"), "method=eegnet preprocessing.ica=true"])
def test_an_update_is_what_predict_says_of_the_last_window_so_far(overrides):
    """For 3 s the buffer holds all that has come, and so the two must agree."""
    shared = model(overrides + " protocol=loso folds=[1]" * ("dann" in overrides))
    window_s = shared.card.preprocessing.window_s
    if shared.card.adapts:
        shared = shared.calibrate([eeg(1, state, 8) for state in (0, 1)], **AS_ARRAYS)
    so_far = HAPPY[:, : round((1 + 3 // window_s) * window_s * RATE)]
    (*_, last) = Stream(shared, CAP, RATE, updates_per_s=2).push(so_far)
    expected = shared(so_far, **AS_ARRAYS).windows.iloc[-1]
    assert last.time_s == expected["start_s"] + window_s
    # The hyperbolic pipeline smooths earlier windows, each of which was filtered without what followed it.
    assert last.probabilities["happy"] == pytest.approx(expected["p_happy"], abs=0.02 if "hyper" in overrides else 1e-4)


def test_updates_depend_on_neither_the_chunks_nor_later_samples():
    shared = model("method=hyperbolic method.running_decay=1")
    whole = Stream(shared, CAP, RATE).push(HAPPY[:, : 7 * RATE])
    stream, changed = Stream(shared, CAP, RATE), np.hstack([HAPPY[:, : 6 * RATE], 3 * HAPPY[:, :RATE]])
    cuts = np.sort(np.random.default_rng(0).integers(7 * RATE, size=60))
    pieces = [update for chunk in np.split(changed, cuts, axis=1) for update in stream.push(chunk)]
    assert [update.time_s for update in pieces] == list(np.arange(1, 29) / 4)
    assert pieces[:24] == whole[:24] and pieces[24] != whole[24]


def test_channels_unit_and_rate_are_matched():
    expected = chances(Stream(model(), CAP, RATE, updates_per_s=1).push(HAPPY))
    resampled = raw_of(HAPPY).resample(500, verbose="error").get_data()
    rows = np.vstack([resampled[::-1] + 0.004, np.arange(resampled.shape[1])])
    names = [*(f"EEG {name.upper()}-REF" for name in CAP[::-1]), "Counter"]
    updates = Stream(model(), names, 500, unit="V", updates_per_s=1).push(rows)
    np.testing.assert_allclose(chances(updates), expected, atol=0.05)
    np.testing.assert_allclose(expected[1::2], model()(HAPPY, **AS_ARRAYS).windows["p_happy"], atol=0.05)


def spoilt(rows, value):
    samples = HAPPY.copy()
    samples[rows, 4 * RATE : 5 * RATE] = value
    return samples


TIMES = np.arange(HAPPY.shape[1]) / RATE


@pytest.mark.parametrize(
    ("samples", "stamps", "problem", "silent"),
    [
        (spoilt(slice(None), np.nan), TIMES, "dropout", range(17, 28)),
        (spoilt(slice(None), 3e38), TIMES, "dropout", range(17, 28)),
        (spoilt(slice(None), 0), TIMES, "flat|bad electrodes", range(17, 28)),
        (HAPPY, TIMES + 0.5 * (TIMES >= 4), "dropout", range(17, 24)),
        (HAPPY, TIMES % 4 + 4 * (TIMES >= 8), "dropout", range(17, 24)),  # the sender's clock starts again
        (HAPPY, 2 * TIMES, "come at 64 Hz", range(8, 49)),
        (HAPPY / 1e6, TIMES, "unit is wrong", range(8, 49)),
        (mne.filter.filter_data(HAPPY, RATE, None, 15, verbose="error"), TIMES, "lacks frequencies", range(8, 49)),
    ],
)
def test_data_that_cannot_be_trusted_give_no_prediction(samples, stamps, problem, silent):
    """`silent` counts updates from 1. The first seven come before a whole window has."""
    updates = Stream(model(), CAP, RATE).push(samples, stamps)
    assert [n for n, update in enumerate(updates, 1) if not update.predicted] == [*range(1, 8), *silent]
    assert pd.Series([updates[n - 1].problem for n in silent]).str.contains(problem).all()
    assert (np.diff([update.time_s for update in updates]) > 0).all()


def test_a_burst_is_seen_however_long_the_buffer():
    long_trials = (shared := model()).card.model_copy(
        update={"trial_s": 30, "preprocessing": shared.card.preprocessing.model_copy(update={"ica": True})}
    )
    burst = np.hstack([HAPPY, 200 * HAPPY[:, : 2 * RATE]])
    (update,) = Stream(Model(long_trials, shared.network), CAP, RATE).push(burst, latest_only=True)
    assert "times the amplitude" in update.problem and not update.predicted


def test_late_packets_are_no_dropout():
    arrival = (np.arange(len(TIMES)) // 16 + 1) / 8 + np.random.default_rng(0).uniform(
        0, 0.04, len(TIMES) // 16
    ).repeat(16)
    assert all(update.predicted for update in Stream(model(), CAP, RATE).push(HAPPY, arrival)[7:])


@pytest.mark.parametrize(("value", "fault"), [(0, "flat"), (np.nan, "no data")])
def test_an_electrode_that_fails_is_named_and_interpolated(value, fault):
    samples = HAPPY.copy()
    samples[CAP.index("Cz"), 4 * RATE :] = value
    updates, absent = Stream(model(), CAP, RATE).push(samples), [name for name in CAP if name != "Cz"]
    assert all(update.electrodes == {"Cz": fault} and update.predicted for update in updates[24:])
    without = Stream(model(), absent, RATE).push(np.delete(HAPPY, CAP.index("Cz"), axis=0))
    np.testing.assert_allclose(chances(updates[24:]), chances(without[24:]), atol=1e-5)


def test_scoring_that_falls_behind_skips_to_the_newest_window():
    (latest,) = Stream(model(), CAP, RATE).push(HAPPY, latest_only=True)
    assert (latest.skipped, latest.probabilities) == (47, Stream(model(), CAP, RATE).push(HAPPY)[-1].probabilities)


@pytest.mark.parametrize(
    ("overrides", "cues"),
    [("alignment=embedding align_on=sad", ["sad"]), ("alignment=zscore", ["happy", "sad"])],
)
def test_a_stream_calibrates_on_its_first_good_seconds(overrides, cues):
    first = [eeg(40, int(cue == "happy"), 16 / len(cues), take=1) for cue in cues]
    stream = Stream(model(overrides), CAP, RATE, calibrate_s=16, updates_per_s=1)
    updates = stream.push(np.hstack([np.full((len(CAP), 2 * RATE), np.nan), *first, eeg(40, 1, 4), eeg(40, 0, 4)]))
    assert [cue for cue, _ in groupby(update.problem.split()[1] for update in updates[3:18])] == [*cues, "done"]
    (early,) = Stream(model(overrides), CAP, RATE, calibrate_s=16).push(first[0][:, : RATE // 4])
    assert early.problem == f"calibrating: {cues[0]} for {16 // len(cues)} s more"
    assert [update.predicted for update in updates[17::2]] == [None, "happy", "happy", "sad", "sad"]
    offline = model(overrides).calibrate(first, **AS_ARRAYS)
    np.testing.assert_allclose(*(each(HAPPY, **AS_ARRAYS).probabilities for each in (stream.model, offline)), atol=0.1)


@pytest.mark.parametrize(
    ("overrides", "options", "cause"),
    [
        ("alignment=zscore", {}, "has to be calibrated first"),
        ("alignment=zscore", {"calibrate_s": 3}, "on 8 to 3,600 s"),
        ("", {"calibrate_s": 20}, "no statistics of a person"),
        ("", {"electrodes": CAP[:7]}, "lacks 3 of the model's 10"),
        ("", {"sfreq": 64}, "lacks frequencies"),
        ("", {"unit": "counts"}, "no voltage"),
        ("", {"updates_per_s": 0}, "updates a second"),
        ("", {"electrodes": [*CAP, "ECG"]}, r"must be \(11 channels"),
    ],
)
def test_an_unfit_stream_is_refused(overrides, options, cause):
    with pytest.raises(UserError, match=cause):
        Stream(model(overrides), **AS_ARRAYS | options).push(HAPPY)


def test_a_replay_leaves_out_what_its_file_marks_as_bad(tmp_path):
    raw = raw_of(HAPPY).set_annotations(mne.Annotations([4], [1], ["BAD_cough"]))
    raw.save(tmp_path / "a_raw.fif", verbose="error")
    expected = Stream(model(), CAP, RATE).push(spoilt(slice(None), np.nan))
    np.testing.assert_allclose(
        chances(sources.replay(model(), tmp_path / "a_raw.fif", 0)), chances(expected), atol=1e-5
    )


@pytest.fixture(scope="module")
def lsl(tmp_path_factory):
    """The library reads its settings once, on first use. With these, nothing leaves the machine."""
    (settings := tmp_path_factory.mktemp("lsl") / "lsl_api.cfg").write_text(LOOPBACK)
    os.environ["LSLAPICFG"] = str(settings)
    import mne_lsl

    return mne_lsl


def until(updates, wanted):
    deadline = time.monotonic() + 60
    while not wanted(update := next(updates)):
        assert time.monotonic() < deadline, update
    return update


@pytest.mark.slow
def test_a_stalled_and_a_restarted_stream_are_survived(lsl, monkeypatch):
    name = f"eeg-{uuid4()}"
    info = lsl.lsl.StreamInfo(name, "EEG", len(CAP), RATE, "float32", "")
    info.set_channel_names(CAP)
    outlets = [lsl.lsl.StreamOutlet(info)]
    monkeypatch.setattr(sources, "SEARCHES", 1)
    with pytest.raises(UserError, match=f"Did you mean '{name}'"):
        sources.listen(model(), name[:-1])
    updates = sources.listen(model(), name)
    assert next(updates).problem == "the stream has stalled"
    outlets[0].push_chunk(np.ascontiguousarray(HAPPY.T, np.float32))
    resumed = until(updates, lambda update: update.predicted)
    outlets.clear()
    gc.collect()  # an outlet closes when it is collected
    until(updates, lambda update: update.problem == "the stream is gone")
    # It comes back in volts, at another rate and in another order.
    again = raw_of(eeg(1, 0, 12, take=9)).reorder_channels(CAP[::-1]).resample(200, verbose="error")
    with lsl.player.PlayerLSL(again, name=name):
        restarted = until(updates, lambda update: update.predicted)
    assert (resumed.predicted, restarted.predicted) == ("happy", "sad") and restarted.time_s > resumed.time_s


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_the_command_publishes_what_it_writes_and_ctrl_c_leaves_a_whole_table(lsl, tmp_path):
    name, out = f"eeg-{uuid4()}", tmp_path / "live.csv"
    command = [sys.executable, "-m", "emo_ssl.live", trained(), "--stream", name, "--out", out]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a suite in the background ignores it
    with (
        lsl.player.PlayerLSL(raw_of(HAPPY), name=name),
        subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c) as live,
    ):
        try:
            (found,) = lsl.lsl.resolve_streams(120, name=f"emo_ssl-{name}")
            inlet = lsl.lsl.StreamInlet(found)
            samples = iter(lambda: list(inlet.pull_sample(30)[0]), [])
            sent = until(samples, lambda sample: np.isfinite(sample).all())
            next(samples)
            assert inlet.get_sinfo().get_channel_names() == ["happy", "sad"]
            live.send_signal(signal.SIGINT)
            assert b"good signal" in live.communicate(timeout=60)[0] and live.returncode == 0
        finally:
            live.kill()
    table = pd.read_csv(out)
    assert out.read_text().endswith("\n") and np.isclose(table["p_happy"], sent[0], atol=1e-6).any()
    assert table["predicted"].isna().equals(table["problem"].notna()) and table["predicted"].mode().item() == "happy"
    assert "exists already" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
