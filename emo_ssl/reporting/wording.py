"""The words of every report: names of methods, metrics and baselines, and the notes that go with a score."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import TYPE_CHECKING

from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.names import listing

if TYPE_CHECKING:  # a study checks its options here, and should not wait for pandas
    from emo_ssl.evaluation.results import Disclosure, FoldRecord

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro-F1",
    "mean_iou": "Mean IoU",
}
TABLE_METRICS = METRIC_NAMES | {f"trial_{key}": f"{name} per trial" for key, name in METRIC_NAMES.items()}
HELD_OUT = {
    **dict.fromkeys(("loso", "subject_kfold", "cross_dataset"), "subjects"),
    "unseen": "subjects and stimuli",
    "trial_split": "trials of known subjects",
    "within_subject": "trials of known subjects",
    "cross_session": "sessions",
    "clip_split": "moments of known trials",
    "window_split": "windows of known trials",
}
_PROPER_NAMES = {
    "auto": "Auto",
    "bsp_net": "BSP-Net",
    "conformer": "EEG Conformer",
    "de_linear": "DE + linear",
    "eegnet": "EEGNet",
    "gscl_seed": "GSCL",
    "hyperbolic": "Hyperbolic pipeline",
    "region_transformer": "Region CNN-Transformer",
    "riemann": "Riemannian + linear",
    "simclr": "SimCLR",
    "spectrum_linear": "Spectrum + linear",
    "tsception": "TSception",
    **{name: name.upper() for name in ("clisa", "dann", "dgcnn", "gscl", "mlp", "sgmc", "loso")},
    **{
        name: name.upper().replace("_", "-")
        for name in ("deap", "dreamer", "faced", "mped", "seed", "seed_iv", "seed_v")
    },
    **{
        name: name.title()
        for name in ("valence", "arousal", "dominance", "liking", "quadrant", "unseen", "training", "variant")
    },
}
BASELINE_NAMES = {
    "chance": "Chance",
    "majority": "Majority class",
    "subject_majority": "Subject's own majority",
    "stimulus_majority": "Stimulus alone",
}


class Note(Enum):
    LEAKY = "L", "leaky", "test data shaped the model; this is no measure of emotion recognition"
    CONTROL = "C", "control", "the labels were shuffled on purpose"
    SYNTHETIC = "S", "synthetic", "the signals are simulated"
    BUDGET = "B", "reduced budget", "trained narrower or shorter than the published recipe"
    PARTIAL = "P", "partial", "only some of the protocol's folds were run"
    ADAPTED = "A", "adapted", "the method used the test subjects' unlabelled data"
    CALIBRATED = "K", "calibrated", "each test subject's first trials fixed their statistics, and were not tested"
    CALIBRATED_WITH_LABELS = "T", "calibrated with labels", "each test subject's first trials adapted the read-out"
    SHARED_FILES = "R", "shared recordings", "calibration and test trials come from one file, which holds one label"
    WHOLE_TRIAL = "W", "whole trial", "each prediction draws on its whole trial"
    SEEN_STIMULI = "F", "stimuli seen in training", "the stimulus predicts the label, so recognising it scores"
    EXTRA_LABELS = "X", "extra labels", "the encoder saw the withheld labels, through the stimuli or earlier"
    EXTERNAL = "E", "external weights", "the encoder was pretrained elsewhere, on data that may include the test set"

    def __init__(self, letter: str, word: str, meaning: str) -> None:
        self.letter, self.word, self.meaning = letter, word, meaning


def notes_of(run: Disclosure) -> tuple[Note, ...]:
    applies = {
        Note.LEAKY: run.leaky,
        Note.CONTROL: run.config.control != "none",
        Note.SYNTHETIC: run.synthetic,
        Note.BUDGET: run.budget != "paper",
        Note.PARTIAL: run.partial,
        Note.ADAPTED: run.adaptation != "none",
        Note.CALIBRATED: run.calibration == "unlabelled",
        Note.CALIBRATED_WITH_LABELS: run.calibration == "labelled",
        Note.SHARED_FILES: run.calibration_shares_files,
        Note.WHOLE_TRIAL: run.prediction_uses == "trial",
        Note.SEEN_STIMULI: run.stimuli_shared and run.stimulus_fixes_label,
        Note.EXTRA_LABELS: run.extra_labels,
        Note.EXTERNAL: run.external_weights is not None,
    }
    return tuple(note for note in Note if applies[note])


def in_order(notes: Iterable[Note]) -> tuple[Note, ...]:
    return tuple(filter(set(notes).__contains__, Note))


def letters(notes: Iterable[Note]) -> str:
    return "".join(note.letter for note in notes)


def words(notes: Iterable[Note]) -> str:
    return ", ".join(note.word for note in notes)


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def proper_label(label: str, axis: str = "") -> str:
    """A label as a paper prints it, if it begins with a known name. A bare number is given its `axis`."""
    if axis and re.fullmatch(r"-?\d+\.?\d*(e-?\d+)?", label):
        is_share = axis.lower().replace(" ", "_") == "label_fraction"
        return f"{100 * float(label):g} % of labels" if is_share else f"{axis} = {label}"
    return re.sub(r"^\w+(?=$|[, ])", lambda name: _PROPER_NAMES.get(name[0], name[0]), label)


def check_metrics(metrics: Iterable[str]) -> None:
    for metric in metrics:
        if metric not in TABLE_METRICS:
            raise UserError(f"--metrics {metric} is not valid. {did_you_mean(metric, TABLE_METRICS)}")


def choices(folds: Sequence[FoldRecord]) -> dict[str, str]:
    """Each set of settings that was chosen, and the folds that chose it."""
    by_seed: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for fold in folds:
        if fold.chosen:
            settings = (
                f"{key}={f'{value:.3g}' if type(value) is float else value}" for key, value in fold.chosen.items()
            )
            by_seed[" ".join(settings)][fold.seed].append(fold.fold)
    has_seeds = len({fold.seed for fold in folds}) > 1
    return {
        settings: "; ".join(f"seed {seed}: " * has_seeds + listing(own, len(own)) for seed, own in seeds.items())
        for settings, seeds in by_seed.items()
    }
