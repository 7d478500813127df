import gzip
import os
import zipfile
from datetime import datetime, timedelta

import edfio
import mne
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from emo_ssl.errors import UserError
from emo_ssl.readers.base import Reading
from emo_ssl.readers.events import triggers
from emo_ssl.readers.formats import opening
from emo_ssl.readers.formats.headsets import is_headset_export
from emo_ssl.readers.manifest import Manifest
from emo_ssl.readers.recordings import Recording
from tests.readers import writers as write
from tests.readers.reading import read_all, refusal
from tests.readers.writers import RATE, SITES, noise, raw_of, structs

X = noise()
MUSE = ["TP9", "AF7", "AF8", "TP10"]
in_tmp_path = settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


def opened(path, raw=None, **reading):
    return Recording(path, raw, Reading(**reading))


def refused(path, raw=None, **reading):
    """Without the folder, whose name is the test's."""
    with pytest.raises(UserError) as caught:
        opened(path, raw, **reading).microvolts(SITES)
    return str(caught.value).replace(str(path.parent), "")


def assert_holds(recording, signal, sites=SITES, start=0, stop=None):
    np.testing.assert_allclose(recording.microvolts(sites, start, stop), signal[:, start:stop], atol=0.06)


def other(label, rate, values=None, **options):
    return edfio.EdfSignal(noise(8, rate, 1)[0] if values is None else values, rate, label=label, **options)


def pulses(codes, rate=RATE, idle=0):
    """8 s, with each code for three samples from its second."""
    values = np.full(8 * rate, idle, dtype=float)
    for second, code in codes.items():
        values[round(second * rate) :][:3] += code
    return values


def study(folder, *files, **settings):
    rows = [(file.name, n, "ab"[n % 2]) for n, file in enumerate(files)]
    return Manifest(root=write.text(folder / "trials.csv", "file,subject,label", rows), **settings)


@in_tmp_path
@given(rates=st.lists(st.sampled_from([1, 25, 400, 1024]), min_size=1, max_size=6), start=st.integers(0, 700))
def test_channels_at_other_rates_leave_the_eeg_as_it_is(tmp_path, rates, start):
    others = [other(f"ECG{n}", rate, physical_dimension="uV") for n, rate in enumerate(rates)]
    recording = opened(write.edf(tmp_path / "a.edf", X, others=others))
    assert (recording.sfreq, recording.n_samples, len(recording.other_signals)) == (RATE, 800, len(rates))
    assert_holds(recording, X, start=start, stop=start + 77)


def test_electrodes_at_two_rates_are_all_read(tmp_path):
    sine = 50 * np.sin(2 * np.pi * 10 * np.arange(1600) / 200)
    fast = other("C3", 200, -sine, physical_dimension="uV")
    path = write.edf(tmp_path / "a.edf", np.tile(sine[::2], (4, 1)), others=[fast, other("ECG", 1000)])
    recording = opened(path)
    assert_holds(recording, np.stack([sine, -sine]), ["Cz", "C3"], 333, 555)
    assert recording.passband[1] == 50


def test_a_raw_that_mne_would_misread_in_stretches_is_read_whole(tmp_path):
    path = write.edf(tmp_path / "a.edf", X, others=[other("ECG", 400)])
    raw = mne.io.read_raw(path, verbose="error")
    whole = mne.io.read_raw(path, preload=True, verbose="error").get_data(SITES, units="uV")
    assert_holds(opened(path, raw), whole, start=1111, stop=1500)
    assert not raw.preload


def test_reading_leaves_a_raw_as_it_was(tmp_path):
    raw = raw_of(X)
    assert_holds(opened(tmp_path, raw), X)
    np.testing.assert_array_equal(raw.get_data(), X * 1e-6)


@in_tmp_path
@given(pauses=st.lists(st.sampled_from([0, 0, 0.25, 30]), min_size=7, max_size=7), record=st.integers(0, 7))
def test_events_follow_the_clock_through_pauses(tmp_path, pauses, record):
    times = 0.5 + np.arange(8) + np.cumsum([0, *pauses])
    recording = opened(write.paused_edf(tmp_path / "a.edf", X, times, [(times[record] + 0.25, 0.5, "colère")]))
    assert recording.markers() == [("colère", 100 * record + 25, 100 * record + 75)]
    assert recording.bad_spans() == [(100 * n, 100 * n) for n, pause in enumerate(pauses, 1) if pause]
    assert recording.sample_at(times[record] - 0.5) == 100 * record
    assert recording.seconds_at(100 * record) == times[record] - 0.5


