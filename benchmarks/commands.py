"""Every command and API call, on a small input and on one ten times its size.

Networks train at budget=smoke, so that the time is the command's own. Their steps have rows of their own.
"""

from shutil import copy, copytree

import numpy as np

import emo_ssl
from benchmarks.processes import command, scratch
from benchmarks.table import Row, duration, header
from benchmarks.timing import medians, timed
from emo_ssl.dsp.caps import TEN_TWENTY
from emo_ssl.evaluation.results import RESULTS
from emo_ssl.storage import json_bytes, read_json
from tests.layouts import Slot, noise, write_csv, write_edf
from tests.readers import writers
from tests.reporting import made_up

HEADER = header("Work", "Small", "Ten times", "Growth")
SFREQ, MUSE_SFREQ, MUSE = 128, 256, ["TP9", "AF7", "AF8", "TP10"]
CLIPS, CLIP_S = 20, 15
# The small input:
SUBJECTS, HEADSET_S, RECORDING_S, STREAM_S, RUNS = 4, 180, 360, 20, 20


def growth():
    small, large = (dict(_everything(scale)) for scale in (1, 10))
    for work, usage in large.items():
        few, many = (getattr(each, "seconds", each) for each in (small[work], usage))
        cells = (duration(each) if isinstance(each, float) else str(each) for each in (small[work], usage))
        yield Row(work, *cells, f"{many / few:.1f}x")


def _everything(scale):
    with scratch() as folder:
        for part in (_study, _headsets, _scoring, _reports):  # _scoring takes a model of _study's
            yield from part(folder, scale)


def _study(folder, scale):
    tables = _write_study(folder / "bids", SUBJECTS * scale)
    cache, of = f"cache_dir={folder / 'cache'}", f"{SUBJECTS} subjects"
    data = ("data=manifest", *(f"data.{key}={value}" for key, value in tables.items()), cache)
    yield f"`prepare`, markers and ratings, {of}", command("prepare", *data)
    yield f"`prepare`, BIDS, {of}", command("prepare", "data=bids", f"data.root={folder / 'bids'}", cache)

    def trained(name, out, *settings):
        return command(name, *settings, *data, "budget=smoke", "accelerator=cpu", f"output_dir={folder / out}")

    yield f"`pretrain`, GSCL, {of}", trained("pretrain", "encoder", "method=gscl")
    yield f"`run`, one fold of GSCL, {of}", trained("run", "gscl", "method=gscl", "folds=0")
    search = "method=dgcnn", "search=standard", "folds=0"
    yield f"`run`, one fold of DGCNN with `search=standard`, {of}", trained("run", "search", *search)
    for method in ("auto", "riemann", "spectrum_linear"):
        yield f"`run`, `method={method}`, {of}", trained("run", method, f"method={method}")
    (study := folder / "study.yaml").write_text(
        "title: Labels\nbase: method=mlp\naxes:\n  label_fraction: [1.0, 0.5]\n"
    )
    yield f"`study` of two runs of MLP, {of}", trained("study", "study", study)

    preprocessing = emo_ssl.recipe("gscl", "smoke").preprocessing
    settings = tables | {"preprocessing": preprocessing, "cache_dir": folder / "cache"}
    yield f"`ManifestDataModule` on a warm cache, {of}", _call(lambda: emo_ssl.ManifestDataModule(**settings).split)


def _write_study(folder, subjects):
    """A BIDS dataset, and a manifest of the same trials, whose `data.` keys are returned."""
    clips = [(1 + clip * (CLIP_S + 1), CLIP_S, f"clip{clip}") for clip in range(CLIPS)]
    events = [("onset", "duration", "stim_file", "trial_type")]
    events += [(*clip, ("sad", "happy")[number % 2]) for number, clip in enumerate(clips)]
    files, ratings = [("file", "subject")], [("subject", "stimulus", "valence")]
    for subject in range(subjects):
        stem = f"sub-{subject}/eeg/sub-{subject}_task-film"
        signal = _noise(subject, CLIPS * (CLIP_S + 1) + 1)
        recording = write_edf(folder / f"{stem}_eeg.edf", signal, TEN_TWENTY, SFREQ, annotations=clips)
        files.append((copy(recording, folder.parent), subject))  # away from the events, which would be its markers
        write_csv(folder / f"{stem}_events.tsv", events, "\t")
        rated = np.random.default_rng(subject).integers(1, 10, CLIPS)
        ratings += [(subject, name, rating) for (*_, name), rating in zip(clips, rated, strict=True)]
    markers = [("marker", "duration_s", "stimulus"), *((name, CLIP_S, name) for *_, name in clips)]
    tables = {"root": files, "markers": markers, "ratings": ratings}
    paths = {key: write_csv(folder.parent / f"{key}.csv", rows) for key, rows in tables.items()}
    return paths | {"target": "valence", "threshold": 5}


