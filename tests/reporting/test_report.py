import csv
import html
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from sklearn.metrics import confusion_matrix

from emo_ssl.report import main
from emo_ssl.reporting import model_figures, run_figures
from emo_ssl.reporting.comparison_figures import comparison_figures
from emo_ssl.reporting.formats import latex_text
from emo_ssl.reporting.run_folders import find_results
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.storage import read_json, write_json
from tests.reporting.made_up import predictions, write_inspection, write_run, write_study

NAMES = ["=1+1", "<b>a&b</b>", r"_50%_ $\frac$ | #{~^}", "[x] *y* a--b", "情绪 Привет Zoë Łąka λ 🙂"]


def report(runs, out, *options):
    main([str(runs), "--out", str(out), *options])
    return (out / "index.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """The report of a study in which every name is awkward."""
    runs, out = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("out")
    for number, name in enumerate(NAMES):
        table = predictions(0.5 + number / 10, subjects=NAMES, classes=NAMES[1:4], windows=2)
        write_inspection(write_run(runs / f"run{number}", table, name=name), table)
    points = {f"run{number}": [name, NAMES[2]] for number, name in enumerate(NAMES)}
    axes = {NAMES[0]: NAMES, NAMES[1]: [NAMES[2], "later"]}
    write_study(runs, axes, points | {"absent": [NAMES[0], "later"]}, title=NAMES[2], name=NAMES[4], probes=True)
    report(runs, out, "--details", "1")
    return out


@pytest.mark.slow
def test_the_page_needs_no_other_file_and_shows_names_as_text(out):
    page = (out / "index.html").read_text(encoding="utf-8")
    assert {source[:22] for source in re.findall('src="([^"]*)', page)} == {"data:image/png;base64,"}
    assert "<b>a" not in page and "http" not in re.sub('src="[^"]*', "", page)
    assert all(name in html.unescape(page) for name in NAMES)
    assert all((out / link).is_file() for link in re.findall('href="([^#"]+)"', page))


def test_every_figure_is_a_png_and_a_pdf(out):
    kinds = {"accuracy", "probes", "subjects", "confusion", "training", "tsne", "scalp", "poincare"}
    for suffix, magic in (("png", b"\x89PNG"), ("pdf", b"%PDF")):
        files = list(out.glob(f"figures/*.{suffix}"))
        assert {file.stem.rpartition("-")[2] for file in files} == kinds
        assert all(file.read_bytes().startswith(magic) for file in files)


def test_names_stay_text_in_markdown_and_csv(out):
    (path,) = out.glob("tables/*-scores.md")
    rendered = MarkdownIt("js-default", {"html": True}).render(path.read_text(encoding="utf-8"))
    assert re.findall(r"<tr>\n<td[^>]*>(.*)</td>", rendered)[:5] == [html.escape(name, quote=False) for name in NAMES]
    with path.with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=1+1", "'=1+1", *NAMES[1:]]


def test_latex_is_plain_ascii():
    assert latex_text("a_b & 5% <é> 情") == r"a\_b \& 5\% \textless{}\'{e}\textgreater{} \emochar{60C5}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_the_latex_compiles(out, tmp_path):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", out / "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=60)
    assert done.returncode == 0, done.stdout


def test_figures_show_the_predictions(tmp_path):
    tables = {"0.01": predictions(0.6), "1": predictions(0.9)}
    for name, table in tables.items():
        write_inspection(write_run(tmp_path / name, table), table)
    write_study(tmp_path, {"share": ["1", "0.01"]}, {name: [name] for name in tables}, curve="share")
    (curve,) = comparison_figures(*find_results([tmp_path]).comparisons, {})
    expected = [[float(name), 100 * (table["label"] == table["predicted"]).mean()] for name, table in tables.items()]
    np.testing.assert_allclose(curve.figure.axes[0].lines[0].get_xydata(), expected, rtol=1e-6)

    run, table = FinishedRun.load(tmp_path / "0.01"), tables["0.01"]
    shown = run_figures.confusion(run, "").figure.axes[0].images[0].get_array()
    np.testing.assert_allclose(shown, 100 * confusion_matrix(table["label"], table["predicted"], normalize="true"))
    # Only the tense class has weight, on Fp1: at the front left.
    calm, tense = (axes.images[0].get_array() for axes in model_figures.scalp(run, "").figure.axes[:2])
    assert tense[-20:, :30].mean() > 3 > max(tense[:20, -30:].mean(), calm.max())


def edit_results(folder, **changes):
    write_json(folder / "results.json", read_json(folder / "results.json") | changes)


def test_unusable_runs_are_named_and_break_nothing(tmp_path, capsys):
    good = write_run(tmp_path / "runs" / "good", table := predictions(0.7, windows=1))
    lines = (good / "predictions.csv").read_text().splitlines(keepends=True)
    faults = {
        "unfinished": lambda folder: (folder / "results.json").unlink(),
        "results.json cannot be read": lambda folder: (folder / "results.json").write_text("[1"),
        "results.json has the newer format 2": lambda folder: edit_results(folder, format_version=2),
        "results.json: leaky input should be": lambda folder: edit_results(folder, leaky=None),
        "nothing was held out": lambda folder: edit_results(folder, metrics=None),
        "predictions.csv is missing": lambda folder: (folder / "predictions.csv").unlink(),
        "predictions.csv cannot be read": lambda folder: (folder / "predictions.csv").write_bytes(b"\xff\x00"),
        "predictions.csv does not give": lambda folder: (folder / "predictions.csv").write_text("".join(lines[:9])),
    }
    for number, damage in enumerate(faults.values()):
        damage(shutil.copytree(good, good.with_name(f"bad{number}")))
    shutil.copytree(good, good.with_name("bad0") / "previous" / "2020")
    write_study(good.parent, {"method": ["a"]}, {"good": ["off the axis"]})
    write_inspection(good, table)
    for path in (good / "inspection/seed0_fold0.npz", good / "models/seed0_fold0/history.json"):
        path.write_bytes(path.read_bytes()[:50])

    page, printed = report(good.parent, tmp_path / "out"), capsys.readouterr().out
    for number, reason in enumerate(faults):
        assert all(re.search(f"bad{number}(</code>)?: (damaged: )?{reason}", text) for text in (page, printed))
    assert all(reason in page for reason in ("off the axes", "history.json", "inspection/ cannot be read"))
    assert pd.read_csv(tmp_path / "out" / "runs.csv")["folder"].tolist() == [str(good)]
    assert "bad0" in report(good.with_name("bad0"), tmp_path / "out")


@pytest.mark.parametrize(("name", "message"), [("absent", "does not exist"), (".", "No run lies in")])
def test_a_wrong_folder_is_a_short_error(tmp_path, name, message):
    with pytest.raises(SystemExit, match=f"Error: .*{message}"):
        report(tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_results_of_the_first_format_still_open_and_need_no_torch(tmp_path):
    code = "import sys; from emo_ssl.report import main; main(); assert not {'torch', 'wandb'} & set(sys.modules)"
    kept = Path(__file__).with_name("format_1")
    subprocess.run([sys.executable, "-c", code, kept, "--out", tmp_path, "--details", "1"], check=True, timeout=200)
    table = pd.read_csv(kept / "predictions.csv")
    assert pd.read_csv(tmp_path / "runs.csv")["accuracy"].item() == pytest.approx(
        (table["label"] == table["predicted"]).mean()
    )
    assert "Missing or damaged" not in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert len(list(tmp_path.glob("figures/*.png"))) == 5
