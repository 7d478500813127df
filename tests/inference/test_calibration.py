import json
import shutil
import sys

import mne
import numpy as np
import pandas as pd
import pytest

from emo_ssl import Model, UserError, calibrate
from tests import layouts
from tests.commands import python
from tests.inference.people import AS_ARRAYS, CAP, RATE, eeg, manifest, model, trained

pytestmark = pytest.mark.usefixtures("reused_data")

EMBEDDING, ON_SAD = "alignment=embedding", "alignment=embedding align_on=sad"
FIRST, LATER = ([eeg(40, happy, 16, take) for happy in (0, 1)] for take in (1, 2))  # a new person: sad, then happy


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        EMBEDDING,
        "alignment=zscore",
        "method=eegnet alignment=euclidean",
        "method=hyperbolic",
        "method=hyperbolic alignment=embedding align_on=sad",
    ],
)
def test_a_personal_model_is_saved_and_scores_each_recording_alone(overrides, tmp_path):
    shared = model(overrides)
    before = shared.checksum
    personal = shared.calibrate(FIRST, labels=["sad", "happy"], **AS_ARRAYS)
    personal.save(tmp_path)
    alone = [Model.load(tmp_path)(signal, **AS_ARRAYS).probabilities for signal in LATER]
    np.testing.assert_allclose(personal(LATER[::-1], **AS_ARRAYS).probabilities, np.vstack(alone[::-1]), atol=1e-5)
    assert personal(LATER, **AS_ARRAYS).summary["predicted"].tolist() == ["sad", "happy"]
    assert len(personal(LATER[0][:, : round(shared.card.preprocessing.window_s * RATE)], **AS_ARRAYS).windows) == 1
    assert shared.checksum == before
    # A second calibration replaces the first.
    again = shared.calibrate(LATER, labels=["sad", "happy"], **AS_ARRAYS).calibrate(
        FIRST, labels=["sad", "happy"], **AS_ARRAYS
    )
    assert again.checksum == personal.checksum


@pytest.mark.parametrize(
    ("overrides", "states"),
    [(EMBEDDING, 2), ("alignment=zscore", 2), (ON_SAD, 1), ("alignment=zscore align_on=sad", 1)],
)
def test_calibration_without_labels_removes_what_is_the_persons(overrides, states):
    """A gain at each electrode only shifts DE, so these two people must get the same answers."""
    shared, answers = model(f"{overrides} preprocessing.reference=recorded"), []
    for gains in (np.ones((len(CAP), 1)), np.linspace(0.3, 2, len(CAP))[:, None]):
        personal = shared.calibrate([gains * signal for signal in FIRST[:states]], **AS_ARRAYS)
        answers.append(personal([gains * signal for signal in LATER], **AS_ARRAYS).windows)
    np.testing.assert_allclose(*(table["p_sad"] for table in answers), atol=1e-3)
    assert answers[1]["predicted"].tolist() == 8 * ["sad"] + 8 * ["happy"]
    assert (personal.card.calibration.seconds, personal.card.calibration.labelled) == (16 * states, False)


def test_labels_move_the_read_out_further_the_more_there_are():
    """This person's states are the other way round, so the shared read-out has to be overruled."""
    shared, happy = model(), eeg(1, 1, 16, take=9)
    chances = [shared(happy, **AS_ARRAYS).summary["p_happy"].item()]
    for seconds in (2, 8, 64):
        personal = shared.calibrate([eeg(1, state, seconds) for state in (1, 0)], labels=["sad", "happy"], **AS_ARRAYS)
        chances.append(personal(happy, **AS_ARRAYS).summary["p_happy"].item())
    assert chances == sorted(chances, reverse=True) and chances[0] > 0.5 > chances[-1]


