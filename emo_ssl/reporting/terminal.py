"""What a run prints before and after training."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from emo_ssl.console import say, show
from emo_ssl.evaluation.results import Results
from emo_ssl.reporting.wording import BASELINE_NAMES, METRIC_NAMES, Note, choices, notes_of, percent
from emo_ssl.settings import TARGET

_AUTO_CHOICES = {
    "unseen": "subjects and stimuli",
    "subject_kfold": "subjects; the trials name too few shared stimuli to hold those out too",
    "trial_split": "stimuli; there are too few subjects to hold those out",
    "within_subject": "trials; there are too few subjects to hold those out",
}


def show_plan(header: Mapping[str, Any]) -> None:
    data = header["data"]
    say("{method} on {dataset_name}, {protocol}, budget={budget}, on {device}".format_map(header), style="bold")
    sources, encoder_only = header["sources"], header["config"]["encoder_only"]
    if not encoder_only:
        say(f"{_size(data)}, {len(data['electrodes'])} electrodes; classes: {', '.join(header['classes'])}")
        if data["unlabelled"]["windows"]:
            say(f"Without labels: {_size(data['unlabelled'])}")
    for name, source in sources.items():
        say(f"Pretraining on {name}: {_size(source)}, {source['unlabelled']['windows']:,} of them unlabelled")
        for note in () if encoder_only else source["notes"]:
            say(f"Note: {name}: {note}", style="yellow")
    if header["config"]["protocol"][TARGET].endswith(".Auto"):
        say(f"protocol=auto holds out {_AUTO_CHOICES[header['protocol']]}.")
    for note in data["notes"]:
        say(f"Note: {note}", style="yellow")
    _show_leaks(header)


def _size(counts: Mapping[str, int]) -> str:
    return "{subjects} subjects, {trials} trials, {windows:,} windows".format_map(counts)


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
    if all("calibration_gain" in level for level in levels):
        table.add_section()
        table.add_row("Uncalibrated accuracy", *(percent(level["uncalibrated_accuracy"]) for level in levels))
        gains = [level["calibration_gain"] for level in levels]
        table.add_row("Gain from calibration", *(percent(gain["accuracy"]) for gain in gains))
        table.add_row("  95 % interval", *(interval(gain["interval95"]) for gain in gains))
    table.add_section()
    for baseline, name in BASELINE_NAMES.items():
        if all(level["floors"][baseline] is not None for level in levels):
            table.add_row(name, *(percent(level["floors"][baseline]) for level in levels))
    show(table)
    _show_leaks(results)
    for remark in _remarks(Results.model_validate(results)):
        say(f"- {remark}")
    say(f"Results: {folder}")


def interval(bounds: list[float] | None) -> str:
    return " to ".join(map(percent, bounds)) if bounds else "-"


def _show_leaks(results: Mapping[str, Any]) -> None:
    if results["leaky"]:
        say(
            f"LEAKY: {'; '.join(results['leaky_reasons'])}. This is no measure of emotion recognition.",
            style="bold red",
        )


def _remarks(results: Results) -> Iterator[str]:
    if results.label_rule:
        yield f"Labels: {results.label_rule}"
    if results.validation_accuracy is not None:
        yield f"Validation accuracy per window: {percent(results.validation_accuracy)} %. Choose settings by it."
    for settings, folds in choices(results.folds).items():
        yield f"Chosen in {'fold' if folds.isdigit() else 'folds'} {folds}: {settings}"
    for note in notes_of(results):
        if note != Note.LEAKY:
            yield f"{note.word.capitalize()}: {note.meaning}."
    if results.pretraining_labels not in ("none", "unknown"):
        yield f"Pretraining saw the labels {results.pretraining_labels.replace('_', ' ')}."
