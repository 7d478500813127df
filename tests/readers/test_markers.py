import re
from pathlib import Path

import edfio
import mne
import numpy as np
import pytest

from emo_ssl.readers.manifest import Manifest
from tests.readers.reading import read_all, refusal

SFREQ = 100
CLOCK = np.arange(30 * SFREQ) / SFREQ  # Cz holds each sample's own time, in microvolts
EVENTS = ((3, "11"), (7, "99"), (10, "12"), (15, "99"), (20.5, "11"), (23, "99"))
CLIPS = "marker,duration_s,label\n11,2,joy\n12,3,fear\n"


def write_marked(path, events=EVENTS, as_triggers=False):
    triggers = np.zeros_like(CLOCK)
    for onset, code in events if as_triggers else ():
        triggers[round(onset * SFREQ) :][:5] = int(code)
    info = mne.create_info(["Cz", "Fz", "STI 014"], SFREQ, ["eeg", "eeg", "stim"])
    raw = mne.io.RawArray([1e-6 * CLOCK, -1e-6 * CLOCK, triggers], info, first_samp=250, verbose="error")
    if events and not as_triggers:
        onsets, texts = zip(*events, strict=True)
        raw.set_annotations(mne.Annotations(onsets, 0, texts))
    raw.save(path, overwrite=True, verbose="error")


@pytest.fixture
def study(tmp_path):
    """Makes a reader from the text of its tables. a_raw.fif and b_raw.fif hold EVENTS."""
    for name in "ab":
        write_marked(tmp_path / f"{name}_raw.fif")

    def reader(markers=CLIPS, files="file,subject\na_raw.fif,01\n", ratings=None, **settings):
        tables = {"root": files, "markers": markers, "ratings": ratings}
        paths = {key: tmp_path / f"{key}.csv" for key, text in tables.items() if text}
        for key, path in paths.items():
            path.write_text(tables[key], encoding="utf-8")
        return Manifest(**paths, **settings)

    return reader


def times(dataset, part="signal"):
    """Each trial's first and last moment, from its samples."""
    row = dataset.catalog.electrodes.index("Cz")
    signals = [getattr(trial, part)[row] for trial in dataset.trials]
    return [(round(signal[0], 2), round(signal[-1] + 1 / SFREQ, 2)) for signal in signals]


@pytest.mark.parametrize("as_triggers", [False, True])
def test_each_occurrence_of_a_marker_is_a_trial(study, tmp_path, as_triggers):
    write_marked(tmp_path / "a_raw.fif", as_triggers=as_triggers)
    dataset = read_all(study(files="file,subject\na_raw.fif,01\nb_raw.fif,01\n"))
    assert times(dataset) == 2 * [(3, 5), (10, 13), (20.5, 22.5)]
    assert dataset.classes == 2 * ["joy", "fear", "joy"]
    assert [(trial.number, trial.stimulus, trial.baseline) for trial in dataset.trials] == [
        (number, None, None) for number in range(1, 7)
    ]


def test_an_end_marker_an_offset_and_a_baseline(study):
    dataset = read_all(study("Marker;End marker;Offset (s);baseline;Stimulus;label\n11;99;0,5;2;A;x\n12;99;-1;1;B;y\n"))
    assert times(dataset) == [(3.5, 7), (9, 15), (21, 23)]
    assert times(dataset, "baseline") == [(1, 3), (8, 9), (18.5, 20.5)]
    assert [trial.stimulus for trial in dataset.trials] == ["a", "b", "a"]


@pytest.mark.parametrize("heading", ["tmin", "skip_s"])
def test_an_offset_under_another_heading(study, heading):
    assert times(read_all(study(f"marker,{heading},duration_s,label\n12,1,2,joy\n"))) == [(11, 13)]


@pytest.mark.parametrize("heading", ["start_s", "onset"])
def test_a_start_may_not_count_from_the_marker(study, heading):
    assert f"'{heading}' but no offset_s" in refusal(study(f"marker,{heading},duration_s,label\n12,1,2,joy\n"))


def test_the_next_trials_marker_can_end_a_trial(study):
    assert times(read_all(study("marker,end_marker,duration_s,label\n11,99,,x\n99,,1,y\n")))[:2] == [(3, 7), (7, 8)]


@pytest.mark.parametrize(
    ("recorded", "typed"),
    [("7", "7.0"), ("Film Start", " film  start"), *(("Stimulus/S  7", typed) for typed in ("7", "S 7", "s07"))],
)
def test_a_marker_is_found_however_it_is_typed(study, tmp_path, recorded, typed):
    write_marked(tmp_path / "a_raw.fif", [(1, "Response/R  7"), (4, recorded), (8, "17"), (12, "Stimulus/S 70")])
    assert times(read_all(study(f"marker,duration_s,label\n{typed},2,x\n"))) == [(4, 6)]


