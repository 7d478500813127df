import mne
import numpy as np
import openpyxl
import pytest

from emo_ssl.data.building import files_found
from emo_ssl.errors import UserError
from emo_ssl.readers.manifest import Manifest
from tests.layouts import TEN_TWENTY, markers, write_edf, write_manifest
from tests.readers.reading import assert_marked, read_all, refusal

CLEAN = "file,subject,label,start_s,duration_s\neeg/a.edf,01,sad,0,1.5\neeg/a.edf,01,very happy,1.5,2\n"
RAMP = np.arange(400) / 4  # microvolts, for 4 s at 100 Hz


@pytest.fixture
def manifest(tmp_path):
    """Makes a reader from a table's text. Cz in eeg/a.edf is the ramp, and Fz its negative."""
    write_edf(tmp_path / "eeg/a.edf", np.stack([RAMP, -RAMP]), ["Cz", "Fz"], 100)

    def reader(text, **settings):
        (tmp_path / "trials.csv").write_text(text, encoding="utf-8")
        return Manifest(root=tmp_path / "trials.csv", **settings)

    return reader


def write_fif(path, microvolts, names, kinds="eeg"):
    info = mne.create_info(names, 100, kinds)
    mne.io.RawArray(microvolts * 1e-6, info, verbose="error").save(path, verbose="error")
    return path


def test_everything_lands_in_its_place(tmp_path):
    dataset = read_all(Manifest(root=write_manifest(tmp_path, [10, 2], 1, trials=2, sessions=2, signal=markers)))
    found = [(trial.subject, trial.session, trial.stimulus) for trial in dataset.trials]
    assert found == [(s, session, f"clip{n}") for s in ("02", "10") for session in "12" for n in (1, 2)]
    assert dataset.classes == ["happy", "sad"] * 4
    assert not dataset.notes
    for trial in dataset.trials:
        assert_marked(trial.signal, trial, [TEN_TWENTY.index(name) for name in dataset.catalog.electrodes])


def test_stretches_are_cut_to_the_sample(manifest):
    dataset = read_all(manifest(CLEAN + "eeg/a.edf,01,sad,3.5,\n"))
    assert dataset.catalog.electrodes == ("Fz", "Cz")
    for trial, expected in zip(dataset.trials, np.split(RAMP, [150, 350]), strict=True):
        np.testing.assert_allclose(trial.signal, [-expected, expected], atol=0.01)
        assert (trial.subject, trial.session, trial.stimulus) == ("01", "1", None)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("sad", " SAD. ").replace("very happy", "Very  Happy"),
        "\ufeffMy study\n\n" + CLEAN.replace("start_s", " Start (s)").replace("\n", "\r\n,,,,\r\n"),
    ],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(manifest, text):
    assert read_all(manifest(text)).content == read_all(manifest(CLEAN)).content


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("start_s,end_s", "0.5,1.5", "2,4"),
        ("onset,duration", "0.5,1", "2,2"),
        ("begin,finish", "0.5,1.5", "2,4"),
        ("from,to", "0.5,1.5", "2,4"),
        ("tmin,tmax", "0.5,1.5", "2,4"),
        ("Start time,Stop (sec)", "0.5,1.5", "2,"),
        ("start_s,duration_s,end_s", "0.5,1,1.5", "2,,4"),
    ],
)
def test_times_are_read_under_their_usual_headings(manifest, columns, first, second):
    dataset = read_all(manifest(f"file,subject,label,{columns}\neeg/a.edf,1,x,{first}\neeg/a.edf,1,y,{second}\n"))
    for trial, expected in zip(dataset.trials, (RAMP[50:150], RAMP[200:]), strict=True):
        np.testing.assert_allclose(trial.signal[1], expected, atol=0.01)
    assert not dataset.notes


