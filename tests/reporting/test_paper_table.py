import re

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats
from sklearn.metrics import f1_score

from emo_ssl.report import main
from emo_ssl.reporting.comparison_figures import comparison_figures
from emo_ssl.reporting.comparisons import pair_with_reference
from emo_ssl.reporting.formats import latex_table, markdown_table
from emo_ssl.reporting.paper_table import paper_table
from emo_ssl.reporting.run_folders import find_results
from emo_ssl.reporting.tables import comparison_tables
from tests.reporting.made_up import predictions, write_run, write_study

ADAPTED, WHOLE_TRIAL = {"adaptation": "unlabelled"}, {"prediction_uses": "trial"}


def study(folder, runs, axes=("method",), **fields):
    """`runs` maps each run's labels to its predictions, settings and disclosures."""
    for number, (table, settings, disclosed) in enumerate(runs.values()):
        write_run(folder / str(number), table, settings, **disclosed)
    labels = {axis: list(dict.fromkeys(point[n] for point in runs)) for n, axis in enumerate(axes)}
    write_study(folder, labels, {str(number): point for number, point in enumerate(runs)}, **fields)
    return find_results([folder]).comparisons[0]


def by_subject(table):
    return (table["label"] == table["predicted"]).groupby(table["subject"]).mean()


def per_trial(table):
    trials = table.groupby(["subject", "trial", "label"], as_index=False)["p_tense"].mean()
    return trials.assign(predicted=trials["p_tense"].gt(0.5).map({True: "tense", False: "calm"}))


def folds(validation, *chosen):
    records = [{"seed": 0, "fold": fold, "validation_accuracy": validation} for fold in range(len(chosen) or 2)]
    return {"folds": [record | {"chosen": chosen[record["fold"]] if chosen else {}} for record in records]}


def test_smoothing_over_the_trial_wins_nothing_by_itself(tmp_path):
    plain = predictions(0.75, subjects=12)
    voted = plain.drop(columns=["predicted", "p_tense"]).merge(per_trial(plain))
    voted["p_calm"] = 1 - voted["p_tense"]
    better = predictions(1, subjects=12)
    runs = {("de_linear",): (plain, "method=de_linear", {})}
    runs |= {
        (name,): (table, f"method={name}", WHOLE_TRIAL) for name, table in (("hyperbolic", voted), ("gscl", better))
    }
    comparison = study(tmp_path, runs)
    smoothed, gscl = pair_with_reference(comparison).values()
    assert by_subject(voted).mean() > by_subject(plain).mean() + 0.1
    assert (smoothed.level, smoothed.difference.accuracy, smoothed.verdict) == ("trial", 0, "no clear difference")
    gain = 1 - by_subject(per_trial(plain))
    assert gscl.difference.p == pytest.approx(2 * stats.t.sf(gain.mean() / gain.sem() / 2**0.5, 11))
    table = paper_table(comparison)
    assert table.headings == ["Method", "Per window", "Per trial"]
    assert [[cell.bold for cell in row[1:]] for row in table.rows] == [[False, False], [False, False], [False, True]]


def test_every_method_gets_a_verdict_and_the_table_has_a_papers_form(tmp_path):
    accuracies = {"de_linear": 0.55, "bsp_net": 0.8, "dann": 0.7, "de_linear, aligned": 0.97}
    runs = {
        (name, target): (
            predictions(accuracy, seed=seed, subjects=10),
            f"method={name.split(',')[0]} data.target={target}",
            ADAPTED if name in ("dann", "de_linear, aligned") else {},
        )
        for name, accuracy in accuracies.items()
        for seed, target in enumerate(("valence", "arousal"))
    }
    comparison = study(tmp_path, runs, ("method", "target"))
    verdicts = {(slot.row, pair.reference.row, pair.verdict) for slot, pair in pair_with_reference(comparison).items()}
    assert verdicts == {
        ("bsp_net", "de_linear", "better"),
        ("dann", "de_linear, aligned", "worse"),
        ("de_linear, aligned", "de_linear", "reference for its block: adapted"),
    }

    page = MarkdownIt("js-default").render(markdown_table(comparison, paper_table(comparison)))
    rows = [re.findall(r"<t[dh] [^>]*>(.*)</t[dh]>", row) for row in page.split("<tr>")[1:]]
    assert rows[0] == ["Method", "Valence", "Arousal"]
    assert [row[0] for row in rows[1:]] == [
        *("<em>Without adaptation</em>", "DE + linear†", "BSP-Net"),
        *("<em>With adaptation (A)</em>", "DANN", "DE + linear, aligned†", "Chance or majority"),
    ]
    scores = 100 * by_subject(runs["bsp_net", "arousal"][0])
    assert re.fullmatch(rf"<strong>{scores.mean():.1f}</strong> ± {scores.std():.1f}\*+", rows[3][2])
    assert "*" not in "".join(rows[2] + rows[6])

    table = paper_table(comparison, ["macro_f1", "accuracy"])
    f1 = [
        f1_score(own["label"], own["predicted"], average="macro")
        for _, own in runs["dann", "valence"][0].groupby("subject")
    ]
    record = table.records.set_index(["name", "target"]).loc["DANN", "valence"]
    assert [record["macro_f1_mean"], record["macro_f1_sd"]] == pytest.approx(
        pd.Series(f1).agg(["mean", "std"]).tolist()
    )
    assert [cell.stars > 0 for cell in table.rows[2][1:]] == [False, True, False, True]
    latex = latex_table(comparison, table, "x")
    assert latex.isascii() and r"\multicolumn{2}{c}{Arousal} \\" in latex and r"\cmidrule(lr){4-5}" in latex