def test_what_happens_during_a_pause_labels_no_signal(tmp_path):
    path = write.paused_edf(tmp_path / "a.edf", X, [0, 1, 2, 3, 64, 65, 66, 67], [(10, 20, "unseen"), (60, 6, "half")])
    assert opened(path).markers() == [("half", 400, 600)]
    assert "Give its path" in refused(path, mne.io.read_raw(path, verbose="error"))


@pytest.mark.parametrize("rate", [50, 100, 500])
def test_an_edf_trigger_channel_gives_whole_codes_at_the_eegs_samples(tmp_path, rate):
    channel = other("Trigger", rate, pulses({1: 1, 2.5: 7, 4: 200}, rate))
    assert opened(write.edf(tmp_path / "a.edf", X, others=[channel])).markers() == [
        ("1", 100, 100),
        ("7", 250, 250),
        ("200", 400, 400),
    ]


@pytest.mark.parametrize("idle", [0, 0xFF00])
def test_biosemis_status_bits_are_no_part_of_a_trigger(tmp_path, idle):
    status = pulses({1: 11, 3: 255}, idle=idle) - 2**23  # the highest bit tells the amplifier's model
    status[200:650] += 2**20  # the CMS electrode is in range
    status[500:510] += 2**16  # the recording goes on after a pause
    channel = edfio.BdfSignal(status, RATE, label="Status", physical_range=(-(2**23), 2**23 - 1))
    recording = opened(write.edf(tmp_path / "a.bdf", X, others=[channel]))
    assert recording.markers() == [("11", 100, 100), ("255", 300, 300)]
    assert recording.bad_spans() == [(500, 500)]


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ([0, 4, 5, 5, 5, 1, 0, 0], [("5", 2)]),  # bits that switch one by one
        ([0, 3, 0, 3, 0, 0, 1, 0], [("3", 1), ("3", 3), ("1", 6)]),
        ([3, 3, 1, 1, 7, 7], [("3", 0), ("1", 2), ("7", 4)]),  # codes that are held
        ([9, 9, 9], []),
        ([0.3, 1.4, 2.7, 0.5], []),  # an analogue input
    ],
)
def test_triggers(values, found):
    assert [marker[:2] for marker in triggers(np.array(values, dtype=float))] == found


def test_a_fif_file_gives_triggers_annotations_and_joins_after_cropping(tmp_path):
    raw = raw_of(np.vstack([X, 1e6 * pulses({2: 5})]), [*SITES, "STI 014"], ["eeg"] * 4 + ["stim"])
    raw.set_annotations(mne.Annotations([2, 3, 5], [1, 1, 0.5], ["5", "clip", "BAD_ACQ_SKIP"])).crop(1)
    mne.concatenate_raws([raw, raw.copy().crop(0, 1.5).set_annotations(None)]).save(tmp_path / "a_raw.fif")
    recording = opened(tmp_path / "a_raw.fif")
    assert recording.markers() == [("5", 100, 200), ("clip", 200, 300), ("5", 800, 800)]
    assert recording.bad_spans() == [(400, 450), (700, 700)]


def test_brainvisions_segments_and_bad_intervals_are_no_markers(tmp_path):
    lines = ["Stimulus,S  1,101,1,0", "New Segment,,301,1,0,20240101120000000000", "Bad Interval,Userdefined,501,50,0"]
    recording = opened(write.brainvision(tmp_path / "a.vhdr", X, markers=lines))
    assert recording.markers() == [("Stimulus/S  1", 100, 101)]
    assert recording.bad_spans() == [(300, 300), (500, 550)]
    assert [file.name for file in recording.files] == ["a.vhdr", "a.eeg", "a.vmrk"]


def test_eeglabs_boundaries_are_discontinuities_however_much_was_cut(tmp_path):
    kinds = ["boundary", "clip", "boundary", "boundary"]
    events = structs(type=kinds, latency=[0.5, 101.0, 300.5, 401.5], duration=[np.nan, 50.0, 250.0, np.nan])
    recording = opened(write.eeglab(tmp_path / "a.set", X, events))
    assert recording.markers() == [("clip", 100, 150)]
    assert recording.bad_spans() == [(300, 300), (401, 401)]
    assert_holds(recording, X)