def test_annotations_and_markers_give_the_labels(tmp_path):
    raw = mne.io.RawArray(1e-6 * np.hstack([*FIRST, LATER[0]]), mne.create_info(CAP, RATE, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([0, 16, 32], 16, ["Sad", "happy", "pause"]))
    markers = layouts.write_csv(tmp_path / "m.csv", [("marker", "duration_s"), ("Sad", 16), ("happy", 16)])
    annotated, marked = model().calibrate(raw, annotations=True), model().calibrate(raw, markers=markers)
    assert annotated.checksum == marked.checksum and "not labelled with a class: pause" in annotated.notes[0]
    assert annotated(LATER, **AS_ARRAYS).summary["predicted"].tolist() == ["sad", "happy"]
    assert not model(EMBEDDING).calibrate(raw, annotations=True, labels=False).card.calibration.labelled


@pytest.mark.parametrize(
    ("overrides", "data", "labels", "cause"),
    [
        ("", FIRST, True, "needs labelled trials of every class"),
        ("", FIRST, ["sad", "sad"], "lack happy"),
        ("", FIRST, ["sad"], "number of labels, 1"),
        ("", FIRST, ["sad", "hapy"], "Did you mean 'happy'"),
        (EMBEDDING, FIRST[0], True, "only 1 of the 2.*align_on"),
        (EMBEDDING, FIRST, ["sad", "sad"], "labelled sad"),
        (EMBEDDING, [eeg(40, 0, 38), eeg(40, 1, 2)], None, "95% of its time in one unbroken trial"),
        (ON_SAD, FIRST, True, "which of these 2 recordings"),
        (ON_SAD, FIRST[1], ["happy"], "is calibrated on sad"),
        (ON_SAD, FIRST[0][:, : 6 * RATE], True, "at least 4 good windows"),
    ],
)
def test_an_unfit_calibration_is_refused(overrides, data, labels, cause):
    with pytest.raises(UserError, match=cause):
        model(overrides).calibrate(data, labels=labels, **AS_ARRAYS)


@pytest.mark.parametrize("overrides", ["", EMBEDDING])
def test_a_refusal_names_the_misspelt_label(overrides, tmp_path):
    files = [manifest().parent / f"eeg/s01_1_{trial}.edf" for trial in (1, 2)]
    rows = [("file", "subject", "label"), (files[0], 1, "hapy"), (files[1], 1, "sad")]
    with pytest.raises(UserError, match="not labelled with a class: hapy"):
        model(overrides).calibrate(layouts.write_csv(tmp_path / "typo.csv", rows))


def test_a_run_is_still_found_by_its_name_after_calibrating_into_it(tmp_path, monkeypatch):
    final = shutil.copytree(trained(), tmp_path / "final")
    files = [manifest().parent / f"eeg/s01_1_{trial}.edf" for trial in (1, 2)]

    def calibrate_into(out):
        monkeypatch.setattr(sys, "argv", ["", *map(str, [final, *files, "--labels", "happy", "sad", "--out", out])])
        calibrate.calibrate(calibrate.parse_arguments())

    with pytest.raises(UserError, match="a folder of its own"):
        calibrate_into(final)
    calibrate_into(final / "personal")
    assert Model.load(final).checksum == model().checksum
    assert Model.load(final / "personal").card.calibration


def test_a_model_is_one_persons_and_needs_its_calibration():
    with pytest.raises(UserError, match="one person's"):
        model().calibrate(manifest())
    with pytest.raises(UserError, match="has to be calibrated first"):
        model(ON_SAD)(FIRST, **AS_ARRAYS)


@pytest.mark.slow
def test_the_command_never_replaces_a_model_that_it_did_not_write(tmp_path):
    files = [manifest().parent / f"eeg/s01_1_{trial}.edf" for trial in (1, 2)]
    command = ["-m", "emo_ssl.calibrate", trained(), *files, "--labels", "happy", "sad", "--out"]
    assert python(*command, tmp_path).returncode == 0
    assert Model.load(tmp_path).card.calibration.labelled
    done = python(*command, trained() / "models/seed0_fold0")
    assert "was not written by this command" in done.stderr and not model().card.calibration


def test_embeddings_take_one_pass_through_the_encoder():
    network, passes = (eegnet := model("method=eegnet alignment=euclidean")).network, []
    network.classifier.encoder.register_forward_hook(lambda module, x, output: passes.append(output))
    embedded = eegnet(FIRST, embeddings=True, **AS_ARRAYS)
    np.testing.assert_array_equal(embedded.embeddings, np.vstack(passes))
    np.testing.assert_array_equal(embedded.probabilities, eegnet(FIRST, **AS_ARRAYS).probabilities)


def test_a_method_that_is_not_on_the_path_is_named(tmp_path, monkeypatch):
    (tmp_path / "my_method.py").write_text("from tests.own_method import OwnMethod\nclass Mine(OwnMethod): pass")
    monkeypatch.syspath_prepend(tmp_path)
    shared = model()
    Model(shared.card.model_copy(update={"method": __import__("my_method").Mine()}), shared.network).save(tmp_path)
    monkeypatch.undo()
    del sys.modules["my_method"]
    with pytest.raises(UserError, match="'my_method', which is not on Python's path"):
        Model.load(tmp_path)


# The protocol

HELD_OUT = "protocol=subject_kfold protocol.n_folds=3 folds=[0]"  # subjects 01 and 04


def results_of(overrides):
    folder = trained(f"{HELD_OUT} {overrides}")
    return json.loads((folder / "results.json").read_text()), pd.read_csv(folder / "predictions.csv"), folder


@pytest.mark.parametrize(
    ("overrides", "labels"),
    [("", True), (EMBEDDING, False), ("alignment=zscore align_on=sad", True), ("method=hyperbolic", False)],
)
def test_the_protocol_scores_what_a_user_gets_who_calibrates_on_the_first_files(overrides, labels, tmp_path):
    results, table, folder = results_of(
        f"{overrides} protocol.calibration_trials=2 protocol.calibration_labels={labels}"
    )
    assert (results["calibration"], results["adaptation"]) == ("labelled" if labels else "unlabelled", "none")
    assert not results["leaky"] and set(table["trial"]) == {5, 6}
    files = [manifest().parent / f"eeg/s04_1_{trial}.edf" for trial in range(1, 7)]
    personal = Model.load(folder).calibrate(files[:4], labels=labels and 2 * ["happy", "sad"])
    expected = np.vstack([personal(file).probabilities for file in files[4:]])
    np.testing.assert_allclose(table.query("subject == 4").filter(like="p_"), expected, atol=1e-4)


def test_a_calibrated_run_is_paired_with_the_uncalibrated_one():
    results, table, _ = results_of(f"{EMBEDDING} protocol.calibration_trials=2 protocol.calibration_labels=False")
    plain = results_of("")[1].query("trial > 4")
    assert table["uncalibrated"].tolist() == plain["predicted"].tolist()
    without, window = np.mean(plain["predicted"] == plain["label"]), results["metrics"]["window"]
    assert window["uncalibrated_accuracy"] == pytest.approx(without)
    assert window["calibration_gain"]["accuracy"] == pytest.approx(window["accuracy"] - without)


@pytest.mark.parametrize("protocol", ["loso", "unseen", "cross_session"])
def test_no_calibration_trial_or_its_stimulus_is_tested(experiment, protocol):
    from emo_ssl.runner.run_data import RunData

    data = "data.n_sessions=2", "data.n_subjects=4", "method=de_linear", f"protocol={protocol}"
    plain, splits = (RunData(experiment(*data, f"protocol.calibration_trials={k}")).splits for k in (0, 1))
    for whole, split in zip(plain, splits, strict=True):
        given, tested, before = (
            side.table().assign(label=side.label) for side in (split.calibration, split.test, whole.test)
        )
        trials = given.drop_duplicates(["subject", "session", "trial"])
        assert (trials.groupby(["subject", "label"]).size() == 1).all() and set(given["subject"]) == set(
            tested["subject"]
        )
        unseen = before.merge(trials[["subject", "stimulus"]], how="left", indicator=True)["_merge"] == "left_only"
        pd.testing.assert_frame_equal(tested, before[unseen].reset_index(drop=True))
        assert not np.isin(split.calibration.trial, [*split.train.trial, *split.validation.trial]).any()
        if protocol == "unseen":
            assert unseen.all()
        else:
            firsts = before.sort_values(["session", "trial"]).drop_duplicates(["subject", "label"])
            assert sorted(map(tuple, firsts.to_numpy())) == sorted(map(tuple, trials.to_numpy()))


def test_rest_need_not_be_a_class(run, tmp_path):
    rows = pd.read_csv(manifest(), dtype=str)
    rows["file"] = [manifest().parent / file for file in rows["file"]]
    rows.loc[rows["stimulus"] == "clip2", ["stimulus", "label"]] = "rest", ""
    rows.to_csv(tmp_path / "t.csv", index=False)
    settings = f"{HELD_OUT} {EMBEDDING} align_on=rest protocol.calibration_trials=1 protocol.calibration_labels=false"
    _, folder = run("method=de_linear", "data=manifest", f"data.root={tmp_path / 't.csv'}", *settings.split())
    table, files = pd.read_csv(folder / "predictions.csv").query("subject == 1"), list(rows["file"])
    expected = Model.load(folder).calibrate(files[1])([files[trial - 1] for trial in (3, 5, 6)])
    np.testing.assert_allclose(table.filter(like="p_"), expected.probabilities, atol=1e-4)
    assert (table["predicted"] == table["label"]).all()


@pytest.mark.parametrize("labels", [True, False])
def test_calibrating_on_the_tested_recording_is_noted_and_with_labels_leaky(run, tmp_path, labels):
    rows = [("file", "subject", "label", "start_s", "duration_s")]
    for subject, trial, start_s in np.ndindex(4, 2, 2):
        rows.append(
            (manifest().parent / f"eeg/s0{subject + 1}_1_{trial + 1}.edf", subject, "ab"[trial], 4 * start_s, 4)
        )
    settings = (
        f"{HELD_OUT} method=de_linear {EMBEDDING} protocol.calibration_trials=1 protocol.calibration_labels={labels}"
    )
    results, _ = run("data=manifest", f"data.root={layouts.write_csv(tmp_path / 't.csv', rows)}", *settings.split())
    assert results["calibration_shares_files"] and results["leaky"] == labels


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (f"{HELD_OUT} protocol.calibration_trials=3", "nothing to test"),
        ("protocol=trial_split protocol.calibration_trials=1", "for a new person or session"),
        (f"{HELD_OUT} {ON_SAD}", "which test trials are of that class"),
        ("align_on=sad", "needs a model that adapts"),
        (f"{EMBEDDING} align_on=sadd", "Did you mean 'sad'"),
    ],
)
def test_an_unfit_protocol_is_refused(overrides, cause):
    with pytest.raises(UserError, match=cause):
        trained(overrides)