def _headsets(folder, scale):
    def xdf(path, stamps, signal):
        return writers.xdf(path.with_suffix(".xdf"), ("EEG", MUSE_SFREQ, MUSE, "microvolts", stamps, signal))

    def muse(path, stamps, signal):
        rows = np.vstack([stamps, signal]).T.round(3).tolist()
        return writers.text(path.with_suffix(".csv"), ",".join(["timestamps", *MUSE]), rows)

    stamps = 1.7e9 + np.arange(HEADSET_S * scale * MUSE_SFREQ) / MUSE_SFREQ
    for name, write in {"XDF": xdf, "Muse's CSV": muse}.items():
        rows = [("file", "subject", "label")]
        for subject, label in enumerate(("sad", "happy")):
            signal = noise(Slot(subject, 0, 0, len(MUSE), len(stamps), MUSE_SFREQ))
            rows.append((write(folder / f"headset{subject}", stamps, signal), subject, label))
        data = "data=manifest", f"data.root={write_csv(folder / 'headsets.csv', rows)}", f"cache_dir={folder / 'cache'}"
        yield f"`prepare`, {name}, 2 files of {HEADSET_S} s", command("prepare", *data)


def _scoring(folder, scale):
    signals = [_noise(1000 + number, RECORDING_S * scale // 2) for number in range(2)]
    files = [write_edf(folder / f"new{number}.edf", each, TEN_TWENTY, SFREQ) for number, each in enumerate(signals)]
    saved, of = folder / "gscl", f"{RECORDING_S} s"
    model, cpu = emo_ssl.Model.load(saved, "cpu"), ("--accelerator", "cpu")
    yield f"`predict`, {of}", command("predict", saved, *files, *cpu, "--out", folder / "scores.csv")
    labels = "--labels", *model.card.classes
    yield f"`calibrate`, {of}", command("calibrate", saved, *files, *labels, *cpu, "--out", folder / "personal")
    replay = "--replay", files[0], "--speed", 0, "--seconds", STREAM_S * scale, "--out", folder / "live.csv"
    yield f"`live --replay`, {STREAM_S} s", command("live", saved, *replay, *cpu)

    arrays = {"electrodes": TEN_TWENTY, "sfreq": SFREQ}
    yield f"`Model.load`, trained on {SUBJECTS} subjects", _call(lambda: emo_ssl.Model.load(saved, "cpu"))
    yield f"`model(...)`, {of}", _call(lambda: model(signals, **arrays))
    yield f"`model.calibrate`, {of}", _call(lambda: model.calibrate(signals, labels=model.card.classes, **arrays))
    stream, chunk = emo_ssl.Stream(model, **arrays), signals[0][:, : STREAM_S * scale * SFREQ]
    yield f"`Stream.push`, {STREAM_S} s", timed(lambda: stream.push(chunk))()


def _reports(folder, scale):
    """Runs of DEAP's size: five methods, each with ever fewer labels."""
    methods = ("de_linear", "mlp", "dgcnn", "eegnet", "gscl")
    for seed, method in enumerate(methods):
        table = made_up.predictions(0.7, seed=seed, subjects=32, stimuli=40, windows=60, folds=5)
        first = made_up.write_run(folder / "runs" / method, table, f"method={method}")
        results = read_json(first / RESULTS)
        for number in range(2, 1 + RUNS * scale // len(methods)):  # copies, since scoring each would take a minute
            results["config"]["label_fraction"] = round(1 / number, 4)
            (copytree(first, first.with_name(f"{method}{number}")) / RESULTS).write_bytes(json_bytes(results))
    work = f"`report`, {RUNS} runs of {len(table):,} predictions"
    yield work, command("report", folder / "runs", "--out", folder / "report")


def _noise(subject, seconds):
    return noise(Slot(subject, 0, 0, len(TEN_TWENTY), seconds * SFREQ, SFREQ))


def _call(function):
    return medians(timed(function), rounds=3)[0]
