"""Whatever a model is called on, as trials on its own cap. Samples are read one trial at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from emo_ssl.dsp.electrodes import canonical_name, labels
from emo_ssl.dsp.screening import MOST_INTERPOLATED
from emo_ssl.errors import UserError
from emo_ssl.inference.card import Card
from emo_ssl.names import listing
from emo_ssl.readers.excerpts import excerpt
from emo_ssl.readers.manifest_rows import REQUIRED, read_entries, stretch_of
from emo_ssl.readers.recordings import Recording, Span
from emo_ssl.readers.tables import read_table

LONGEST_WHOLE = 1.5  # a recording up to this many of the longest training trial is one trial
_TABLES = (".csv", ".tsv", ".xls", ".xlsx")

Cut = Literal["whole", "stretches", "annotations"]


@dataclass(frozen=True)
class NewTrial:
    recording: str
    read: Callable[[], dict[str, Any]]  # a Trial's fields on the card's electrodes, as `excerpt` gives them
    sfreq: float
    start_s: float = 0.0  # within the recording
    is_stretch: bool = False  # cut from a longer recording, so that it has no beginning or end to crop
    subject: str = ""
    session: str = ""
    label: str | None = None  # where a manifest gives one
    baseline: "NewTrial | None" = None


def trials_in(
    data: Any, card: Card, electrodes: Sequence[str] | None, sfreq: float | None, baseline: Any, annotations: bool
) -> tuple[list[NewTrial], list[str]]:
    """The trials, and notes on how they were obtained. The arguments are those of a model's call."""
    if card.takes_ready_made_de:
        return list(_feature_trials(data, card, electrodes)), []
    opener = _Opener(card, electrodes, sfreq)
    trials = list(opener.trials(data, "annotations" if annotations else "stretches"))
    if not trials:
        raise UserError("There is nothing to score: no recording or epoch was given.")
    if card.preprocessing.baseline != "none":
        rests = [] if baseline is None else list(opener.trials(baseline, "whole"))
        if len(rests) not in (1, len(trials)):
            raise UserError(
                f"This model was trained with a baseline ({card.preprocessing.baseline}). Give one resting "
                f"recording, or one for each of the {len(trials)} trials, with --baseline or baseline=."
            )
        trials = [replace(trial, baseline=rests[n % len(rests)]) for n, trial in enumerate(trials)]
    return trials, []