@pytest.mark.parametrize("axes", [("lr",), ("method", "lr")])
@pytest.mark.parametrize("validation", [(0.8, 0.6), (None, None)])
def test_a_sweep_is_never_bold_by_its_test_scores(tmp_path, axes, validation):
    runs = {
        ("mlp", lr)[-len(axes) :]: (predictions(test), f"method=mlp method.train.lr={lr}", folds(score))
        for lr, test, score in zip(("0.1", "0.01"), (0.62, 0.9), validation, strict=True)
    }
    comparison = study(tmp_path, runs, axes, curve="lr")
    for table in (paper_table(comparison), *comparison_tables(comparison, {})):
        if table.name != "paired":
            cells = [cell for row in table.rows for cell in row]
            assert [cell.text for cell in cells if cell.bold] == (["80.0"] if validation[0] else []), table.name
            assert ("60.0" in [cell.text for cell in cells]) == bool(validation[0])
    (curve,) = comparison_figures(comparison, {})
    dotted = [line.get_ydata().tolist() for line in curve.figure.axes[0].lines if line.get_linestyle() == ":"]
    assert dotted == ([[60, 80]] if validation[0] else [])


def test_validation_scores_on_different_windows_are_not_ranked(tmp_path):
    runs = {
        ("null",): (predictions(0.7), "method=de_linear", folds(0.7, {"method.c": 0.1}, {"method.c": 0.3})),
        ("1",): (predictions(0.6), "method=de_linear method.c=1", folds(0.8)),
    }
    table = paper_table(study(tmp_path, runs, ["method.c"]))
    cells = [cell for row in table.rows for cell in row]
    assert {"70.0", "80.0"} <= {cell.text for cell in cells} and not any(cell.bold for cell in cells)
    assert any("validation scores do not compare" in footnote for footnote in table.footnotes)


def test_a_selected_run_shows_what_each_fold_chose(tmp_path):
    chosen = [{"method.c": c} for c in (0.01, 0.01, 1.0, 0.01)]
    comparison = study(tmp_path, {("selected",): (predictions(0.7, folds=4), "method=de_linear", folds(0.66, *chosen))})
    table = next(table for table in comparison_tables(comparison, {}) if table.name == "choices")
    assert [[cell.text for cell in row[1:]] for row in table.rows] == [["method.c=0.01", "0-1, 3"], ["method.c=1", "2"]]
    assert table.records["chosen_method.c"].tolist() == [0.01, 0.01, 1, 0.01]


def test_loose_runs_on_two_targets_share_a_table_that_agrees_with_their_own(tmp_path):
    for seed, target in enumerate(("arousal", "valence")):
        for method, accuracy in (("eegnet", 0.75), ("de_linear", 0.6)):
            table = predictions(accuracy, seed=seed)
            write_run(tmp_path / "runs" / target / method, table, f"method={method} data.target={target}")
    main([str(tmp_path / "runs"), "--out", str(tmp_path), "--details", "0", "--metrics", "accuracy,mean_iou"])
    overview = pd.read_csv(tmp_path / "tables/overview-paper.csv").query("name == 'EEGNet'")
    own = pd.concat(map(pd.read_csv, sorted(tmp_path.glob("tables/deap*-paired.csv"))))
    assert overview["p_holm"].tolist() == own["p_holm"].tolist() and len(own) == 2
    assert 'colspan="2">DEAP valence<' in (tmp_path / "index.html").read_text("utf-8")
    with pytest.raises(SystemExit, match="Did you mean 'macro_f1'"):
        main([str(tmp_path / "runs"), "--out", str(tmp_path), "--metrics", "macro-f1"])