@pytest.mark.parametrize(
    ("columns", "times", "cause"),
    [
        ("start_s,end_s", "2,1", "ends at 1 s, not after its start"),
        ("start_s,duration_s,end_s", "1,1,3", "a duration of 1 s, but runs from 1 to 3 s"),
        ("onset_ms,duration_s", "500,1", "'onset_ms' but no start_s"),
        ("strat_s,duration_s", "1,1", "'strat_s' but no start_s"),
        ("time,duration", "1,1", "'time' but no start_s"),
        ("latency,duration", "1,1", "'latency' but no start_s"),
        ("t0,t1", "1,2", "'t0' but no start_s"),
        ("clip_start,clip_end", "0:01,0:02", "'clip_start' but no start_s"),
        ("start_s,video_offset", "1,2", "'video_offset' but no duration_s or end_s"),
        ("start_s,seconds", "1,2", "'seconds' but no duration_s or end_s"),
        ("onset,start", "1,2", "both 'onset' and 'start' could be start_s"),
        ("onset,offset", "1,2", "'offset' could be the trial's start or its end"),
    ],
)
def test_a_time_in_doubt_is_never_ignored(manifest, columns, times, cause):
    assert cause in refusal(manifest(f"file,subject,label,{columns}\neeg/a.edf,1,x,{times}\n"))


@pytest.mark.parametrize(
    ("columns", "cells", "n_samples"),
    [
        ("reaction_time,time_of_day,age_at_onset,start_date,time,sleep_duration", "1,9:30,20,1.2.2020,pre,8", 400),
        ("start_s,duration_s,time,clip_start,clip_length,from,to", "1,2,9:30,60,90,0,1", 200),
    ],
)
def test_other_columns_are_no_times(manifest, columns, cells, n_samples):
    (trial,) = read_all(manifest(f"file,subject,label,{columns}\neeg/a.edf,1,x,{cells}\n")).trials
    assert trial.signal.shape[1] == n_samples


def test_trials_of_one_duration_have_as_many_samples(manifest):
    rows = "".join(f"eeg/a.edf,1,x,{start},0.25\n" for start in (0.125, 0.375, 0.625, 1.005, 2.115))
    trials = read_all(manifest("file,subject,label,start_s,duration_s\n" + rows)).trials
    assert {trial.signal.shape[1] for trial in trials} == {25}


def test_a_row_can_ask_for_a_baseline(manifest):
    (trial,) = read_all(manifest("file,subject,label,start_s,baseline_s\neeg/a.edf,1,x,3,1.5\n")).trials
    np.testing.assert_allclose(trial.baseline[1], RAMP[150:300], atol=0.01)


def column_of(name, values):
    rows = (f"eeg/a.edf,1,{n / 4},0.25,{value}\n" for n, value in enumerate(values))
    return f"file,subject,start_s,duration_s,{name}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("name", "values"),
    [("label", range(1, 10)), ("label", [1.5, 4, 7.25]), ("valence", [1, 5, 9]), ("label", [*range(5), "skipped"])],
)
def test_ratings_without_a_rule_are_refused_unless_they_are_classes(manifest, name, values):
    message = refusal(manifest(column_of(name, values), target=name))
    assert "data.threshold=" in message and "data.as_classes=true" in message
    assert read_all(manifest(column_of(name, values), target=name, as_classes=True)).classes == list(map(str, values))


def test_a_few_whole_numbers_are_classes(manifest):
    labels = read_all(manifest(column_of("label", [3, 1, 2]))).labels
    assert (labels.classes, labels.rule, labels.rated) == (("1", "2", "3"), "each number in label is a class", False)


def test_one_sparse_file_does_not_cost_the_others_most_of_their_cap(manifest, tmp_path):
    write_edf(tmp_path / "b.edf", np.tile(RAMP, (19, 1)), TEN_TWENTY, 100)
    assert "Only 2 of 19 electrodes are in every recording" in refusal(manifest(CLEAN + "b.edf,02,sad,,\n"))
    assert read_all(manifest(CLEAN + "b.edf,02,sad,,\n", electrodes=["cz", "FZ"])).catalog.electrodes == ("Fz", "Cz")
    assert "a.edf. Choose from Cz, Fz" in refusal(manifest(CLEAN + "b.edf,02,sad,,\n", electrodes=["O1"]))


