"""What `prepare` says about a dataset: its table of files, and the summary in the terminal."""

from collections import Counter
from collections.abc import Mapping, Sequence
from textwrap import shorten

import numpy as np
import pandas as pd
from rich import box
from rich.table import Table

from emo_ssl.console import console, say
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.quality import MIN_ELECTRODES, Neighbours, Quality, compare_readings
from emo_ssl.data.rejection import bad_electrodes, causes, losses
from emo_ssl.data.store import Store
from emo_ssl.dsp.electrodes import label
from emo_ssl.names import listing, natural_key

WARNING = "yellow"
MOST_SHOWN = 24  # files; of more, the worst
MOST_LISTED = 8  # faulty electrodes of each kind
MOST_CHARACTERS = 70  # in a cell; the table on disk has the rest
DECISIVE_MARGIN = 0.02  # of neighbour correlation, between two readings of the rows


def file_table(dataset: Dataset) -> pd.DataFrame:
    """One row per file, indexed by its name."""

    def counted(counts: Counter[str]) -> str:
        return ", ".join(f"{name} ({counts[name]})" for name in sorted(counts, key=natural_key))

    rows = {}
    for name, own in trial_table(dataset).groupby("source", sort=False):
        labelled, used = own[own["code"] >= 0], own[(own["code"] >= 0) | own["unlabelled"]]
        rows[name] = {
            "subject": listing(own["subject"].unique()),
            "markers": counted(sum(map(Counter, own["markers"]), Counter())),
            "trials": len(own),
            "classes": counted(Counter(dataset.task.classes[code] for code in labelled["code"])),
            "unlabelled": own["unlabelled"].sum(),
            "bad_electrodes": bad_electrodes(own, len(dataset.task.electrodes)),
            "n_bad_electrodes": len(set().union(*own["bad_electrodes"])),
            "windows": used["windows"].sum(),
            "rejected_percent": round(100 * used["lost"].sum() / max(1, used["windows"].sum()), 1),
            "rejected_for": causes(used),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("file")


def worst(files: pd.DataFrame) -> pd.DataFrame:
    """All the files if they are few. Otherwise those that lost most, or have an unusual number of trials."""
    if len(files) <= MOST_SHOWN:
        return files
    ranked = files.assign(unusual=(files["trials"] - files["trials"].median()).abs())
    return ranked.sort_values(["rejected_percent", "unusual", "n_bad_electrodes"], ascending=False, kind="stable").head(
        MOST_SHOWN
    )


def trial_table(dataset: Dataset) -> pd.DataFrame:
    return losses(dataset.all_windows).assign(code=dataset.trial_codes, unlabelled=dataset.is_unlabelled)


def show_contents(name: str, dataset: Dataset, files: pd.DataFrame) -> None:
    _show_size(name, dataset)
    _show_files(files)
    if dataset.task.classes:
        _show_classes(dataset)
    _show_skipped(dataset)
    if dataset.windows.store.preprocessing.ica:
        _show_removed(dataset.windows.store)


def show_quality(store: Store, quality: Quality, readings: Mapping[str, Sequence[str | None]]) -> None:
    _show_faults(store, quality)
    _show_neighbours(Neighbours.of(quality.correlation, store.electrodes))
    _show_readings(compare_readings(quality.correlation, readings))


def _show_size(name: str, dataset: Dataset) -> None:
    store = dataset.windows.store
    settings, seconds = store.preprocessing, store.trials["n_rows"] * store.preprocessing.seconds_per_row
    counts = {unit: len(np.unique(store.codes[unit])) for unit in ("subject", "session")}
    lengths = " to ".join(dict.fromkeys(f"{length:.0f}" for length in (seconds.min(), seconds.max())))
    content = f"DE in {_count(len(settings.bands), 'band')}" if settings.features == "de" else f"{settings.rate:g} Hz"
    say(
        f"{name}: {_count(counts['subject'], 'subject')}, {_count(counts['session'], 'session')}, "
        f"{_count(len(seconds), 'trial')} of {lengths} s, {seconds.sum() / 3600:.2f} hours",
        style="bold",
    )
    say(f"{_count(len(store.electrodes), 'electrode')}, {content}, {store.rows.nbytes / 1e6:,.1f} MB")


def _show_files(files: pd.DataFrame) -> None:
    shown = worst(files)
    cells = {
        "file": shown.index,
        "trials": shown["trials"].astype(str),
        "bad electrodes": [shorten(text, MOST_CHARACTERS, placeholder=" ...") for text in shown["bad_electrodes"]],
        "rejected": [f"{share:.1f} %" for share in shown["rejected_percent"]],
    }
    cells = {heading: column for heading, column in cells.items() if any(column)}
    table = Table(box=box.SIMPLE_HEAD)
    for heading in cells:
        table.add_column(heading, justify="right" if heading in ("trials", "rejected") else "left", overflow="fold")
    table.columns[0].no_wrap = max(map(len, shown.index)) <= 32
    for row in zip(*cells.values(), strict=True):
        table.add_row(*row)
    console.print(table)
    for markers, alike in shown[shown["markers"] != ""].groupby("markers", sort=False):
        where = "each file" if len(alike) == len(files) > 1 else listing(alike.index, 3)
        say(f"Markers in {where}: {shorten(str(markers), 4 * MOST_CHARACTERS, placeholder=' ...')}")
    if len(shown) < len(files):
        say(
            f"These are the {len(shown)} worst of {len(files):,} files. In all, "
            f"{files['n_bad_electrodes'].gt(0).sum():,} have bad electrodes and "
            f"{files['rejected_for'].ne('').sum():,} have rejected windows."
        )


def _show_classes(dataset: Dataset) -> None:
    windows = dataset.windows
    table = Table("class", box=box.SIMPLE_HEAD)
    for heading in ("subjects", "trials", f"windows of {windows.store.preprocessing.window_s:g} s", "%", "rejected"):
        table.add_column(heading, justify="right")
    for code, name in enumerate(dataset.task.classes):
        own = windows[windows.label == code]
        counts = (len(np.unique(own.code("subject"))), len(np.unique(own.trial)), len(own))
        table.add_row(
            name,
            *(f"{count:,}" for count in counts),
            f"{100 * len(own) / max(1, len(windows)):.1f}",
            f"{dataset.bad_data[name]['windows_rejected']:,}",
        )
    console.print(table)
    if dataset.label_rule:
        say(f"Labels: {dataset.label_rule}")


def _show_skipped(dataset: Dataset) -> None:
    if n_unlabelled := dataset.is_unlabelled.sum():
        subjects = np.unique(dataset.unlabelled.code("subject"))
        n_untested = len(np.setdiff1d(subjects, dataset.windows.code("subject")))
        say(
            f"Unlabelled: {_count(n_unlabelled, 'trial')} with {_count(len(dataset.unlabelled), 'window')}, from "
            f"{_count(len(subjects), 'subject')} ({n_untested} with no label at all), for pretraining and adaptation"
        )
    if n_skipped := int(np.sum(dataset.trial_codes < 0) - n_unlabelled):
        say(f"Skipped: {_count(n_skipped, 'trial')} with no class under this target")
    for note in dataset.notes:
        say(f"Note: {note}", style=WARNING)


def _show_removed(store: Store) -> None:
    removed = store.trials["removed"]
    kinds = Counter(kind for trial in removed for kind in trial)
    say(
        f"ICA removed {kinds['eye']:,} eye and {kinds['muscle']:,} muscle components, "
        f"from {removed.map(bool).sum():,} of {_count(len(removed), 'trial')}"
    )


def _show_faults(store: Store, quality: Quality) -> None:
    for fault, found in quality.faults.items():
        n_trials = found.sum(axis=0)
        faulty = np.argsort(-n_trials, kind="stable")[: np.count_nonzero(n_trials)]
        most = found.sum(axis=1).max()
        spread = f" different ones, at most {most} in a trial" if most < len(faulty) else ""
        say(f"{fault.title()} electrodes: {len(faulty) or 'none'}{spread}", style=WARNING if len(faulty) else None)
        for electrode in faulty[:MOST_LISTED]:
            subjects = store.trials["subject"][found[:, electrode]].unique()
            say(
                f"  {label(store.electrodes[electrode])} in {_count(n_trials[electrode], 'trial')} "
                f"of subject{'s' * (len(subjects) > 1)} {listing(subjects)}"
            )
        if len(faulty) > MOST_LISTED:
            say(f"  and {listing(label(store.electrodes[electrode]) for electrode in faulty[MOST_LISTED:])}")


def _show_neighbours(neighbours: Neighbours | None) -> None:
    if neighbours is None:
        say(f"Neighbour check: not made, since it needs {MIN_ELECTRODES} electrodes that vary within a trial")
        return
    finding = f"Neighbour check: neighbouring electrodes correlate at {neighbours.nearest.mean():.2f}"
    remedy = "The rows may be in another order than their names say, or the files may not hold EEG."
    if not neighbours.are_related:
        say(f"{finding}, too little for EEG. {remedy}", style=WARNING)
    elif neighbours.strays:
        say(f"{finding}, but these resemble distant ones more: {listing(neighbours.strays)}. {remedy}", style=WARNING)
    else:
        say(f"{finding}, and none is out of place")


def _show_readings(correlations: Mapping[str, float]) -> None:
    """The current reading of the rows comes first."""
    if len(correlations) < 2:
        return
    for reading, correlation in correlations.items():
        say(f"  {correlation:.2f} with {reading}")
    best, second, *_ = sorted(correlations, key=correlations.__getitem__, reverse=True)
    if correlations[best] - correlations[second] < DECISIVE_MARGIN:
        say("  These data do not tell the readings apart.", style=WARNING)
    elif best == next(iter(correlations)):
        say(f"  The data support the current setting, {best}.")
    else:
        say(f"  The data contradict the current setting. Use {best}.", style="bold red")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (int(number) != 1)}"
