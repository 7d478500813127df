"""The words of every report: names of metrics and baselines, and the notes that go with a score."""

from collections.abc import Iterable
from enum import Enum

from emo_ssl.evaluation.results import Disclosure

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro-F1",
    "mean_iou": "Mean IoU",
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