def test_markers_that_differ_in_case_alone_can_be_told_apart(study, tmp_path):
    write_marked(tmp_path / "a_raw.fif", [(1, "a"), (4, "A")])
    assert read_all(study("marker,duration_s,label\nA,2,x\na,2,y\n")).classes == ["y", "x"]


def test_times_follow_the_clock_through_a_pause(study, tmp_path):
    """Ten seconds were recorded, and after a pause of ten, ten more."""
    recorded = np.r_[CLOCK[:1000], CLOCK[2000:]]
    signal = edfio.EdfSignal(recorded, SFREQ, label="Cz", physical_dimension="uV")
    edfio.Edf([signal], annotations=[edfio.EdfAnnotation(8, None, "11")]).write(tmp_path / "a.edf")
    content = (tmp_path / "a.edf").read_bytes().replace(b"EDF+C", b"EDF+D")
    (tmp_path / "a.edf").write_bytes(re.sub(rb"\+1(\d\x14\x14)", rb"+2\1", content))

    by_marker = study("marker,offset_s,duration_s,label\n11,0,1,x\n11,14,3,y\n", "file,subject\na.edf,1\n")
    assert times(read_all(by_marker)) == [(8, 9), (22, 25)]
    assert times(read_all(study(None, "file,subject,label,onset,end\na.edf,1,x,26,30\n"))) == [(26, 30)]
    assert "lies in a pause" in refusal(study(None, "file,subject,label,onset,end\na.edf,1,x,12,15\n"))


def test_a_rows_stretch_limits_the_search(study):
    dataset = read_all(study(files="file,subject,start_s,end_s\na_raw.fif,1,5,\nb_raw.fif,2,0,11\n"))
    assert times(dataset) == [(10, 13), (20.5, 22.5), (3, 5), (10, 13)]


def test_a_marker_that_one_file_lacks_is_pointed_out(study, tmp_path):
    write_marked(tmp_path / "b_raw.fif", EVENTS[:2])
    assert "a file lacks: b_raw.fif (12)" in read_all(study(files="file,subject\na_raw.fif,1\nb_raw.fif,2\n")).notes


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("11,2,,,x\n13,2,,,y", "row 3: the marker '13' occurs in no recording"),
        ("1,2,,,x\n2,2,,,y", "a_raw.fif has none of the listed markers (1, 2)"),
        ("11,,98,,x", "'11' (3 s) in a_raw.fif has no end marker '98' before the next trial, at 20.5 s"),
        ("12,,12,,x", "has no end marker '12' before the file ends"),
        ("11,8,,,x\n12,1,,,y", "'11' (3 s) in a_raw.fif overlaps the trial at marker '12' (10 s) in a_raw.fif by 1 s"),
        ("12,25,,,x", "(10 s) in a_raw.fif reaches 35 s, but a_raw.fif ends at 30 s"),
        ("11,2,,4,x", "has a baseline that begins 1 s before the recording does"),
    ],
)
def test_markers_that_do_not_fit_are_refused_with_those_found(study, rows, cause):
    message = refusal(study(f"marker,duration_s,end_marker,baseline_s,label\n{rows}\n"))
    assert cause in message
    assert "Markers found: '11' (2x), '12' (1x), '99' (3x)." in message


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("marker,label\n11,x", "needs either a duration_s or an end_marker, and has neither"),
        ("marker,duration_s,end_marker,label\n11,2,99,x", "and has both"),
        ("marker,duration_ms,label\n11,2000,x", "'duration_ms' but no duration_s"),
        ("marker,duration_s,ofset_s,label\n11,2,1,x", "'ofset_s' but no offset_s"),
        ("marker,duration_s,baseline_s,label\n11,6,,x\n12,2,2,y", "a baseline that overlaps the trial before it"),
    ],
)
def test_mistakes_in_the_markers_table_are_named(study, table, cause):
    assert cause in refusal(study(table))


def test_two_tables_may_not_disagree_on_the_label(study):
    assert "gives label as 'joy'" in refusal(study(files="file,subject,label\na_raw.fif,1,patient\n"))


# Ratings

FILMS = "marker,duration_s,stimulus\n11,2,Film 01\n12,3,2\n"
BOTH = "file,subject\na_raw.fif,01\nb_raw.fif,P2\n"
RATINGS = "Subject,Stimulus,Valence,Arousal\np02,2.0,8,8\n1,FILM 1,7,2\n1.0,02,3,1\np2,film 01,1,9\n"


def rated(study, ratings=RATINGS, **settings):
    return study(FILMS, BOTH, ratings, **{"target": "valence", "threshold": 5} | settings)


