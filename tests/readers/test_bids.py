"""BIDS datasets, against manifests of the same trials."""

import json
from pathlib import Path

import numpy as np
import pytest

from emo_ssl import BIDSDataModule
from emo_ssl.dsp import caps
from emo_ssl.dsp.electrodes import distances, find_electrode, positions
from emo_ssl.readers.base import Reading
from emo_ssl.readers.bids import BIDS
from emo_ssl.readers.bids_files import open_recording
from emo_ssl.readers.manifest import Manifest
from emo_ssl.runner.config import compose_experiment
from tests.layouts import write_edf
from tests.readers.reading import read_all, refusal
from tests.readers.writers import edf, noise

CAP, RATE = list(caps.TEN_TWENTY), 100
EVENTS = """onset,duration,trial_type,value,stim_file,valence
1,2,happy,11,dog.mp4,8
3.5,n/a,response,1,n/a,n/a
4,3,sad,12,rain.mp4,2
8,1,rest,13,n/a,n/a
"""


def tsv(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace(",", "\t"))


def record(root, name, events=EVENTS, names=CAP):
    """Ten seconds as `name`, such as "sub-01_task-film". Gives the path of its files but for their suffix."""
    stem = root.joinpath(*(part for part in name.split("_") if part[:3] in ("sub", "ses")), "eeg", name)
    signal = 10 * np.random.default_rng(list(name.encode())).standard_normal((len(names), 10 * RATE))
    write_edf(stem.with_name(f"{name}_eeg.edf"), signal, names, RATE)
    if events:
        tsv(stem.with_name(f"{name}_events.tsv"), events)
    return lambda suffix: stem.with_name(f"{name}_{suffix}")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "study [copy]"
    for subject in ("01", "02"):
        record(root, f"sub-{subject}_task-film")
    return root


def spans(reader):
    return [(t.start_s, t.signal.shape[1] / RATE) for t in read_all(reader).trials if t.subject == "01"]


def test_runs_and_sessions_are_a_manifests_trials(tmp_path):
    rows = ["file,subject,session,label,stimulus,start_s,duration_s"]
    for subject, session, run in [("01", 1, 2), ("01", 1, 10), ("01", 2, 1), ("02", 1, 1)]:
        file = record(tmp_path, f"sub-{subject}_ses-{session}_task-film_run-{run}")("eeg.edf")
        rows += [f"{file},{subject},{session},{trial}" for trial in ("happy,dog.mp4,1,2", "sad,rain.mp4,4,3")]
    (tmp_path / "trials.csv").write_text("\n".join(rows))
    expected = read_all(Manifest(root=tmp_path / "trials.csv")).content
    assert read_all(BIDS(root=tmp_path, events=["Happy", 12])).content == expected
    assert read_all(BIDS(root=tmp_path, events=["happy", "sad"], sessions="ses-02")).content == expected[4:6]


def test_events_with_no_duration_or_no_target_are_left_out_and_counted(root):
    dataset = read_all(BIDS(root=root))
    assert dataset.classes == ["happy", "sad", "rest"] * 2
    assert len({trial.stimulus for trial in dataset.trials}) == 4  # two rests are not one stimulus
    assert "no duration (see data.duration_s): response (2x)" in dataset.notes
    rated = read_all(BIDS(root=root, target="valence", threshold=5))
    assert rated.classes == ["high", "low"] * 2
    assert "no valence left out for being short or overlapping a trial: subject 01 (1x), subject 02 (1x)" in rated.notes


def test_an_event_with_no_target_is_an_unlabelled_trial_unless_it_is_a_cue_or_a_block(tmp_path):
    rows = "0,7,block,n/a\n0.5,0.5,cue,n/a\n1,2,film,8\n3,2,n/a,n/a\n5,2,film,2\n7,3,film,n/a\n"
    record(tmp_path, "sub-01_task-film", "onset,duration,trial_type,valence\n" + rows)
    record(tmp_path, "sub-01_task-rest", None)
    reader = BIDS(root=tmp_path, task=["film", "rest"], target="valence", threshold=5)
    assert spans(reader) == [(1, 2), (3, 2), (5, 2), (7, 3), (0, 10)]
    assert read_all(reader).unlabelled == [1, 3, 4]
    assert spans(reader.model_copy(update={"baseline_s": 0.5})) == [(1, 2), (5, 2), (0, 10)]