class _Opener:
    def __init__(self, card: Card, electrodes: Sequence[str] | None, sfreq: float | None) -> None:
        self.card, self.electrodes, self.sfreq = card, electrodes, sfreq

    def trials(self, data: Any, cut: Cut, name: str = "recording") -> Iterator[NewTrial]:
        import mne

        if isinstance(data, str | Path):
            path = Path(data).expanduser()
            if not path.exists():
                raise UserError(f"{path} does not exist. Check the path.")
            yield from self._listed(path) if path.suffix.lower() in _TABLES else self._cut(self._open(path), cut)
        elif isinstance(data, mne.io.BaseRaw):
            yield from self._cut(self._open(Path(name), data), cut)
        elif isinstance(data, mne.BaseEpochs):
            for number, epoch in enumerate(data.get_data(verbose="error"), 1):
                yield from self.trials(mne.io.RawArray(epoch, data.info, verbose="error"), cut, f"epoch {number}")
        elif isinstance(data, np.ndarray) and data.ndim == 2:
            yield from self.trials(self._as_raw(data), cut, name)
        elif isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim == 3):
            for number, item in enumerate(data, 1):
                yield from self.trials(item, cut, f"{name} {number}")
        else:
            raise UserError(
                f"Cannot score this {type(data).__name__}. Give an mne Raw or Epochs, a path, "
                "an array of ([trials,] electrodes, samples), or a list of these."
            )

    def _open(self, path: Path, raw: Any = None) -> Recording:
        return Recording(path, raw, cap=self.card.electrodes)

    def _as_raw(self, array: np.ndarray) -> Any:
        import mne

        if self.electrodes is None or not self.sfreq:
            raise UserError("An array needs electrodes=[...], the name of each row, and sfreq= in Hz.")
        if len(self.electrodes) != len(array):
            raise UserError(
                f"The array is {array.shape}, but {len(self.electrodes)} electrodes are named. "
                "It must be (electrodes, samples)."
            )
        info = mne.create_info(list(self.electrodes), self.sfreq, "eeg")
        return mne.io.RawArray(np.multiply(array, 1e-6, dtype=np.float64), info, verbose="error")

    def _listed(self, manifest: Path) -> Iterator[NewTrial]:
        for entry in read_entries(read_table(manifest, REQUIRED)):
            recording = self._open(entry.file)
            trial = _trial(self.card, self._on_cap(recording), stretch_of(recording, entry))
            label = entry.annotations.get("label")
            yield replace(trial, recording=entry.shown_as, subject=entry.subject, session=entry.session, label=label)

    def _cut(self, recording: Recording, cut: Cut) -> Iterator[NewTrial]:
        recording, card = self._on_cap(recording), self.card
        if cut == "annotations":
            yield from (_trial(card, recording, span) for span in _annotated(card, recording))
        elif cut == "stretches" and recording.n_samples / recording.sfreq > LONGEST_WHOLE * card.longest_trial_s:
            yield from (replace(_trial(card, recording, span), is_stretch=True) for span in _stretches(card, recording))
        else:
            yield _trial(card, recording, (0, recording.n_samples))

    def _on_cap(self, recording: Recording) -> Recording:
        """Refuse another cap before any sample is read. A few absent electrodes are interpolated as bad ones are."""
        wanted = self.card.electrodes
        missing = [name for name in wanted if name not in recording.electrodes]
        if len(missing) > (most := int(MOST_INTERPOLATED * len(wanted))):
            raise UserError(
                f"{recording.path} lacks {len(missing)} of the model's {len(wanted)} electrodes "
                f"({listing(labels(missing))}); at most {most} can be interpolated. Train or fine-tune on this cap."
            )
        return recording


def _trial(card: Card, recording: Recording, span: Span, baseline: Span | None = None) -> NewTrial:
    read = partial(excerpt, recording, card.electrodes, span, baseline, card.preprocessing.context_s or 0)
    return NewTrial(str(recording.path), read, recording.sfreq, span[0] / recording.sfreq)


def _stretches(card: Card, recording: Recording) -> list[Span]:
    """Whole numbers of windows, as long as the training trials."""
    seconds, window_s = recording.n_samples / recording.sfreq, card.preprocessing.window_s
    stretch_s = max(1, round(card.trial_s / window_s)) * window_s
    n_stretches = max(1, round(seconds // window_s * window_s / stretch_s))  # the last takes what is left over
    starts = [round(n * stretch_s * recording.sfreq) for n in range(n_stretches)]
    return list(pairwise([*starts, recording.n_samples]))


def _annotated(card: Card, recording: Recording) -> list[Span]:
    window = round(card.preprocessing.window_s * recording.sfreq)
    spans = [(start, stop) for _, start, stop in recording.markers() if stop - start >= window]
    if not spans:
        raise UserError(
            f"{recording.path} has no annotation that lasts {card.preprocessing.window_s:g} s or more. "
            "Score it whole, or list its trials in a manifest."
        )
    return spans


def _feature_trials(data: Any, card: Card, electrodes: Sequence[str] | None) -> Iterator[NewTrial]:
    names = [canonical_name(name) for name in electrodes or ()]
    for number, features in enumerate(data if isinstance(data, list | tuple) else [data], 1):
        shape = (len(names), len(card.preprocessing.bands))
        if not isinstance(features, np.ndarray) or features.shape[::2] != shape or set(card.electrodes) - set(names):
            raise UserError(
                "This model was trained on a dataset's ready-made DE features, which no recording reproduces. Call it "
                f"from Python on such arrays, (electrodes, steps, {shape[1]} bands) with electrodes=, "
                "or train on signals."
            )
        rows = [names.index(name) for name in card.electrodes]
        rate = card.preprocessing.rate
        yield NewTrial(f"recording {number}", partial(dict, signal=features[rows], sfreq=rate), rate)