def fif_epochs(folder):
    events = np.array([[1000 * n, 0, code] for n, code in enumerate([7, 9, 9, 7])])
    data = 1e-6 * np.stack(np.split(X, 4, axis=1))
    epochs = mne.EpochsArray(data, raw_of(X).info, events, -0.5, {"sad": 7, "happy": 9}, verbose="error")
    epochs.save(folder / "a-epo.fif", verbose="error")
    return folder / "a-epo.fif"


def eeglab_epochs(folder, fdt=False):
    names = ["sad", "happy", "happy", "sad"]
    epoch = structs(eventtype=[["cross", name] for name in names], eventlatency=[[-300.0, 0.0]] * 4)
    latencies = [200.0 * n + sample for n in range(4) for sample in (21, 51)]
    events = structs(type=[kind for name in names for kind in ("cross", name)], latency=latencies)
    data = np.stack(np.split(X, 4, axis=1), axis=2)
    return write.eeglab(folder / "a.set", data, events, fdt, epoch=epoch, xmin=-0.5, xmax=1.49)


@pytest.mark.parametrize("make", [fif_epochs, eeglab_epochs, lambda folder: eeglab_epochs(folder, fdt=True)])
def test_each_epoch_is_a_marker_from_its_time_zero(tmp_path, make):
    path = make(tmp_path)
    recording = opened(path)
    assert recording.markers() == [("sad", 50, 200), ("happy", 250, 400), ("happy", 450, 600), ("sad", 650, 800)]
    assert recording.bad_spans() == [(200, 200), (400, 400), (600, 600)]
    assert_holds(recording, X)


@pytest.mark.parametrize("stated_count", [0, 800, 3])
@pytest.mark.parametrize(("dtype", "step"), [("<i2", 0.1), ("<i4", 0.1), ("<i4", 0.0001)])
@pytest.mark.parametrize("offset", [0, 2000])
def test_neuroscan_in_16_and_32_bits(tmp_path, dtype, step, stated_count, offset):
    assert_holds(opened(write.neuroscan(tmp_path / "a.cnt", X + offset, dtype, step, stated_count)), X + offset)


def test_xdf_markers_find_their_samples_through_drift_jitter_and_a_gap(tmp_path):
    signal = noise(60)
    true = 5000 + np.arange(6000) / 100.2 + 0.8 * (np.arange(6000) >= 2500)
    stamps = true + np.random.default_rng(0).normal(0, 0.003, 6000)
    path = write.xdf(
        tmp_path / "a.xdf",
        ("Markers", 0, ["m"], "", [4990, true[100], true[5900]], ["too early", "sad", "happy"]),
        ("Gaze", 100, ["x"], "", true, noise(60, rows=1)),
        ("EEG", 100, SITES, "millivolts", stamps, signal / 1000),
        ("Markers", 0, ["m"], "", [true[2600]], np.array([[12]])),
    )
    recording = opened(path)
    assert [marker[:2] for marker in recording.markers()] == [("sad", 100), ("12", 2600), ("happy", 5900)]
    assert (recording.sfreq, recording.bad_spans()) == (100, [(2500, 2500)])
    assert_holds(recording, signal)


def test_xdf_that_needs_a_decision(tmp_path):
    eeg = ("EEG", 250, SITES, "", np.arange(800) / RATE, X)
    assert "2 EEG streams (EEG1, EEG2)" in refused(write.xdf(tmp_path / "a.xdf", eeg, eeg))
    assert "time stamps give 100 Hz. Give the true rate with data.sfreq" in refused(write.xdf(tmp_path / "a.xdf", eeg))
    assert opened(tmp_path / "a.xdf", sfreq=100).sample_at(4) == 400


def test_muse_lsl_with_a_lost_packet(tmp_path):
    signal, kept = noise(8, 256), np.r_[:600, 612:2048]
    rows = [(f"{1.7e9 + n / 256:.3f}", *signal[:, n], 0, 2 * (n == 1000)) for n in kept]
    recording = opened(write.text(tmp_path / "a.csv", f"timestamps,{','.join(MUSE)},Right AUX,Marker0", rows))
    assert (recording.sfreq, recording.bad_spans(), recording.markers()) == (256, [(600, 600)], [("2", 988, 988)])
    assert recording.sample_at(4) == 1012
    assert_holds(recording, signal[:, kept], MUSE)


