"""What a run prints before and after training."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from emo_ssl.console import console, say
from emo_ssl.settings import TARGET

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro-F1",
    "mean_iou": "Mean IoU",
}
FLOOR_NAMES = {
    "chance": "Chance",
    "majority": "Training majority",
    "subject_majority": "Subject's own majority",
    "stimulus_majority": "Stimulus alone",
}
_AUTO_CHOICES = {
    "unseen": "subjects and stimuli",
    "subject_kfold": "subjects; the trials name too few shared stimuli to hold those out too",
    "trial_split": "stimuli; there are too few subjects to hold those out",
    "within_subject": "trials; there are too few subjects to hold those out",
}


def show_plan(header: Mapping[str, Any]) -> None:
    data = header["data"]
    say("{method} on {dataset}, {protocol}, budget={budget}, on {device}".format_map(header), style="bold")
    say(
        f"{data['subjects']} subjects, {data['trials']} trials, {data['windows']:,} windows, "
        f"{len(data['electrodes'])} electrodes; classes: {', '.join(header['classes'])}"
    )
    if header["config"]["protocol"][TARGET].endswith(".Auto"):
        say(f"protocol=auto holds out {_AUTO_CHOICES[header['protocol']]}.")
    for note in data["notes"]:
        say(f"Note: {note}", style="yellow")
    _show_leaks(header)


def show_results(results: Mapping[str, Any], folder: Path) -> None:
    levels = results["metrics"].values()
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("%")
    for name, level in results["metrics"].items():
        table.add_column(f"per {name} (n={level['n']:,})", justify="right")
    for metric, name in METRIC_NAMES.items():
        table.add_row(
            name,
            *(percent(level[metric]) for level in levels),
            style="bold" if metric == "accuracy" else None,
        )
        if metric == "accuracy":
            table.add_row("  95 % interval", *(interval(level["interval95"]) for level in levels))
    table.add_section()
    for floor, name in FLOOR_NAMES.items():
        if all(level["floors"][floor] is not None for level in levels):
            table.add_row(name, *(percent(level["floors"][floor]) for level in levels))
    console.print(table)
    _show_leaks(results)
    for remark in _remarks(results):
        say(f"- {remark}")
    say(f"Results: {folder}")


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def interval(bounds: list[float] | None) -> str:
    return " to ".join(map(percent, bounds)) if bounds else "-"


def _show_leaks(results: Mapping[str, Any]) -> None:
    if results["leaky"]:
        say(
            f"LEAKY: {'; '.join(results['leaky_reasons'])}. This is no measure of emotion recognition.",
            style="bold red",
        )


def _remarks(results: Mapping[str, Any]) -> Iterator[str]:
    control = results["config"]["control"]
    remarks = {
        f"Labels: {results['label_rule']}": results["label_rule"],
        "The data are synthetic.": results["synthetic"],
        f"budget={results['budget']} is smaller than the published recipe.": results["budget"] != "paper",
        "Only some of the protocol's folds were run.": results["partial"],
        f"This is a control: {control}.": control != "none",
        "The method adapted to the test subjects' unlabelled data.": results["adaptation"] != "none",
        "Each prediction draws on its whole trial, not on its window alone.": results["prediction_uses"] == "trial",
        "The encoder has seen labels beyond label_fraction.": results["extra_labels"],
        "Pretraining used labels.": results["pretraining_labels"] == "directly",
        "Pretraining saw the labels through the stimuli.": results["pretraining_labels"] == "through_stimuli",
        "The test stimuli were also trained on and predict the label, so recognising them is enough to score.": (
            results["stimuli_shared"] and results["stimulus_fixes_label"]
        ),
    }
    return (remark for remark, applies in remarks.items() if applies)
