import mne
import numpy as np
import pandas as pd
import pytest

from emo_ssl import Model, UserError
from emo_ssl.dsp import caps
from emo_ssl.readers.synthetic import Synthetic
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.driver import run_experiment
from tests import layouts
from tests.catalogue import each_method
from tests.commands import python
from tests.readers import writers

CAP, RATE = list(caps.TEN_TWENTY), 250
EEG = Synthetic(cap="10-20", sfreq=RATE, n_classes=2, seconds=6, extra_seconds=3)


def eeg(slot):
    state = {"emotion": slot.trial % 2, "valence": 0, "arousal": 0}
    return EEG._record(CAP, slot.subject, slot.session, slot.trial, state)[:, 3 * RATE :]


def raw_of(signal, names=CAP, sfreq=RATE):
    return mne.io.RawArray(signal * 1e-6, mne.create_info(list(names), sfreq, "eeg"), verbose="error")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return layouts.write_manifest(tmp_path_factory.mktemp("eeg"), subjects=7, sfreq=RATE, signal=eeg)


@pytest.fixture(scope="module")
def trained(table, tmp_path_factory):
    """The output folder of de_linear on 6 subjects."""
    folder = tmp_path_factory.mktemp("run")
    places = f"data.root={table}", f"output_dir={folder}", f"cache_dir={folder / 'cache'}"
    run_experiment(
        compose_experiment("method=de_linear", "data=manifest", "protocol=train_all", "logger=none", *places)
    )
    return folder


@pytest.fixture(scope="module")
def model(trained):
    return Model.load(trained)


@pytest.fixture(scope="module")
def signal():
    return eeg(layouts.Slot(99, 1, 1, 19, 0, RATE))[:, : 6 * RATE]


@pytest.mark.parametrize("reference", [["Cz"], ["T7", "T8"], CAP])
def test_the_answer_does_not_depend_on_the_recordings_reference(model, signal, reference):
    referenced = signal - signal[[CAP.index(name) for name in reference]].mean(axis=0)
    np.testing.assert_allclose(model(raw_of(referenced)).probabilities, model(raw_of(signal)).probabilities, atol=1e-4)


@pytest.mark.parametrize(
    "overrides",
    [
        *each_method("method={}"),
        "method=region_transformer preprocessing.ica=true preprocessing.notch=50 preprocessing.crop=[1,null]",
        "method=gscl alignment=euclidean method.training=probe",
        "method=de_linear alignment=zscore",
        "method=de_linear preprocessing.stride_s=0.5",
        "method=hyperbolic preprocessing.stride_s=0.5",
        "method=bsp_net alignment=embedding",
        "method=hyperbolic alignment=embedding",
    ],
)
def test_source_files_give_the_probabilities_in_predictions_csv(run, table, overrides):
    _, folder = run("data=manifest", f"data.root={table}", "protocol=loso", "folds=[2]", *overrides.split())
    expected = pd.read_csv(folder / "predictions.csv")
    prediction = Model.load(folder)([table.parent / f"eeg/s03_1_{trial}.edf" for trial in expected["trial"].unique()])
    np.testing.assert_allclose(prediction.probabilities, expected.filter(like="p_"), atol=1e-4)
    np.testing.assert_allclose(prediction.windows["start_s"], expected["start_s"])
    spans = (
        expected.groupby("trial", sort=False)["start_s"].agg(np.ptp) + Model.load(folder).card.preprocessing.window_s
    )
    np.testing.assert_allclose(prediction.summary["seconds"], spans)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "overrides"),
    [
        (layouts.write_deap, "data=deap method=gscl preprocessing.baseline=mean_second"),
        (layouts.write_dreamer, "data=dreamer method=bsp_net"),
        (lambda folder, n: layouts.write_seed(folder, n, sessions=1), "data=seed method=hyperbolic"),
        (
            lambda folder, n: layouts.write_seed(folder, n, sessions=1, features=True),
            "data=seed method=de_linear data.features=de_LDS",
        ),
        (layouts.write_mped, "data=mped method=region_transformer"),
    ],
)
def test_a_datasets_arrays_give_the_probabilities_in_predictions_csv(run, experiment, tmp_path, write, overrides):
    settings = [f"data.root={write(tmp_path / 'data', 4)}", "protocol=trial_split", *overrides.split()]
    _, folder = run(*settings)
    expected = pd.read_csv(folder / "predictions.csv").query("subject == 1")
    reader = experiment(*settings).data
    catalog = reader.catalog()
    trials = {t.number: t for source in catalog.sources[:2] for t in reader.read(source, catalog) if t.subject == "1"}
    tested = [trials[number] for number in expected["trial"].unique()]
    prediction = Model.load(folder)(
        [trial.signal for trial in tested],
        electrodes=catalog.electrodes,
        sfreq=tested[0].sfreq,
        baseline=[trial.baseline for trial in tested],
    )
    np.testing.assert_allclose(prediction.probabilities, expected.filter(like="p_"), atol=1e-4)