def test_a_workbook_reads_as_a_csv_file(manifest, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    sheet.append(["File", "Subject", "Label", "start_s", "duration_s"])
    sheet.append(["eeg/a.edf", "01", "sad", 0, 1.5])
    sheet.append([])
    sheet.append(["eeg/a.edf", "01", "very happy", 1.5, 2])
    book.save(tmp_path / "trials.xlsx")
    assert read_all(Manifest(root=tmp_path / "trials.xlsx")).content == read_all(manifest(CLEAN)).content
    sheet["E2"] = "#DIV/0!"
    book.save(tmp_path / "trials.xlsx")
    assert "row 2: duration_s is '#ERROR!'" in refusal(Manifest(root=tmp_path / "trials.xlsx"))
    assert "several manifests: trials.csv, trials.xlsx" in refusal(Manifest(root=tmp_path))


def test_recordings_may_differ_in_format_order_names_and_rate(manifest, tmp_path):
    levels = np.arange(1.0, 6)[:, None]
    names = ["EEG T3", "ECG", "FP1", "EEG Cz-REF", "O1"]
    write_edf(tmp_path / "b.edf", levels * np.ones(256), names, 256)
    write_fif(tmp_path / "c_raw.fif", levels[[3, 0, 2, 4]] * np.ones(100), ["Cz", "T7", "Fp1", "O2"])
    dataset = read_all(manifest("file,subject,label\nb.edf,1,x\nc_raw.fif,2,y\n"))
    assert [trial.sfreq for trial in dataset.trials] == [256, 100]
    assert dataset.catalog.sfreq == 100
    for trial in dataset.trials:
        level_of = dict(zip(dataset.catalog.electrodes, trial.signal.mean(axis=1).round(1), strict=True))
        assert level_of == {"T7": 1, "Fp1": 3, "Cz": 4}
    assert all(part in dataset.notes for part in ("not scalp electrodes: ECG", "O1, O2", "100, 256 Hz"))


def test_any_column_can_be_the_target_of_the_same_sources(manifest):
    text = "file;subject;label;Mood Score;start_s;duration_s\neeg/a.edf;1;10;6,5;0;1\neeg/a.edf;1;2.0;3;1;1\n"
    by_label, by_score = read_all(manifest(text)), read_all(manifest(text, target="Mood Score", threshold=5))
    assert (by_label.labels.classes, by_label.classes) == (("2", "10"), ["10", "2"])
    assert by_score.classes == ["high", "low"]
    assert by_label.catalog == by_score.catalog


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1.5,2", ",2", "row 3 has a duration_s but no start_s"),
        ("label", "lable", "Did you mean 'lable'?"),
        ("01,sad", ",sad", "row 2 has no subject"),
        ("01,sad", "1,sad", "row 3: subject '01' may or may not be the '1'"),
        ("a.edf,01,sad", "b.edf,01,sad", "b.edf does not exist"),
        ("eeg/a.edf,01,sad", "trials.csv,01,sad", "trials.csv is not a recording"),
        ("1.5,2", "1.4,2", "row 3 and row 2 list the same recording twice"),
        ("eeg/a.edf,01,sad,0,1.5", "./eeg/../eeg/a.edf,02,sad,,", "list the same recording twice"),
        ("1.5,2", "1.5,2000", "row 3 reaches 2001.5 s, but a.edf ends at 4 s"),
        ("1.5,2", "-1,2", "row 3: start_s must be 0 or more"),
        ("1.5,2", "1.5,0.001", "row 3 is shorter than one sample"),
    ],
)
def test_mistakes_in_the_table_are_named(manifest, old, new, cause):
    assert cause in refusal(manifest(CLEAN.replace(old, new)))