def mind_monitor(path, signal, seconds):
    def stamp(time):
        return f"{datetime(2024, 1, 1, 23, 59, 55) + timedelta(seconds=time):%F %T.%f}"[:-3]

    rows = [(stamp(time), 0.5, *values, 1, "") for time, values in zip(seconds, signal.T, strict=True)]
    rows.insert(300, (stamp(seconds[300]), *[""] * 6, "/Marker/1"))
    return write.text(path, f"TimeStamp,Delta_TP9,{','.join(f'RAW_{site}' for site in MUSE)},HSI_TP9,Elements", rows)


def test_mind_monitors_late_packets_are_no_gaps(tmp_path):
    signal = 800 + noise(12, 256)
    arrivals = np.arange(1, 257) * 12 / 256 + np.random.default_rng(0).uniform(0, 0.04, 256)
    arrivals[50] += 0.4  # late, and those behind it wait
    arrivals[200:] += 3  # the connection was lost
    recording = opened(mind_monitor(tmp_path / "a.csv", signal, np.maximum.accumulate(arrivals).repeat(12)))
    assert (recording.sfreq, recording.bad_spans()) == (256, [(2400, 2400)])
    assert recording.markers() == [("/Marker/1", 300, 300)]
    assert_holds(recording, signal, MUSE)
    assert "interval to Constant" in refused(mind_monitor(tmp_path / "b.csv", X, np.arange(800.0)))


@pytest.mark.parametrize(
    "header",
    [
        "title:x, start timestamp:1.5, sampling rate:eeg_100;mot_32, samples:800\n"
        "Timestamp,EEG.Counter,EEG.Interpolated,EEG.Fz,EEG.Cz,EEG.Pz,EEG.Oz,MarkerValueInt,CQ.Fz",
        "title:x, recorded:01.01.18, sampling:100, labels:TIME COUNTER INTERPOLATED Fz Cz Pz Oz MARKER CQ_Fz, chan:9",
    ],
)
def test_emotiv(tmp_path, header):
    rows = [(n / 100, n % 100, int(500 <= n < 540), *(4200 + X[:, n]), 22 if n == 70 else "", 4) for n in range(800)]
    recording = opened(write.text(tmp_path / "a.csv", header, rows))
    assert (recording.sfreq, recording.markers(), recording.bad_spans()) == (100, [("22", 70, 70)], [(500, 540)])
    assert_holds(recording, 4200 + X)


@pytest.mark.parametrize("version", [3, 4, 6])
def test_openbci_with_offsets_mains_and_lost_packets(tmp_path, version):
    signal = (noise(8, 250) + 60_000 + 3000 * np.sin(2 * np.pi * 60 * np.arange(2000) / 250)).round(2)
    kept = np.r_[:700, 720:2000]
    header = "%OpenBCI Raw EEG Data\n" + "%Number of channels = 4\n" * (version > 3) + "%Sample Rate = 250.0 Hz"
    if version == 6:
        names = ", ".join(f"EXG Channel {n}" for n in range(4))
        header += f"\nSample Index, {names}, Other, Other, Other, Timestamp, Marker Channel, Timestamp (Formatted)"

    def ending(n):
        stamp = 1_700_000_000_000 + n // 120 * 480  # a serial port delivers in bursts
        return {3: [], 4: [" 12:00:00.000", stamp], 6: [stamp, float(n == 50), " 12:00:00.000"]}[version]

    path = write.text(tmp_path / "a.txt", header, [(n % 256, *signal[:, n], 0, 0, 0, *ending(n)) for n in kept])
    recording = opened(path, channels=SITES)
    assert (recording.sfreq, recording.bad_spans()) == (250, [(700, 700)])
    assert recording.markers() == [("1", 50, 50)] * (version == 6)
    assert recording.sample_at(4) == pytest.approx(980, abs=10 * (version > 3))  # as exact as the stamps
    assert_holds(recording, signal[:, kept])


def test_a_manifest_is_told_from_the_exports_beside_it(tmp_path):
    rows = np.c_[np.arange(800) / 256, X.T]
    export = write.text(tmp_path / "a.csv", f"timestamps,{','.join(MUSE)}", rows)
    manifest = study(tmp_path, export).root
    assert [is_headset_export(path) for path in (export, manifest, tmp_path / "absent.csv")] == [True, False, False]
    assert len(read_all(Manifest(root=tmp_path)).trials) == 1