def test_every_form_of_one_signal_scores_alike(model, signal):
    expected = model(signal, electrodes=CAP, sfreq=RATE).probabilities
    old_names = [f"EEG {name.upper()}-REF".replace("T7", "T3") for name in CAP]
    reordered = raw_of(np.vstack([signal[::-1], signal[:1]]), [*old_names[::-1], "ECG"])
    epochs = mne.EpochsArray(1e-6 * np.stack([signal, signal]), raw_of(signal).info, verbose="error")
    np.testing.assert_allclose(model(reordered).probabilities, expected, atol=1e-6)
    np.testing.assert_allclose(model(epochs).probabilities, np.vstack([expected, expected]), atol=1e-6)
    np.testing.assert_allclose(model(raw_of(signal).resample(600, verbose="error")).probabilities, expected, atol=0.03)


def test_a_long_recording_is_scored_without_gaps(model, signal):
    prediction = model(raw_of(np.tile(signal, 10)[:, :-RATE]), embeddings=True)
    assert prediction.windows["start_s"].tolist() == list(range(0, 58, 2))
    assert prediction.windows["trial"].nunique() > 5
    assert prediction.embeddings.shape == (29, 19 * 5)
    assert prediction.summary[["seconds", "p_sad"]].iloc[0].tolist() == pytest.approx(
        [58, prediction.windows["p_sad"].mean()]
    )


def test_annotations_mark_trials_on_request(model, signal):
    raw = raw_of(np.hstack([signal[:, ::-1], signal, signal])).crop(1)
    raw.set_annotations(mne.Annotations([5, 0, 12], [6, 4, 0.1], ["film", "BAD_move", "button"]))
    prediction = model(raw, annotations=True)
    assert prediction.windows["start_s"].tolist() == [5, 7, 9]
    np.testing.assert_allclose(prediction.probabilities, model(raw_of(signal)).probabilities, atol=1e-6)


def test_a_manifest_keeps_its_subjects_apart(run, table):
    _, folder = run("data=manifest", f"data.root={table}", "method=de_linear", "alignment=zscore", "folds=[0]")
    rows = [("subject", "file"), *((s, table.parent / f"eeg/s0{s}_1_{n}.edf") for n in range(1, 5) for s in (1, 6))]
    windows = Model.load(folder)(layouts.write_csv(folder / "new.csv", rows)).windows
    expected = pd.read_csv(folder / "predictions.csv").filter(like="p_")
    np.testing.assert_allclose(windows.sort_values("subject", kind="stable").filter(like="p_"), expected, atol=1e-4)


