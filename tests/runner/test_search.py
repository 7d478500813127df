"""Settings are chosen on each fold's training side, and the test set has no say."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from emo_ssl.data.split import Split
from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.runner import plan
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.driver import run_experiment
from emo_ssl.runner.jobs import OpenRun
from emo_ssl.runner.run_data import RunData
from emo_ssl.runner.studies import load_study, run_study
from tests.catalogue import choices
from tests.layouts import noise, write_manifest

MLP = ["method=mlp", "protocol=subject_kfold", "folds=[0]", "search.n_folds=2"]
GRID = "+search.space.method.train.lr=[1e-9,0.03]"
RANGE = ["+search.space.method.train.lr={low:1e-3,high:1,log:true}", "search.n_trials=5"]  # the last two are TPE's


def weights(folder):
    return (folder / "models" / "seed0_fold0" / "weights.safetensors").read_bytes()


@pytest.fixture
def study(tmp_path):
    def cells_of(text, *overrides, select=()):
        (tmp_path / "study.yaml").write_text(f"title: Mine\n{text}")
        loaded = load_study(str(tmp_path / "study.yaml"), select)
        places = ["budget=smoke", "logger=none", "accelerator=cpu", f"cache_dir={tmp_path / 'cache'}"]
        return loaded, loaded.cells([*places, *overrides])

    return cells_of


SYNTHETIC = "data=synthetic data.n_subjects=8 data.n_stimuli=9 data.seconds=6 protocol=subject_kfold search.n_folds=2"


@pytest.mark.parametrize("search", [["search=standard"], RANGE, "study"], ids=["standard", "range", "study"])
def test_a_test_subjects_labels_change_nothing_that_a_search_picks(experiment, study, tmp_path, search):
    def signal(slot):
        return noise(slot) + slot.trial % 2 * noise(replace(slot, trial=0))

    def searched(name, flipped):
        def label(subject, trial):
            return ("sad", "happy")[(trial + (subject == flipped)) % 2]

        table = write_manifest(tmp_path / name, subjects=6, seconds=4, trials=4, label=label, signal=signal)
        # A cache of its own, so that every trial really runs.
        settings = ["data=manifest", f"data.root={table}", f"cache_dir={tmp_path / name / 'cache'}", *MLP]
        settings += ["protocol=loso", f"output_dir={tmp_path / name / 'run'}"]
        if search == "study":
            composed = study("axes: {method.train.lr: [0.01, 0.1]}\nselect: method.train.lr", *settings)[1][
                0
            ].experiment
        else:
            composed = experiment(*settings, *search)
        (fold,) = run_experiment(composed)["folds"]
        return fold, weights(composed.output_folder), pd.read_csv(composed.output_folder / "predictions.csv")

    (fold, trained, tested), (other, retrained, retested) = searched("true", None), searched("flipped", 1)
    assert (tested["label"] != retested["label"]).all()
    assert len({trial["validation_accuracy"] for trial in fold["trials"]}) > 1
    assert (other["trials"], other["chosen"], retrained) == (fold["trials"], fold["chosen"], trained)


@pytest.mark.slow
def test_the_standard_search_stays_at_chance_on_noise(run):
    """The noise that a leaky split learns, in tests of leaks, to over 80 %."""
    data = ["data=noise", "data.n_subjects=4", "data.cap=dreamer", "data.seconds=10", "budget=quick"]
    settings = ["preprocessing.baseline=mean_second", "method.train.epochs=2", "method.hidden=[64]"]
    results, _ = run(*MLP, *data, *settings, "protocol=loso", "folds=[0,1]", "search=standard")
    n_trials = results["metrics"]["trial"]["n"]
    low, high = np.array(binom.interval(0.99, n_trials, 0.5)) / n_trials
    assert not results["leaky"] and low <= results["metrics"]["window"]["accuracy"] <= high
    assert all(len(fold["trials"]) == 4 and low <= fold["validation_accuracy"] <= high for fold in results["folds"])


def test_the_best_trial_is_refitted_and_its_score_is_that_of_held_out_subjects(run, experiment, monkeypatch):
    settings = ["method=de_linear", "protocol=subject_kfold", "folds=[0]", "search.n_folds=2"]
    results, folder = run(*settings, "+search.space.method.c=[1e-9,1.0]")
    (fold,) = results["folds"]
    best = max(fold["trials"], key=lambda trial: trial["validation_accuracy"])
    assert (fold["chosen"], fold["validation_accuracy"]) == (best["settings"], best["validation_accuracy"])
    by_hand = [*settings, f"method.c={fold['chosen']['method.c']}"]
    assert Model.load(folder).card.method.c == fold["chosen"]["method.c"]
    assert weights(run(*by_hand)[1]) == weights(folder)

    # Plain runs, each on one half of the training subjects.
    outer, hits = RunData(experiment(*by_hand)).folds[0].split, []
    subject = outer.train.code("subject")
    is_even = np.isin(subject, np.unique(subject)[::2])
    for mask in (is_even, ~is_even):
        half = Split(outer.train[~mask], outer.validation, outer.train[mask], ("subject",))
        monkeypatch.setattr("emo_ssl.runner.run_data.Fold.full_split", half)
        hits += pd.read_csv(run(*by_hand)[1] / "predictions.csv").eval("label == predicted").tolist()
    assert fold["validation_accuracy"] == pytest.approx(np.mean(hits))


def test_trials_share_their_pretraining(run, tmp_path):
    run(*MLP, "method=gscl", "+search.space.method.finetune.lr=[0.01,0.1]")
    stages = [folder.name.partition("-")[0] for folder in (tmp_path / "cache" / "stages").iterdir()]
    assert (stages.count("pretrain"), stages.count("classify")) == (2 + 1, 2 * 2 + 1)


def test_an_interrupted_search_repeats_no_trial_and_ends_as_an_unbroken_one(run, tmp_path, monkeypatch):
    whole, _ = run(*MLP, *RANGE)
    for folder in ("stages", "trials"):
        shutil.rmtree(tmp_path / "cache" / folder)
    train_fold, calls = plan.train_fold, []

    def interrupted_once(*arguments, **options):
        calls.append(None)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return train_fold(*arguments, **options)

    monkeypatch.setattr(plan, "train_fold", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(*MLP, *RANGE)
    assert run(*MLP, *RANGE)[0]["folds"] == whole["folds"]
    assert len(calls) == 5 * 2 + 1 + 1  # the inner folds, the refit and the one that was interrupted


def test_workers_choose_as_one_process_does(run, tmp_path):
    serial, _ = run(*MLP, GRID, "folds=[0,1]")
    parallel, _ = run(*MLP, GRID, "folds=[0,1]", "launcher=local", "launcher.workers=2", f"cache_dir={tmp_path / 'b'}")
    assert parallel["folds"] == serial["folds"]


def test_a_trial_that_diverges_is_recorded_and_loses(run):
    (fold,) = run(*MLP, "+search.space.method.train.lr=[1e30,0.01]")[0]["folds"]
    assert fold["chosen"] == {"method.train.lr": 0.01} and fold["trials"][0]["failure"]
    with pytest.raises(UserError, match="Every trial of the search failed"):
        run(*MLP, "+search.space.method.train.lr=[1e30]")


def test_a_range_is_of_whole_numbers_only_where_its_setting_is(run):
    ranges = [
        "+search.space.method.train={weight_decay:{low:0,high:1},batch_size:{low:8,high:64}}",
        "search.n_trials=1",
    ]
    chosen = run(*MLP, *ranges)[0]["folds"][0]["chosen"]
    assert 0 < chosen["method.train.weight_decay"] < 1 and type(chosen["method.train.batch_size"]) is int


def test_a_search_carries_the_caveats_of_all_that_it_may_choose(experiment):
    assert OpenRun(experiment(*MLP, "+search.space.alignment=[none,zscore]")).header["adaptation"] == "unlabelled"


@pytest.mark.parametrize("protocol", ["trial_split", "subject_kfold"])
def test_trials_whose_folds_differ_are_refused(experiment, tmp_path, protocol):
    """One stimulus is rejected whole in the broad band. The others move to other folds, or are scored without it."""
    table = write_manifest(
        tmp_path, subjects=3, trials=8, signal=lambda slot: noise(slot) * (1 + 2 * (slot.trial == 1))
    )
    settings = ["method=mlp", "data=manifest", f"data.root={table}", f"protocol={protocol}", "protocol.n_folds=3"]
    with pytest.raises(UserError, match="folds differ"):
        OpenRun(experiment(*settings, "preprocessing.reject_uv=80", "+search.space.preprocessing.band=[[4,6],[4,45]]"))
    with pytest.raises(UserError, match="reject_uv differs between trials"):
        OpenRun(experiment(*settings, "+search.space.preprocessing.reject_uv=[null,80]"))


def test_a_fold_records_both_what_the_search_and_what_the_model_chose(run):
    (fold,) = run(*MLP, "method=de_linear", "+search.space.alignment=[none,zscore]")[0]["folds"]
    assert fold["chosen"].keys() == {"alignment", "method.c"}
    assert fold["validation_accuracy"] == max(trial["validation_accuracy"] for trial in fold["trials"])


def test_null_is_no_name_of_a_search():
    with pytest.raises(UserError, match="as in search=none"):
        compose_experiment("search=null")


def test_every_run_records_a_validation_score_unless_that_would_be_the_test_score(run):
    results, folder = run(*MLP)
    history = json.loads((folder / "models" / "seed0_fold0" / "history.json").read_text())["classify"]
    assert results["folds"][0]["validation_accuracy"] == pytest.approx(max(row["val_accuracy"] for row in history))
    assert run(*MLP, "protocol.validate_on_test=true")[0]["folds"][0]["validation_accuracy"] is None


def test_a_selected_axis_becomes_one_row(study, tmp_path):
    text = f"base: {SYNTHETIC} preprocessing.window_s=2\naxes: {{method: [de_linear, mlp], label_fraction: [0.5, 1]}}"
    loaded, cells = study(text, select=["method"])
    assert not run_study("mine", loaded, cells, tmp_path / "out")
    record = json.loads((tmp_path / "out" / "study.json").read_text())
    assert record["axes"] == {"method": ["selected"], "label_fraction": ["0.5", "1"]}
    results = json.loads((tmp_path / "out" / record["runs"][0]["folder"] / "results.json").read_text())
    assert results["method"] == "de_linear or mlp"
    assert [trial["settings"] for trial in results["folds"][0]["trials"]] == [
        {"method": "de_linear"},
        {"method": "mlp"},
    ]
    # Each variant is the run that the unselected study has.
    variants = cells[1].experiment.search.grid()
    plain = [cell.experiment for cell in study(text)[1][1::2]]
    for variant, unselected in zip(variants, plain, strict=True):
        changed = cells[1].experiment.changed(variant.changes)
        assert (changed.method, changed.preprocessing) == (unselected.method, unselected.preprocessing)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ("{a: {x: protocol=loso, y: protocol=unseen}}", "Cannot select a: protocol cannot be chosen on validation"),
        ("{a: {x: method=mlp, y: method=eegnet}}", "Cannot select a: preprocessing.window_s differs"),
        ("{b: [1]}", "select names no axis 'a'"),
    ],
)
def test_axes_that_cannot_be_selected(study, axes, message):
    with pytest.raises(UserError, match=message):
        study(f"axes: {axes}\nselect: [a]")


@pytest.mark.parametrize("method", choices("method"))
def test_every_method_ships_a_small_space_that_begins_with_its_own_values(method):
    searched = compose_experiment(f"method={method}", "budget=quick", "search=standard")
    grid = searched.search.grid()
    assert len(grid) in (0, 2, 3, 4) and (not grid or searched.changed(grid[0].changes).method == searched.method)


def test_the_standard_space_leaves_a_typed_key_alone():
    space = compose_experiment("method=mlp", "search=standard", "method.train.lr=0.5").search.space
    assert list(space) == ["method.train.weight_decay"]


def test_a_backbones_settings_can_be_searched():
    searched = compose_experiment("method=gscl", "backbone=resnet", "+search.space.backbone.width=[3,5]")
    typed = compose_experiment("method=gscl", "backbone=resnet", "backbone.width=5")
    assert searched.changed(searched.search.grid()[1].changes) == typed


def test_a_space_in_a_file_of_ones_own(tmp_path):
    (tmp_path / "search").mkdir()
    file = tmp_path / "search" / "mine.yaml"
    file.write_text("space:\n  method.train.lr: [1e-3, 1e-2]\n  method.hidden: [[8], [8, 8]]\nn_folds: 4\nn_trials: 3")
    for named in ([f"search={file}"], [f"hydra.searchpath=['file://{tmp_path}']", "search=mine"]):
        search = compose_experiment("method=mlp", *named, "search.n_trials=7").search
        assert (len(search.grid()), search.n_folds, search.n_trials) == (4, 4, 7)
        with pytest.raises(UserError, match="would undo"):
            compose_experiment("method=mlp", *named, "method.train.lr=0.1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("space: {method.train.rl: [1]}", "Did you mean 'lr'"),
        ("space: {method.train.lr: [0.1, -1]}", "method.train.lr=-1 is not valid"),
        ("space: {method.train.lr: {low: -1, high: 1}}", "method.train.lr=-1 is not valid"),
        ("space: {method.train.lr: {low: 1, high: 0.1}}", "low below high"),
        ("space: {method.train.lr: {min: 0.1, max: 1}}", "needs a list of values, or a range"),
        ("space: {method.train.lr: 0.1}", "needs a list of values"),
        ("space: {method.train.lr: []}", "needs a list of values"),
        ("space: {method.train.lr.x: [1]}", "no key 'method.train.lr.x'"),
        ("space: {protocol.seed: [0, 1]}", "cannot be chosen on validation"),
        ("space: {preprocessing.window_s: [1, 2]}", "would then not compare"),
        ("space: {preprocessing.notch: {low: 50, high: 60}}", "preprocess the data anew"),
        ("space: {method: [mlp, gscl]}", "--select method"),
        (f"space: {{method.train.epochs: {[*range(40)]}, method.train.lr: {[*range(1, 40)]}}}", "1,560 combinations"),
        ("space: {}", "has no space"),
        ("method.train.lr: [1]", "has no space"),
        ("space: [", "Cannot read"),
    ],
    ids=lambda text: text[:40],
)
def test_a_faulty_space_is_refused_before_any_work(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        compose_experiment("method=mlp", f"search={tmp_path / 'mine.yaml'}")
