"""The marks that travel with a score wherever it is shown."""

from collections.abc import Iterable
from enum import Enum

from emo_ssl.evaluation.results import Disclosure


class Mark(Enum):
    LEAKY = "L", "leaky", "test data shaped the model; this is no measure of emotion recognition"
    CONTROL = "C", "control", "the labels were shuffled on purpose"
    SYNTHETIC = "S", "synthetic", "the signals are simulated"
    BUDGET = "B", "reduced budget", "trained narrower or shorter than the published recipe"
    PARTIAL = "P", "partial", "only some of the protocol's folds were run"
    ADAPTED = "A", "adapted", "the method used the test subjects' unlabelled data"
    WHOLE_TRIAL = "W", "whole trial", "each prediction draws on its whole trial"
    FAMILIAR = (
        "F",
        "familiar stimuli",
        "the test stimuli were trained on and predict the label; recognising them scores",
    )
    EXTRA_LABELS = "X", "extra labels", "the encoder saw the withheld labels, through the stimuli or earlier"

    def __init__(self, letter: str, word: str, meaning: str) -> None:
        self.letter, self.word, self.meaning = letter, word, meaning


def marks_of(run: Disclosure) -> tuple[Mark, ...]:
    applies = {
        Mark.LEAKY: run.leaky,
        Mark.CONTROL: run.config.control != "none",
        Mark.SYNTHETIC: run.synthetic,
        Mark.BUDGET: run.budget != "paper",
        Mark.PARTIAL: run.partial,
        Mark.ADAPTED: run.adaptation != "none",
        Mark.WHOLE_TRIAL: run.prediction_uses == "trial",
        Mark.FAMILIAR: run.stimuli_shared and run.stimulus_fixes_label,
        Mark.EXTRA_LABELS: run.extra_labels,
    }
    return tuple(mark for mark in Mark if applies[mark])


def in_order(marks: Iterable[Mark]) -> tuple[Mark, ...]:
    return tuple(filter(set(marks).__contains__, Mark))


def letters(marks: Iterable[Mark]) -> str:
    return "".join(mark.letter for mark in marks)


def words(marks: Iterable[Mark]) -> str:
    return ", ".join(mark.word for mark in marks)