def test_a_given_rate_overrules_the_header(tmp_path):
    recording = opened(write.edf(tmp_path / "a.edf", X, annotations=[(2, 1, "clip")]), sfreq=200)
    assert (recording.sfreq, recording.sample_at(1), recording.seconds_at(400)) == (200, 200, 2)
    assert (recording.markers(), recording.passband) == ([("clip", 200, 300)], (0, 100))


@pytest.mark.parametrize("format_", ["edf", "brainvision"])
@pytest.mark.parametrize(
    ("unit", "per_microvolt"),
    [
        ("uv", 1),
        ("UV", 1),
        ("microV", 1),
        ("muV", 1),
        ("mkV", 1),
        ("mcV", 1),
        ("nV", 1e3),
        ("mV", 1e-3),
        ("MV", 1e-3),
        ("Volts", 1e-6),
    ],
)
def test_units_in_any_spelling(tmp_path, format_, unit, per_microvolt):
    path = tmp_path / ("a.edf" if format_ == "edf" else "a.vhdr")
    assert_holds(opened(getattr(write, format_)(path, X * per_microvolt, unit)), X)


@pytest.mark.parametrize("micro", ["\xb5".encode("latin1"), "\xb5".encode(), "\u03bc".encode(), "\u03bc".encode("gbk")])
def test_the_micro_sign_in_any_encoding(tmp_path, micro):
    path = write.edf(tmp_path / "a.edf", X, "#####")
    path.write_bytes(path.read_bytes().replace(b"#####", (micro + b"V").ljust(5), 4))
    assert_holds(opened(path), X)


@pytest.mark.parametrize(
    ("units", "factors", "cause"),
    [
        ("", 1, "states no unit ('') for its electrodes"),
        ("counts", 1, "the unit 'counts'"),
        (["", "mV", "mV", "mV"], [1, 1e-3, 1e-3, 1e-3], "no unit ('') for Fz"),
        (["uV", "uV", "mV", "uV"], 1, "in the unit 'mV', Pz would have"),
        ("mV", 1, "in the unit 'mV', its electrodes would have"),
        ("nV", 1, "in the unit 'nV', its electrodes would have"),
    ],
)
def test_a_missing_or_wrong_unit_is_refused_until_it_is_given(tmp_path, units, factors, cause):
    path = write.edf(tmp_path / "a.edf", X * np.c_[np.atleast_1d(factors)], units)
    assert cause in refused(path)
    assert "data.unit" in refused(path)
    assert_holds(opened(path, unit="µV"), X)


def test_the_given_unit_is_that_of_the_files_own_numbers_and_is_checked(tmp_path):
    in_volts = write.eeglab(tmp_path / "a.set", X * 1e-6, structs(type=["a", "b"], latency=[1.0, 2.0]))
    assert_holds(opened(in_volts, unit="V"), X)
    assert_holds(opened(tmp_path, raw_of(X * 1e6), unit="uV"), X)
    assert "the unit is wrong" in refused(in_volts, unit="mV")
    assert "'ohm' is no unit of voltage" in refused(in_volts, unit="ohm")
    assert "Fz would have an amplitude of volts" in refused(tmp_path, raw_of(X * [[1e6], [1], [1], [1]]))


@pytest.mark.parametrize(
    "signal",
    [X / 20, X * 30, X + 2e5 + np.arange(800) * 20, X * [[0], [0], [1], [1]], X * [[1], [1], [1], [500]], 0 * X],
    ids=["small", "large", "drifting", "flat channels", "a loose electrode", "all flat"],
)
def test_odd_eeg_is_not_taken_for_a_wrong_unit(tmp_path, signal):
    assert_holds(opened(tmp_path, raw_of(signal)), signal)


def test_a_flat_channel_needs_no_unit(tmp_path):
    signal = X * [[0], [1], [1], [1]]
    assert_holds(opened(write.edf(tmp_path / "a.edf", signal, ["", "uV", "uV", "uV"])), signal)


def test_files_that_could_each_be_eeg_must_not_differ_by_a_unit(tmp_path):
    files = [write.edf(tmp_path / f"{n}.edf", noise(seed=n) / 20, unit) for n, unit in enumerate(["uV", "uV", "mV"])]
    message = refusal(study(tmp_path, *files))
    assert "2.edf is" in message
    assert "times larger than" in message
    sizes = [trial.signal.std() for trial in read_all(study(tmp_path, *files, unit="uV")).trials]
    assert sizes == pytest.approx([0.5] * 3, rel=0.05)
    assert len(read_all(study(tmp_path, files[0], write.edf(tmp_path / "b.edf", X))).trials) == 2


