import shutil

import pandas as pd
import pytest
from scipy import stats

from emo_ssl.reporting.comparisons import leaders, pair_with_reference
from emo_ssl.reporting.run_folders import find_results
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.reporting.tables import comparison_tables
from emo_ssl.runner.published import published_for
from emo_ssl.runner.studies import load_study
from tests.reporting.made_up import predictions, write_run, write_study


def two_rows(folder, table, settings="method=mlp", **disclosed):
    """A study of a weak reference and this run."""
    write_run(folder / "reference", predictions(0.55))
    write_run(folder / "other", table, settings, **disclosed)
    write_study(folder, {"method": ["reference", "other"]}, {"reference": ["reference"], "other": ["other"]})
    (study,) = find_results([folder]).comparisons
    (pair,) = pair_with_reference(study).values()
    return study, pair


def test_loose_runs_are_tested_against_de_linear_with_holms_correction(tmp_path):
    # Other window lengths, and other fingerprints, on the same trials.
    tables = {"de_linear": predictions(0.6), "dann": predictions(0.95, windows=7), "mlp": predictions(0.62, seed=2)}
    for method, table in tables.items():
        write_run(tmp_path / method, table, f"method={method}")
    (study,) = find_results([tmp_path]).comparisons
    records = next(table for table in comparison_tables(study, {}) if table.name == "paired").records.set_index("Run")

    accuracy = pd.DataFrame({m: (t["label"] == t["predicted"]).groupby(t["subject"]).mean() for m, t in tables.items()})
    gain = accuracy.sub(accuracy["de_linear"], axis=0).round(12)
    p = 2 * stats.t.sf((gain.mean() / gain.sem()).abs() / 2**0.5, 7)
    p = dict(zip(gain, p, strict=True))
    assert records["difference"].to_dict() == pytest.approx(gain[["dann", "mlp"]].mean().to_dict())
    assert records["p_holm"].to_dict() == pytest.approx({"dann": 2 * p["dann"], "mlp": p["mlp"]})
    assert records["verdict"].tolist() == ["better", "no clear difference"]
    assert [entry.row for entry in leaders(study)] == ["dann"]


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (predictions(0.9, folds=4), ""),
        (predictions(0.9, stimuli=5), ""),
        (predictions(0.9, classes=("tense", "calm")), ""),
        (predictions(0.9), "data.target=arousal"),
        (predictions(0.9), "data=dreamer"),
        (predictions(0.9), "protocol=within_subject"),
        (predictions(0.9), "protocol.validate_on_test=true"),
        (predictions(0.9), "control=shuffled_labels"),
    ],
)
def test_other_splits_labels_or_data_are_neither_paired_nor_ranked(tmp_path, table, settings):
    study, pair = two_rows(tmp_path, table, f"method=de_linear {settings}")
    assert pair.startswith("not paired") and not leaders(study)
    (tmp_path / "study.json").unlink()
    assert len(find_results([tmp_path]).comparisons) == 2


@pytest.mark.parametrize(
    ("disclosed", "word"),
    [
        ({"adaptation": "unlabelled"}, "adapted"),
        ({"budget": "quick"}, "reduced budget"),
        ({"partial": True}, "partial"),
        ({"synthetic": True}, "synthetic"),
    ],
)
def test_unlike_runs_are_marked_and_not_ranked(tmp_path, disclosed, word):
    study, pair = two_rows(tmp_path, predictions(0.99), **disclosed)
    assert pair.verdict == f"not ranked: {word}" and not leaders(study)
    scores = comparison_tables(study, {})[0]
    assert [mark.word for mark in scores.rows[1][1].notes] == [word]
    assert scores.records["marks"].tolist() == ["", word]


def test_no_leaky_run_is_the_best(tmp_path):
    for method, accuracy in (("de_linear", 0.6), ("mlp", 0.9)):
        write_run(tmp_path / method, predictions(accuracy), f"method={method} protocol=window_split")
    (study,) = find_results([tmp_path]).comparisons
    assert not leaders(study) and study.with_notes("mlp", *study.runs.values()) == "mlp [L]"


