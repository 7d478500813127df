"""docs/tutorial.md, run as it is written on a made-up study of the kind that it describes."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emo_ssl import Model, UserError, compose_experiment, report, run_experiment
from tests.commands import python
from tests.readers import writers

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text("utf-8")
SOCKETS = [f"{bank}{number}" for bank in "AB" for number in range(1, 33)]
CLIPS = ["Puppies", "Wedding", "Beach", "Farewell", "Accident", "Hospital"]
RATE, EVERY_S = 128, 11
KEYS = "data=manifest data.root=files.csv data.markers=clips.csv data.ratings=ratings.xlsx data.target=valence"


def record(path, subject):
    """Alpha rises over the right of the head during the clips that a person likes. Returns their ratings."""
    rng = np.random.default_rng(subject)
    time = np.arange((len(CLIPS) * EVERY_S + 2) * RATE) / RATE
    signal, triggers = rng.normal(0, 10, (64, len(time))), ["Response,R  1,5,1,0"]
    likes = rng.permutation(len(CLIPS)) % 2
    for place, clip in enumerate(rng.permutation(len(CLIPS))):
        start = (2 + place * EVERY_S) * RATE
        watching = slice(start, start + 8 * RATE)
        signal[36:56, watching] += (
            12 * likes[clip] * np.sin(2 * np.pi * 10 * time[watching] + rng.uniform(0, 7, (20, 1)))
        )
        triggers += [f"Stimulus,S {11 + clip},{start + 1},1,0", f"Stimulus,S 99,{watching.stop + 1},1,0"]
    flat, railed = rng.choice(64, 2, replace=False)
    signal[flat], signal[railed] = 0, np.clip(300 * signal[railed], -1000, 1000)
    writers.brainvision(path, signal, markers=triggers, names=SOCKETS, rate=RATE)
    return [(subject, name, rng.integers(1, 5) + 5 * liked) for name, liked in zip(CLIPS, likes, strict=True)]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    for name, text in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with (folder / "files.csv").open("a") as files:
        files.writelines(f"eeg/p{n:02}.vhdr,{n:02}\n" for n in range(3, 13))
    (folder / "eeg").mkdir()
    rows = [row for subject in range(1, 14) for row in record(folder / f"eeg/p{subject:02}.vhdr", subject)]
    ratings = pd.DataFrame(rows, columns=["Subject", "Stimulus", "Valence"])
    record(folder / "eeg/p13_later.vhdr", 14)
    ratings.query("Subject < 13").to_excel(folder / "ratings.xlsx", index=False)
    return folder, ratings.query("Subject == 13")["Valence"].to_numpy()


@pytest.mark.slow
def test_the_tutorial_leads_to_a_report_and_a_model_that_works(lab):
    (folder, new_ratings), printed = lab, ""
    for line in re.findall(r"^    python (.*)", PAGE, re.MULTILINE):
        words = shlex.split(
            line.replace("budget=quick", "budget=smoke logger=none").replace("--replay", "--speed 0 --replay")
        )
        done = python(*words, cwd=folder)
        assert done.returncode == 0, done.stderr
        printed += done.stdout
    (results,) = (json.loads(path.read_text()) for path in folder.glob("runs/de_linear*/results.json"))
    assert (results["protocol"], results["data"]["trials"], len(results["data"]["electrodes"])) == ("unseen", 72, 64)
    assert results["metrics"]["trial"]["accuracy"] == 1
    assert len(pd.read_csv(folder / "report/runs.csv")) == 2 and "interpolated" in printed

    scored = pd.read_csv(folder / "p13.csv")
    assert sorted(scored.groupby("marker")["start_s"].min()) == list(range(2, 66, EVERY_S))
    assert (scored.groupby("marker")["p_high"].mean() > 0.5).tolist() == (new_ratings > 5).tolist()

    live = pd.read_csv(folder / "p13_live.csv").set_index("time_s")
    later = Model.load(folder / "final")(
        folder / "eeg/p13_later.vhdr", montage="biosemi64", markers=folder / "clips.csv"
    )
    assert live["predicted"][later.windows["start_s"] + 2].tolist() == later.windows["predicted"].tolist()
    assert live["electrodes"].loc[2:].str.contains("flat").all() and live["predicted"].nunique() == 2


@pytest.mark.slow
def test_all_four_methods_go_from_these_files_to_a_report_and_back(lab, monkeypatch, tmp_path):
    monkeypatch.chdir(lab[0])
    settings = [*KEYS.split(), "data.threshold=5", "data.montage=biosemi64", "budget=smoke", "logger=none"]
    for method in ("gscl", "bsp_net", "region_transformer", "hyperbolic"):
        places = f"method={method}", f"output_dir={tmp_path / method}"
        run_experiment(compose_experiment(*settings, *places, "protocol=loso", "folds=[0]"))
        expected, model = pd.read_csv(tmp_path / method / "predictions.csv"), Model.load(tmp_path / method)
        scored = model("eeg/p01.vhdr", markers="clips.csv", montage="biosemi64")
        in_order = expected.sort_values(["trial", "start_s"])
        np.testing.assert_allclose(scored.probabilities, in_order.filter(like="p_"), atol=1e-4)
        assert len(scored.summary) == 6
    report.main([str(tmp_path), "--out", str(tmp_path / "report"), "--details", "0"])
    assert len(pd.read_csv(tmp_path / "report/runs.csv")) == 4
    with pytest.raises(UserError, match="montage"):
        model("eeg/p01.vhdr", markers="clips.csv")