def test_links_into_a_store_are_read_by_their_own_names(tmp_path):
    files = [write.brainvision(tmp_path / "a.vhdr", X), write.edf(tmp_path / "b.edf", -X)]
    links = sorted(tmp_path.iterdir())
    (tmp_path / "store").mkdir()
    for n, link in enumerate(links):
        try:
            link.symlink_to(link.rename(tmp_path / "store" / str(n)))
        except OSError:
            pytest.skip("this account may not make links")
    signals = [trial.signal.sum(axis=0) for trial in read_all(study(tmp_path, *files)).trials]
    np.testing.assert_allclose(signals, [X.sum(axis=0), -X.sum(axis=0)], atol=0.05)
    for link in links:
        hidden = link.resolve().rename(tmp_path / "away")
        assert f"{link.name} links to content that is not fetched" in refusal(study(tmp_path, *files))
        hidden.rename(link.resolve())


def save_fif(folder):
    raw_of(X).save(folder / "a_raw.fif", verbose="error")
    return folder / "a_raw.fif"


EVENTS = structs(type=["a", "b"], latency=[1.0, 2.0])


@pytest.mark.parametrize("kept", [0.31, 0.9])
@pytest.mark.parametrize(
    ("make", "cut_suffix"),
    [
        (lambda folder: write.edf(folder / "a.bdf", X), ".bdf"),
        (lambda folder: write.brainvision(folder / "a.vhdr", X, common="DataPoints=800"), ".eeg"),
        (lambda folder: write.brainvision(folder / "a.vhdr", X, markers=["Stimulus,S  1,790,1,0"]), ".eeg"),
        (lambda folder: write.eeglab(folder / "a.set", X, EVENTS), ".set"),
        (lambda folder: write.eeglab(folder / "a.set", X, EVENTS, fdt=True), ".fdt"),
        (lambda folder: eeglab_epochs(folder, fdt=True), ".fdt"),
        (lambda folder: write.neuroscan(folder / "a.cnt", X, "<i4", 0.1), ".cnt"),
        (lambda folder: write.xdf(folder / "a.xdf", ("EEG", RATE, SITES, "", np.arange(800) / RATE, X)), ".xdf"),
        (save_fif, ".fif"),
        (fif_epochs, ".fif"),
    ],
)
def test_a_truncated_file_is_called_so(tmp_path, make, cut_suffix, kept):
    path = make(tmp_path)
    part = path.with_suffix(cut_suffix)
    os.truncate(part, int(kept * part.stat().st_size) | 1)
    assert f"{part.name} is truncated" in refused(path)


@pytest.mark.parametrize("suffix", ["edf", "bdf", "vhdr", "set", "cnt", "xdf", "fif", "gdf", "csv", "mat", "eeg", "h5"])
def test_a_file_of_another_kind_is_not_called_truncated(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("<html>Please sign in</html>" * 99)
    assert "truncated" not in refused(tmp_path / f"a.{suffix}")


def test_intact_files_that_cannot_be_used_give_the_true_cause(tmp_path, monkeypatch):
    edfio.Edf([], annotations=[edfio.EdfAnnotation(0, 30, "clip")]).write(tmp_path / "events.edf")
    write.brainvision(tmp_path / "a.vhdr", X)
    write.edf(tmp_path / "b.bdf", X).rename(tmp_path / "b.edf")
    mne.EvokedArray(X, raw_of(X).info).save(tmp_path / "a-ave.fif", verbose="error")
    zipfile.ZipFile(tmp_path / "a.zip", "w").close()
    (tmp_path / "a.edf.gz").write_bytes(gzip.compress(b"0"))
    (tmp_path / "lfs.edf").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "ant.cnt").write_bytes(b"RIFF" + bytes(1000))
    monkeypatch.setattr(opening, "find_spec", lambda name: None)
    causes = {
        "events.edf": "only annotations",
        "a.eeg": "Name its header, a.vhdr",
        "b.edf": "Rename it to end in .bdf",
        "a-ave.fif": "'evoked', not a recording",
        "a.zip": "unpack it",
        "a.edf.gz": "unpack it",
        "lfs.edf": "not fetched",
        "ant.cnt": "[ant]",
    }
    for name, cause in causes.items():
        assert cause in refused(tmp_path / name)