def test_instants_take_a_duration_or_markers(tmp_path):
    record(tmp_path, "sub-01_task-a", "onset,duration,trial_type,value\n1,0,open,5\n4,0.001,shut,6\n9,n/a,open,5\n")
    assert "The events are open (2x), shut (1x)" in refusal(BIDS(root=tmp_path))
    assert spans(BIDS(root=tmp_path, duration_s="next")) == [(1, 3), (4, 5), (9, 1)]
    assert spans(BIDS(root=tmp_path, duration_s=2)) == [(1, 2), (4, 2)]
    assert read_all(BIDS(root=tmp_path, duration_s=1, baseline_s=0.5)).trials[0].baseline.shape == (19, 50)
    (tmp_path / "markers.csv").write_text("marker,duration_s,offset_s,label\nopen,0.5,0,a\n6,2,1,b\n")
    with pytest.raises(ValueError, match="markers takes the place of"):
        BIDS(markers="markers.csv", baseline_s=1)
    assert spans(BIDS(root=tmp_path, markers="markers.csv", target="label")) == [(1, 0.5), (5, 2), (9, 0.5)]


def test_resting_recordings_take_their_labels_from_participants_sessions_or_the_task(tmp_path):
    for subject, events in (("01", None), ("02", "onset,duration\n"), ("03", None)):
        record(tmp_path, f"sub-{subject}_ses-a_task-rest", events)
        tsv(tmp_path / f"sub-{subject}/sub-{subject}_sessions.tsv", f"session_id,drug\nses-a,d{subject}\n")
    tsv(tmp_path / "participants.tsv", "participant_id,Group\nsub-02,patient\nsub-01,control\nsub-03,n/a\n")
    unlabelled = read_all(BIDS(root=tmp_path))
    assert unlabelled.unlabelled == [0, 1, 2]
    assert "has a trial_type. Set data.target to a column" in unlabelled.catalog.no_labels
    assert "Did you mean 'group'?" in refusal(BIDS(root=tmp_path, target="gruop"))
    groups = read_all(BIDS(root=tmp_path, target="group"))
    assert (groups.classes, groups.unlabelled) == (["control", "patient", None], [2])
    assert read_all(BIDS(root=tmp_path, target="drug")).classes == ["d01", "d02", "d03"]
    record(tmp_path, "sub-01_ses-a_task-film")
    assert "holds the tasks film, rest" in refusal(BIDS(root=tmp_path, target="group"))
    assert spans(BIDS(root=tmp_path, target="task", events=[])) == [(0, 10), (0, 10)]
    assert spans(BIDS(root=tmp_path, target="group", task="rest")) == [(0, 10)]


def test_sidecars_are_inherited_but_not_borrowed(root):
    record(root, "sub-03_task-film", None)
    tsv(root / "sub-03/eeg/sub-03_task-other_events.tsv", EVENTS)
    assert "no trials: sub-03_task-film_eeg.edf" in read_all(BIDS(root=root)).notes
    assert {trial.subject for trial in read_all(BIDS(root=root, target="subject")).trials} == {"01", "02"}
    tsv(root / "task-film_events.tsv", "onset,duration,trial_type\n0,5,calm\n")
    assert read_all(BIDS(root=root)).classes[-2:] == ["rest", "calm"]


def test_sidecars_name_and_mark_channels_and_bad_data(tmp_path):
    marks = "2,0.5,BAD_blink,0,n/a,n/a\n5,30,boundary,0,n/a,n/a\n6,1,BadBlink,0,n/a,n/a\n9,1,bad,0,n/a,n/a\n"
    file = record(tmp_path, "sub-01_task-a", EVENTS + marks, ["EEG 1", "EEG 2", "EEG 3", "Fp1"])
    tsv(file("channels.tsv"), "name,type,status\nF3 ,EEG,good\nF4,EEG,bad\nCz,EEG,n/a\nFp1,VEOG,good\n")
    reader = BIDS(root=tmp_path)
    recording = open_recording(file("eeg.edf"), reader)
    assert (recording.electrodes, recording.bad_electrodes) == ({"F3": 0, "F4": 1, "Cz": 2}, ("F4",))
    assert recording.bad_spans() == [(200, 250), (500, 500), (600, 700)]
    assert file("channels.tsv") in reader.catalog().sources[0].paths  # a change rebuilds the store
    assert reader.catalog().sources[0].details["trials"][-1]["identity"]["annotations"]["trial_type"] == "bad"
    tsv(file("channels.tsv"), "name,type,status\nOz,EEG,bad\n")
    assert "marks 'Oz' as bad" in refusal(reader)


def test_each_heads_measured_positions_make_one_cap(tmp_path):
    names = [f"EEG{n:03}" for n in range(1, 20)]
    for subject in (1, 2):
        record(tmp_path, f"sub-{subject}_task-a", names=names)
        measured = 1000 * positions(CAP) + np.random.default_rng(subject).normal(0, 2, (19, 3))
        rows = [f"{name},{y:.1f},{-x:.1f},{z:.1f}" for name, (x, y, z) in zip(names, measured, strict=True)]
        stem = f"sub-{subject}/eeg/sub-{subject}_space-CTF"
        tsv(tmp_path / f"{stem}_electrodes.tsv", "\n".join(["name,x,y,z", *rows, "ECG,n/a,n/a,n/a"]))
        (tmp_path / f"{stem}_coordsystem.json").write_text(json.dumps({"EEGCoordinateSystem": "CTF"}))
    electrodes = read_all(BIDS(root=tmp_path)).catalog.electrodes
    assert distances([find_electrode(name, electrodes) for name in names], CAP).diagonal().max() < 0.015