def test_ratings_are_joined_however_the_names_were_typed(study):
    dataset = read_all(rated(study))
    assert dataset.classes == ["high", "low", "high", "low", "high", "low"]
    assert dataset.labels.rated
    assert "match" not in dataset.notes
    quadrants = read_all(rated(study, target="quadrant"))
    assert quadrants.classes == ["HVLA", "LVLA", "HVLA", "LVHA", "HVHA", "LVHA"]
    assert quadrants.catalog == dataset.catalog


def test_ratings_are_joined_on_the_session_if_they_name_one(study):
    files = "file,subject,session\na_raw.fif,1,1\nb_raw.fif,1,2\n"
    ratings = "subject,session,stimulus,mood\n1,02,2,d\n1,01,2,b\n1,02,film 1,c\n1,01,film 1,a\n"
    assert read_all(study(FILMS, files, ratings, target="mood")).classes == list("abacdc")


def test_a_skipped_rating_leaves_its_trial_unlabelled_and_is_named(study):
    dataset = read_all(rated(study, RATINGS.replace("p02,2.0", "p02,3").replace("02,3,1", "02,n/a,1")))
    assert dataset.classes == ["high", None, "high", "low", None, "low"]
    assert "its columns cannot label: subject P2 (stimulus 2)" in dataset.notes
    assert "match no trial: subject p02 (stimulus 3)" in dataset.notes
    assert "no valence: subject 01 (1x), subject P2 (1x)" in dataset.notes
    assert dataset.unlabelled == [1, 4]


def test_a_person_or_a_marker_may_have_no_labels_at_all(study):
    assert read_all(rated(study, "subject,stimulus,valence\n1,film 1,7\n1,2,3\n")).unlabelled == [3, 4, 5]
    assert read_all(study("marker,duration_s,label,stimulus\n11,2,x,a\n12,2,,")).unlabelled == [1]


@pytest.mark.parametrize(
    ("ratings", "cause"),
    [
        (RATINGS.replace("\np", "\ns"), "no row for subject P2, and its subject s2 matches no trial"),
        (RATINGS.lower().replace("film", "clip"), "no row for stimulus film 01, and its stimulus clip 01 matches no"),
        (RATINGS + "01,2,9,9\n", "row 6 and row 4 both rate subject 01 (stimulus 2)"),
        (RATINGS.replace("7,2", "good,2"), "row 3: valence is 'good'"),
        (RATINGS.replace("Valence", "Valenz"), "no label column 'valence'"),
    ],
)
def test_ratings_that_do_not_fit_are_named(study, ratings, cause):
    assert cause in refusal(rated(study, ratings))


@pytest.mark.parametrize(
    ("ratings", "cause"),
    [
        ("subject,stimulus,valence\n1,a,\n1,b,\n", "blank for every trial"),
        ("Participant,stimulus,valence\n1,a,2\n", "Rename or add columns to give it subject."),
        ("subject,a,b\n1,2,8\n", "reshape"),
        ("subject,stimulus,Valence (1-9)\n1,a,2\n", "rename a column to 'valence'"),
    ],
)
def test_a_sheet_of_another_shape_gets_its_remedy(study, ratings, cause):
    clips = "marker,duration_s,stimulus\n11,2,a\n12,2,b\n"
    assert cause in refusal(study(clips, ratings=ratings, target="valence", threshold=5))


def test_ratings_need_stimuli(study):
    assert "the trials name no stimulus" in refusal(study(CLIPS, BOTH, RATINGS))


def test_an_excluded_subject_needs_neither_a_file_nor_ratings(study):
    files = BOTH.replace("b_raw", "lost")
    reader = study(FILMS, files, RATINGS.replace("8,8", "x,x"), target="valence", threshold=5, exclude_subjects="p02")
    assert [trial.subject for trial in read_all(reader).trials] == 3 * ["01"]


def test_the_manuals_tables_give_its_trials(experiment, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/own-data.md").read_text("utf-8")
    for name, text in re.findall(r"`(\w+\.csv)`:\n\n```csv\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text.replace(".vhdr", "_raw.fif").replace(",60,", ",6,"))
    (tmp_path / "eeg").mkdir()
    for name in ("p01", "p02"):
        write_marked(
            tmp_path / f"eeg/{name}_raw.fif", [(4, "Stimulus/S 11"), (15, "Stimulus/S 12"), (19, "Stimulus/S 99")]
        )
    monkeypatch.chdir(tmp_path)
    dataset = read_all(experiment(*re.findall(r"emo_ssl.prepare (.*data.ratings=.*)", page)[0].split()).data)
    assert (times(dataset), times(dataset, "baseline")) == (2 * [(4, 10), (15, 19)], 2 * [(1, 4), (12, 15)])
    assert dataset.classes == 2 * ["high", "low"]