def test_whole_numbers_exported_as_floats_name_the_same_things(manifest):
    header = "file,subject,session,label,stimulus,start_s,duration_s\n"
    trials = read_all(manifest(header + "eeg/a.edf,7.0,1.0,1,1.1,0,1\neeg/a.edf,7,1,1.0,1.10,1,1\n")).trials
    found = [(trial.subject, trial.session, trial.annotations["label"], trial.stimulus) for trial in trials]
    assert found == [("7", "1", "1", "1.1"), ("7", "1", "1", "1.10")]


def test_a_misspelt_optional_column_is_pointed_out(manifest):
    dataset = read_all(manifest("file,subject,label,strt,stimuli\neeg/a.edf,1,x,2,film\n"))
    assert "'start_s'" in dataset.notes
    assert "'stimulus'" in dataset.notes


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["T3", "T7"], "'T3' and 'T7' are both electrode T7"),
        (["Ch1", "Fp1-F7"], "no scalp electrodes among its signals (Ch1, Fp1-F7)"),
        (["O1", "O2"], "No electrode is in every recording"),
    ],
)
def test_unusable_channels_are_named(manifest, tmp_path, names, cause):
    write_edf(tmp_path / "b.edf", np.ones((2, 100)), names, 100)
    assert cause in refusal(manifest(CLEAN + "b.edf,02,sad,,\n"))


@pytest.mark.parametrize("kept", [0.3, 0.6, 0.9])
def test_a_truncated_fif_file_is_refused(manifest, tmp_path, kept):
    path = write_fif(tmp_path / "b_raw.fif", np.ones((2, 2000)), ["Cz", "Fz"])
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert "b_raw.fif is truncated" in refusal(manifest("file,subject,label\nb_raw.fif,1,x\n"))


def test_each_epoch_of_a_listed_file_is_a_trial(tmp_path):
    signals = 1e-5 * np.random.default_rng(0).standard_normal((2, 3, 2, 257))
    for name, epochs in zip("ab", signals, strict=True):
        info = mne.create_info(["Cz", "Pz"], 128, "eeg")
        mne.EpochsArray(epochs, info, verbose="error").save(tmp_path / f"{name}-epo.fif", verbose="error")
    (tmp_path / "trials.csv").write_text("file,subject,label\na-epo.fif,1,a\nb-epo.fif,1,b\n")
    catalog = (reader := Manifest(root=tmp_path / "trials.csv")).catalog()
    trials = [trial for source in catalog.sources for trial in reader.read(source, catalog)]
    assert [trial.number for trial in trials] == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose([trial.signal for trial in trials], 1e6 * signals.reshape(6, 2, 257), atol=1e-4)


@pytest.mark.parametrize("blank", ["", "N/A"])
def test_a_trial_without_a_label_is_kept_and_needs_no_stimulus(manifest, blank):
    rows = [f"eeg/a.edf,01,{cells},{n},1" for n, cells in enumerate(["3,a", f"{blank},{blank}", "5,b", "8,c"])]
    text = "\n".join(["file,subject,label,stimulus,start_s,duration_s", *rows])
    dataset = read_all(manifest(text, threshold=5, ties="drop"))
    assert (dataset.classes, dataset.unlabelled) == (["low", None, None, "high"], [1])  # the tie is only left out
    assert [trial.stimulus for trial in dataset.trials] == ["a", None, "b", "c"]
    assert "Trials with no label: subject 01 (1x)" in dataset.notes
    assert read_all(manifest(text)).unlabelled == [1]
    assert "row 4 has no stimulus" in refusal(manifest(text.replace("5,b", "5,")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("file,subject,mood\neeg/a.edf,1,x", "no label column 'label'"), ("file,subject,label\neeg/a.edf,1,", "is blank")],
)
def test_data_without_labels_are_read_and_a_run_is_refused_before_they_are_prepared(manifest, text, cause):
    dataset = read_all(manifest(text))
    assert (dataset.labels.classes, dataset.unlabelled) == ((), [0])
    with pytest.raises(UserError, match=cause), files_found({manifest(text): True}):
        pass
    assert "no label column 'valence'" in refusal(manifest(text, target="valence"))