@pytest.mark.parametrize("adapting", ["alignment=zscore", "alignment=embedding", "method=hyperbolic"])
def test_a_model_that_adapts_needs_a_session_and_ignores_its_order(run, table, signal, adapting):
    _, folder = run("data=manifest", f"data.root={table}", "method=de_linear", adapting, "protocol=train_all")
    model, files = Model.load(folder), [table.parent / f"eeg/s01_1_{trial}.edf" for trial in (1, 2, 3)]
    forwards, backwards = (model(order).summary.sort_values("recording") for order in (files, files[::-1]))
    np.testing.assert_allclose(forwards.filter(like="p_"), backwards.filter(like="p_"), atol=1e-5)

    rows = [("file", "subject", "label"), (files[0], 1, "happy"), (files[2], 1, "happy")]
    cut_up = [("file", "subject", "start_s", "duration_s"), *((files[0], 1, start, 2) for start in (0, 2, 4))]
    resting = raw_of(np.tile(signal, 4)).set_annotations(mne.Annotations([0, 8, 16], 6, "Happy"))
    with pytest.raises(UserError, match="labelled happy"):
        model(resting, annotations=True)
    for unfit, cause in [
        (files[0], "this call has only 1 of the 2 or more separate trials.*Pass all of the session's recordings"),
        ([files[0], files[0]], "only 1 of the 2"),
        (raw_of(np.tile(signal, 10)), "only 1 of the 2"),
        (mne.make_fixed_length_epochs(raw_of(signal), duration=2, verbose="error"), "only 1 of the 2"),
        ([raw_of(signal[:, : 3 * RATE]), raw_of(signal[:, 3 * RATE :])], "only 6 s"),
        (layouts.write_csv(folder / "cut.csv", cut_up), "only 1 of the 2"),
        (
            layouts.write_csv(folder / "one_class.csv", rows),
            "subject 1, session 1 has 100% of its time in trials labelled happy",
        ),
        (layouts.write_csv(folder / "two_people.csv", [*rows[:2], (files[1], 2, "sad")]), "subject 1.*only 1 of the 2"),
    ]:
        with pytest.raises(UserError, match=cause):
            model(unfit)


def test_a_model_aligned_on_sessions_of_one_class_takes_one_recording(run, tmp_path):
    table = layouts.write_manifest(tmp_path, subjects=4, trials=1, label=lambda subject, trial: subject % 2)
    _, folder = run("data=manifest", f"data.root={table}", "method=eegnet", "alignment=euclidean", "protocol=train_all")
    assert len(Model.load(folder)(tmp_path / "eeg/s01_1_1.edf").summary) == 1


def test_options_say_what_a_file_does_not(model, signal, tmp_path):
    expected = model(signal, electrodes=CAP, sfreq=RATE).probabilities
    file = layouts.write_edf(tmp_path / "a.edf", signal, [f"EEG {n}" for n in range(19)], 2 * RATE, unit="")
    np.testing.assert_allclose(model(file, channels=CAP, unit="uV", sfreq=RATE).probabilities, expected, atol=1e-3)
    np.testing.assert_allclose(
        model(signal / 1e3, electrodes=CAP, sfreq=RATE, unit="mV").probabilities, expected, atol=1e-5
    )
    with pytest.raises(UserError, match="sfreq=-1 is not valid"):
        model(file, sfreq=-1)


def test_a_markers_table_gives_trials_their_baseline(run, tmp_path):
    rows = [("file", "subject")]
    for subject in range(3):
        raw = raw_of(layouts.noise(layouts.Slot(subject, 1, 1, 19, 20 * RATE, RATE)))
        raw.set_annotations(mne.Annotations([3, 13], 0, ["up", "down"])).save(tmp_path / f"{subject}_raw.fif")
        rows.append((f"{subject}_raw.fif", subject))
    kinds = [("marker", "duration_s", "baseline_s", "label"), ("up", 4, 2, "a"), ("down", 4, 2, "b")]
    files, markers = layouts.write_csv(tmp_path / "files.csv", rows), layouts.write_csv(tmp_path / "markers.csv", kinds)
    settings = "method=de_linear", "preprocessing.baseline=entropy", "folds=[0]"
    _, folder = run("data=manifest", f"data.root={files}", f"data.markers={markers}", *settings)
    expected = pd.read_csv(folder / "predictions.csv").filter(like="p_")
    for data in (tmp_path / "0_raw.fif", files):
        prediction = Model.load(folder)(data, markers=markers)
        np.testing.assert_allclose(prediction.probabilities[:4], expected, atol=1e-4)
        assert prediction.summary["marker"].tolist()[:2] == ["up", "down"]