@pytest.mark.parametrize("suffix", ["eeg.edf", "events.tsv"])
def test_links_are_followed_and_unfetched_files_are_named(root, suffix):
    expected = read_all(BIDS(root=root)).content
    link = root / f"sub-02/eeg/sub-02_task-film_{suffix}"
    stored = link.rename(root / "MD5E-s1--0f")
    try:
        link.symlink_to(stored)
    except OSError:
        pytest.skip("this account may not make links")
    assert read_all(BIDS(root=root)).content == expected
    stored.unlink()
    assert f"{link.name} links to content that is not fetched" in refusal(BIDS(root=root))
    assert read_all(BIDS(root=root, exclude_subjects=["sub-02"])).content == expected[:3]
    link.unlink()
    link.write_text("/annex/objects/MD5E-s1--0f\n")
    assert f"{link.name} links to content that is not fetched" in refusal(BIDS(root=root))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "flim"}, "data.task names 'flim'. Valid: film"),
        ({"sessions": [2]}, "data.sessions names '2'"),
        ({"events": ["hapy"]}, "data.events names 'hapy', but the events are"),
        ({"events": ["response"]}, "row 3: the event 'response' has no duration"),
        ({"duration_s": 2}, "row 4 begins within the event of row 3"),
        ({"duration_s": 2000}, "Check that their times are in seconds"),
        ({"target": "valance"}, "Did you mean 'valence'?"),
        ({"stimulus": "clip"}, "data.stimulus names the column 'clip'"),
    ],
)
def test_mistakes_are_named(root, settings, cause):
    assert cause in refusal(BIDS(root=root, **settings)).replace("Did you mean 'film'? ", "")


def test_the_command_line_and_the_datamodule_take_the_manifests_keys(root, tmp_path):
    (root / "ratings.csv").write_text("subject,stimulus,fun\n1,happy,9\n1,sad,1\n2,happy,4\n2,sad,3\n")
    settings = {"task": "film", "stimulus": "trial_type", "ratings": "ratings.csv", "target": "fun", "threshold": 5}
    typed = [f"data.{key}={value}" for key, value in settings.items()]
    reader = compose_experiment("data=bids", f"data.root='{root}'", "data.events=[happy,sad]", *typed).data
    assert read_all(reader).classes == ["high", "low", "low", "low"]
    module = BIDSDataModule(root, events=["happy", "sad"], cache_dir=tmp_path / "cache", **settings)
    assert module.reader == reader
    assert module.task.classes == ("low", "high")


def test_a_condition_that_is_named_like_bad_data_is_a_trial_once_listed(tmp_path):
    events = "onset,duration,trial_type\n0,3,good_news\n1,1,bad_blink\n3,3,bad_news\n"
    record(tmp_path, "sub-01_task-a", events)
    assert "'bad_news' could be a condition" in refusal(BIDS(root=tmp_path))
    (tmp_path / "markers.csv").write_text("marker,duration_s,trial_type\ngood_news,3,good_news\nbad_news,3,bad_news\n")
    for way in ({"events": ["good_news", "bad_news"]}, {"markers": "markers.csv"}):
        dataset = read_all(BIDS(root=tmp_path, **way))
        assert dataset.classes == ["good_news", "bad_news"]
        assert [[span[:2] for span in trial.context.bad_spans] for trial in dataset.trials] == [[(100, 200)], []]


def test_a_recording_that_is_opened_by_its_path_has_its_sidecars(tmp_path, monkeypatch):
    file = record(tmp_path, "sub-01_ses-a_task-a")
    signal = noise(10)
    edf(file("eeg.edf"), signal, units="")
    tsv(file("channels.tsv"), "name,type,units,status\nFz,EEG,uV,good\nCz,EEG,uV,bad\nPz,EEG,uV,good\nOz,EEG,uV,good\n")
    monkeypatch.chdir(file("eeg.edf").parent)
    recording = open_recording(Path(file("eeg.edf").name), Reading())
    assert recording.bad_electrodes == ("Cz",)
    np.testing.assert_allclose(recording.microvolts(["Fz"]), signal[:1], atol=0.01)
    assert [mark.text for mark in recording.markers() if mark.stop > mark.start] == ["happy", "sad", "rest"]