def test_a_gain_on_one_held_out_stimulus_is_no_verdict(tmp_path):
    weak, lucky = predictions(0.5), predictions(0.5)
    lucky.loc[lucky["trial"] == 0] = predictions(1).loc[lucky["trial"] == 0]
    for shared, verdict in ((True, "better"), (False, "no clear difference")):
        write_run(tmp_path / "a", weak, stimuli_shared=shared)
        write_run(tmp_path / "b", lucky, "method=mlp", stimuli_shared=shared)
        (pair,) = pair_with_reference(*find_results([tmp_path]).comparisons).values()
        assert pair.verdict == verdict and (pair.p_holm < 0.05) == shared


def test_loose_runs_are_named_by_what_differs_and_borrow_a_studys_baseline(tmp_path):
    two_rows(tmp_path / "study", predictions(0.9))
    write_run(tmp_path / "a", predictions(0.7), "method=gscl method.training=scratch")
    write_run(tmp_path / "b", predictions(0.7), "method=gscl label_fraction=0.1")
    shutil.copytree(tmp_path / "b", tmp_path / "c")
    _, loose = find_results([tmp_path]).comparisons
    assert loose.rows == [
        "de_linear",
        "gscl training=finetune in b",
        "gscl training=finetune in c",
        "gscl training=scratch",
    ]
    assert (loose.curve, loose.columns) == ("Label fraction", ["0.1", "1"])


def test_runs_are_named_by_their_backbones_as_on_the_command_line(tmp_path):
    choices = ["", "backbone=filter_bank", "backbone=eegnet", "backbone=eegnet backbone.dropout=0.5"]
    for number, choice in enumerate(choices):
        write_run(tmp_path / str(number), predictions(0.7), f"method=gscl {choice}")
    (loose,) = find_results([tmp_path]).comparisons
    assert loose.rows == [
        "gscl",
        "gscl backbone=EEGNetFeatures backbone.dropout=0.25",
        "gscl backbone=EEGNetFeatures backbone.dropout=0.5",
        "gscl backbone=FilterBank",
    ]


@pytest.mark.parametrize(
    ("settings", "percent"),
    [
        ("experiment=bsp_net_deap data.target=arousal budget=quick seeds=[0,1]", 69.1),
        ("experiment=bsp_net_dreamer method.training=probe", 64.1),
        ("experiment=bsp_net_deap method=dgcnn", None),  # not on the paper's preprocessing
        ("experiment=bsp_net_deap preprocessing.window_s=30", None),
        (f"experiment=bsp_net_deap method=dgcnn {load_study('bsp_net_comparison').base}", 61.5),
        ("experiment=gscl_seed_published label_fraction=0.1", 93.64),
        ("experiment=hyperbolic_mped_published", 39.4),
        ("experiment=hyperbolic_mped", None),
        ("experiment=gscl_seed", None),
        ("experiment=bsp_net_deap protocol=subject_kfold", None),
        ("experiment=bsp_net_deap data.threshold=4", None),
        ("experiment=bsp_net_deap control=shuffled_labels", None),
        ("experiment=bsp_net_deap method.encoder.attention=false", None),
        ("experiment=bsp_net_deap data=synthetic data.target=valence", None),
    ],
)
def test_a_published_figure_stands_only_beside_its_own_setting(tmp_path, settings, percent):
    results = FinishedRun.load(write_run(tmp_path, predictions(0.7, subjects=2), settings)).results
    found = published_for(results)
    assert (found and found.percent) == percent


def test_a_run_of_the_first_release_keeps_its_published_figure(tmp_path):
    settings = "experiment=gscl_seed_published method.pretrain.sharpness=1"
    results = FinishedRun.load(write_run(tmp_path, predictions(0.7, subjects=2), settings)).results
    del results.config.method["pretrain"]["constant_weights"]
    assert published_for(results).percent == 95.25


def test_the_grid_gives_published_figures_a_row_of_their_own(tmp_path):
    targets = ["valence", "liking"]
    for target in targets:
        write_run(tmp_path / target, predictions(1, subjects=1), f"experiment=bsp_net_deap data.target={target}")
    write_study(tmp_path, {"method": ["ours"], "target": targets}, {target: ["ours", target] for target in targets})
    grid = comparison_tables(*find_results([tmp_path], published_for).comparisons, {})[0]
    texts = [[cell.text for cell in row] for row in grid.rows]
    assert texts == [["ours", "100.0", "100.0"], ["ours, published", "68.2", ""]]
    assert grid.footnotes == ["Published: the BSP-Net paper, table 3."]
