"""With nothing named but a method and the data, signals that hold no emotion must not score."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from emo_ssl import Model, SyntheticDataModule, UserError
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.reporting.tables import _beats_baselines
from emo_ssl.reporting.wording import Note
from emo_ssl.runner.disclosure import disclose
from emo_ssl.runner.plan import Plan
from tests import layouts
from tests.catalogue import METHODS, each_method

CAP, RATE = ["Fp1", "Fp2", "C3", "C4", "O1", "O2"], 128


def coloured(rng, pattern, n_samples):
    """Noise whose power at each electrode gives away `pattern`."""
    return np.random.default_rng(pattern).uniform(5, 25, (len(CAP), 1)) * rng.standard_normal((len(CAP), n_samples))


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """12 people saw 18 films, which show in the signals. The films' classes do not, and one trial was relabelled."""
    table = layouts.write_manifest(
        tmp_path_factory.mktemp("films"),
        subjects=12,
        trials=18,
        electrodes=CAP,
        signal=lambda slot: coloured(np.random.default_rng([slot.subject, slot.trial]), slot.trial, 4 * RATE),
        label=lambda subject, trial: "ab"[(trial + (subject == trial == 1)) % 2],
    )
    return "data=manifest", f"data.root={table}"


@pytest.mark.slow
def test_the_default_does_not_reward_recognising_the_film(run, films):
    results, folder = run("method=de_linear", *films, "protocol.every_trial=true")
    assert (results["protocol"], results["stimuli_shared"]) == ("unseen", False)
    assert results["metrics"]["trial"]["n"] == 12 * 18
    assert results["metrics"]["window"]["floors"]["stimulus_majority"] is None
    assert _beats_baselines(FinishedRun.load(folder)) == "no"


@pytest.mark.slow
def test_a_named_protocol_is_obeyed_and_shows_what_the_film_alone_scores(run, films):
    results, folder = run("method=de_linear", *films, "protocol=subject_kfold")
    scores = results["metrics"]["window"]
    assert results["protocol"] == "subject_kfold" and scores["interval95"][0] > 0.6
    assert scores["floors"]["stimulus_majority"] == pytest.approx(215 / 216)
    assert Note.SEEN_STIMULI in FinishedRun.load(folder).notes and _beats_baselines(FinishedRun.load(folder)) == "no"


def test_one_relabelled_trial_removes_no_mark(experiment, films):
    settings = "protocol=subject_kfold", "protocol.transductive=true", "label_fraction=0.5", "folds=[0]"
    marks = disclose(Plan(experiment("method=gscl", *films, *settings, "control=shuffled_stimuli")))
    assert marks["stimulus_fixes_label"] and marks["extra_labels"] and marks["leaky"]


def test_every_target_and_control_gets_the_same_protocol_and_pretraining(experiment):
    plans = [Plan(experiment("method=gscl", f"data.target={target}")) for target in ("emotion", "valence", "quadrant")]
    assert len({plan.keys(plan.folds[0])[0] for plan in plans}) == 1
    assert plans[0].data.splits.protocol.name() == "unseen"
    control = Plan(experiment("method=gscl", "data.n_stimuli=6", "control=shuffled_labels"))
    assert control.data.splits.protocol.name() == "subject_kfold"


def test_datamodules_hold_out_stimuli_by_default(tmp_path):
    split = SyntheticDataModule(n_subjects=5, seconds=2, cache_dir=tmp_path).split
    assert not set(split.test.table()["stimulus"]) & set(split.train.table()["stimulus"])


def test_the_hyperbolic_experiment_holds_out_stimuli_and_its_published_twin_does_not(experiment, tmp_path):
    data = "data=mped", f"data.root={layouts.write_mped(tmp_path / 'data', 4)}", "folds=[0]"
    assert not disclose(Plan(experiment("experiment=hyperbolic_mped", *data)))["stimuli_shared"]
    assert disclose(Plan(experiment("experiment=hyperbolic_mped_published", *data)))["stimuli_shared"]


def files_cut_into_rows(folder, n_files, named=False):
    """Each file can be recognised, and its label is arbitrary."""
    rows, rng = [("file", "subject", "label", "start_s", "duration_s", "stimulus")], np.random.default_rng(0)
    for subject, file in product(range(4), range(n_files)):
        name = f"{subject}_{file}.edf"
        layouts.write_edf(folder / name, coloured(rng, [subject, file], 30 * RATE), CAP, RATE)
        rows += [
            (name, subject, "ab"[file % 2], at, 4, f"{file}-{at}" * named) for at in rng.permutation(range(0, 30, 5))
        ]
    return "method=de_linear", "data=manifest", f"data.root={layouts.write_csv(folder / 'rows.csv', rows)}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "named"),
    [("within_subject", False), ("within_subject", True), ("trial_split protocol.n_folds=4", False)],
)
def test_rows_cut_from_one_recording_do_not_give_their_label_away(run, tmp_path, protocol, named):
    results, folder = run(*files_cut_into_rows(tmp_path, 10, named), *f"protocol={protocol}".split())
    tested = pd.read_csv(folder / "predictions.csv")
    assert tested.groupby(["subject", (tested["trial"] - 1) // 6])["fold"].nunique().max() == 1 and not results["leaky"]
    assert results["metrics"]["window"]["accuracy"] <= binom.ppf(0.99, 40, 0.5) / 40


@pytest.mark.parametrize(("protocol", "leaky"), [("within_subject", True), ("trial_split", True), ("auto", False)])
def test_a_file_of_one_label_on_both_sides_is_marked(experiment, tmp_path, protocol, leaky):
    plan = Plan(experiment(*files_cut_into_rows(tmp_path, 2, named=True), f"protocol={protocol}"))
    assert disclose(plan)["leaky"] == leaky


def test_too_few_recordings_are_refused_however_many_rows_list_them(run, tmp_path):
    with pytest.raises(UserError, match="have 1, since adjoining rows of one file count as one"):
        run(*files_cut_into_rows(tmp_path, 2), "protocol=within_subject")


@pytest.mark.parametrize("method", each_method(among=sorted(set(METHODS) - {"dann"})))
def test_train_all_learns_from_everyone(run, method):
    results, folder = run(f"method={method}", "protocol=train_all")
    assert results["folds"][0]["labelled_windows"] == {"train": results["data"]["windows"], "validation": 0, "test": 0}
    assert Model.load(folder).card.origin["protocol"] == "train_all" and pd.read_csv(folder / "predictions.csv").empty