def test_an_archive_at_the_root_is_to_be_unpacked(tmp_path):
    zipfile.ZipFile(tmp_path / "study.zip", "w").close()
    for root in (tmp_path, tmp_path / "study.zip"):
        assert "study.zip is an archive: unpack it" in refusal(Manifest(root=root))


@pytest.mark.parametrize(("recorded", "typed"), [("/Marker/1", 1), ("11", 65291), ("Stimulus/S  1", 1), ("7.0", 7)])
def test_a_marker_answers_to_the_number_that_its_software_shows(tmp_path, recorded, typed):
    path = write.paused_edf(tmp_path / "a.edf", X, [0, 1, 2, 3, 64, 65, 66, 67], [(65, 0, recorded)])
    table = write.text(tmp_path / "markers.csv", "marker,duration_s", [(typed, 2)])
    (trial,) = read_all(study(tmp_path, path, markers=table)).trials
    assert trial.signal.sum(axis=0) == pytest.approx(X[:, 500:700].sum(axis=0), abs=0.05)


def test_only_marks_of_bad_data_that_are_not_listed_are_bad_spans(tmp_path):
    names = ["Badminton", "Edge of Tomorrow", "bad_news", "bad", "BAD", "bad blink", "EDGE boundary"]
    path = write.edf(tmp_path / "a.edf", X, annotations=[(n, 1, name) for n, name in enumerate(names)])
    assert [marker.text for marker in opened(path).markers()] == names[:2]
    recording = Recording(path, listed=["Bad_News", "bad"])
    assert [marker.text for marker in recording.markers()] == names[:4]
    assert recording.bad_spans() == [(400, 500), (500, 600), (600, 700)]


def test_only_the_electrodes_filters_count(tmp_path):
    eeg = other("C3", RATE, physical_dimension="uV", prefiltering="HP:0,1Hz LP:45Hz N:50Hz")
    path = write.edf(tmp_path / "a.edf", X, others=[eeg, other("ECG", RATE, prefiltering="HP:5Hz LP:35Hz")])
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    assert opened(path).passband == opened(path, raw).passband == (0.1, 45)
    assert opened(path, raw.filter(None, 20, verbose="error")).passband == (0.1, 20)


@pytest.mark.parametrize(
    ("codes", "found"),
    [
        ([0, 256, 267, 256, 0, 12], [("256", 2), ("11", 4), ("12", 10)]),
        ([0, 256, 267, 11, 0], [("256", 2), ("11", 4)]),
        ([0, 11, 267, 11, 0], [("11", 2), ("256", 4)]),
        ([0, 267, 0, 256, 257, 258], [("267", 2), ("256", 6), ("257", 8), ("258", 10)]),  # codes of 16 bits
    ],
)
def test_a_held_button_is_no_part_of_a_trigger(codes, found):
    assert [marker[:2] for marker in triggers(np.repeat(codes, 2))] == found


def test_a_matlab_array_and_lost_or_renamed_parts_give_the_true_cause(tmp_path):
    savemat(tmp_path / "a.mat", {"eeg": X})
    assert "holds MATLAB variables" in refused(tmp_path / "a.mat")
    path = write.brainvision(tmp_path / "old.vhdr", X)
    path.with_suffix(".vmrk").unlink()
    assert_holds(opened(path), X)
    with pytest.raises(UserError, match=r"old\.vmrk, which is missing"):
        Recording(path, listed=["11"])
    path.with_suffix(".eeg").rename(tmp_path / "new.eeg")
    assert "DataFile=old.eeg names a file that is not there" in refused(path.rename(tmp_path / "new.vhdr"))


@pytest.mark.parametrize("unit", [None, "V"])
def test_no_unit_mends_volts_that_were_scaled_twice(tmp_path, unit):
    raw_of(X * 1e-6).save(tmp_path / "a_raw.fif", verbose="error")
    assert "no unit fits" in refused(tmp_path / "a_raw.fif", unit=unit)


def test_a_listed_marker_is_a_trial_whatever_its_name(tmp_path):
    path = write.edf(tmp_path / "a.edf", X, annotations=[(1, 2, "bad_news")])
    table = write.text(tmp_path / "markers.csv", "marker,duration_s", [("bad_news", 2)])
    (trial,) = read_all(study(tmp_path, path, markers=table)).trials
    assert (trial.start_s, trial.context.bad_spans) == (1, ())