def test_a_paused_recording_is_scored_by_its_clock(run, tmp_path):
    table = layouts.write_manifest(tmp_path, subjects=3, electrodes=writers.SITES, seconds=8, sfreq=writers.RATE)
    _, folder = run("data=manifest", f"data.root={table}", "method=de_linear", "protocol=train_all")
    paused = writers.paused_edf(tmp_path / "paused.edf", writers.noise(), [0, 1, 2, 13, 14, 15, 16, 17], [])
    assert Model.load(folder)(paused).windows["start_s"].tolist() == [0, 14, 16]
    interrupted = writers.paused_edf(tmp_path / "long.edf", writers.noise(), [0, 1, 2, 103, 104, 105, 106, 107], [])
    assert Model.load(folder)(interrupted).windows["start_s"].tolist() == [0, 104, 106]


def test_files_of_one_name_stay_apart_with_their_subject_and_session(model, signal, tmp_path):
    files = [layouts.write_edf(tmp_path / day / "eeg.edf", signal, CAP, RATE) for day in ("day1", "day2")]
    rows = [("file", "subject", "session"), (files[0], "07", "mon"), (files[1], "07", "tue")]
    prediction = model(layouts.write_csv(tmp_path / "days.csv", rows))
    for table in (prediction.summary, prediction.windows.drop_duplicates("recording")):
        named = table[["recording", "subject", "session"]].to_numpy().tolist()
        assert named == [["day1/eeg.edf", "07", "mon"], ["day2/eeg.edf", "07", "tue"]]
    assert len(model(files).summary) == 2


def test_a_missing_electrode_is_interpolated_as_mne_does_it(model, signal):
    raw = raw_of(signal).set_montage("colin27_1005")
    prediction = model(raw.copy().drop_channels(["Cz", "P3"]))
    raw.info["bads"] = ["Cz", "P3"]
    expected = model(raw.interpolate_bads(verbose="error")).probabilities
    np.testing.assert_allclose(prediction.probabilities, expected, atol=0.03)
    assert len(prediction.notes) == 1 and "interpolated Cz (absent), P3 (absent)" in prediction.notes[0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: raw_of(x[:14], CAP[:14]), "lacks 5 of the model's 19 electrodes"),
        (lambda x: raw_of(x * 1e3), "unit is wrong"),
        (lambda x: raw_of(x * 1e-3), "unit is wrong"),
        (lambda x: raw_of(x * 0), "flat"),
        (lambda x: raw_of(x[:, :RATE]), "less than one window of 2 s"),
        (lambda x: raw_of(x[:, ::5], sfreq=50), "lacks frequencies"),
        (lambda x: raw_of(np.where(x > 20, np.nan, x)), "NaN"),
        (lambda x: x, "needs electrodes="),
        (lambda x: "nowhere.edf", "does not exist"),
        (lambda x: [], "nothing to score"),
    ],
)
def test_unfit_input_is_refused_with_its_cause(model, signal, spoil, cause):
    with pytest.raises(UserError, match=cause):
        model(spoil(signal))


def test_the_command_writes_probabilities_a_timeline_and_embeddings(trained, model, table, tmp_path):
    files = [table.parent / f"eeg/s01_1_{trial}.edf" for trial in (1, 2)]
    command = ["-m", "emo_ssl.predict", trained]
    options = ["--out", "out.csv", "--timeline", "time.png", "--embeddings", "z.npy"]
    done = python(*command, *files, *options, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    written = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(written.filter(like="p_"), model(files).probabilities, atol=1e-6)
    assert len(np.load(tmp_path / "z.npy")) == len(written)
    assert (tmp_path / "time.png").read_bytes().startswith(b"\x89PNG")
    assert "s01_1_2.edf" in done.stdout

    assert "would overwrite an input" in python(*command, table, "--out", table).stderr
