"""Whatever a model is called on, as trials on its own cap. Samples are read one trial at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from emo_ssl.dsp.electrodes import canonical_name, labels
from emo_ssl.dsp.screening import MOST_INTERPOLATED, Span
from emo_ssl.errors import UserError
from emo_ssl.inference.card import Card
from emo_ssl.names import listing
from emo_ssl.readers.base import Reading
from emo_ssl.readers.bids_files import open_recording
from emo_ssl.readers.formats.headsets import is_headset_export
from emo_ssl.readers.manifest_rows import REQUIRED, read_entries, trials_of
from emo_ssl.readers.markers import TrialKind, cut_at_markers, read_markers
from emo_ssl.readers.recordings import Marker, Recording, excerpt, pauses_within
from emo_ssl.readers.tables import read_table

LONGEST_WHOLE = 1.5  # a recording up to this many of the longest training trial is one trial
_TABLES = (".csv", ".tsv", ".txt", ".xls", ".xlsx")

Cut = Literal["whole", "stretches", "annotations", "markers"]


@dataclass(frozen=True)
class NewTrial:
    recording: str
    read: Callable[[], dict[str, Any]]  # a Trial's fields on the card's electrodes, as `excerpt` gives them
    sfreq: float
    source: str  # the recording, or for an epoch the one that it was cut from
    span_s: tuple[float, float] = (0, 0)  # within the source
    start_s: float = 0.0  # within the recording
    is_stretch: bool = False  # cut from a longer recording, so that it has no beginning or end to crop
    subject: str = ""
    session: str = ""
    label: str = ""  # what a table or an annotation calls it
    marker: str = ""  # at which it was cut
    has_baseline: bool = False  # in its own recording
    baseline: "NewTrial | None" = None  # given apart
    paused_s: Callable[[float], float] = lambda offset_s: 0  # how long the recording had been paused by then
    electrodes: tuple[str, ...] = ()  # those that `read` gives

    def as_baseline(self) -> dict[str, Any]:
        """The fields of another Trial that make this one its baseline."""
        rest = self.read()
        return {"baseline": rest["signal"], "baseline_sfreq": rest["sfreq"], "baseline_context": rest["context"]}


def reading_of(montage: str | Path | None, channels: Sequence[str] | None, unit: str | None, sfreq: Any) -> Reading:
    try:
        return Reading.model_validate(
            {"montage": montage and str(montage), "channels": channels, "unit": unit, "sfreq": sfreq}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(f"{problem['loc'][0]}={problem['input']} is not valid. {problem['msg']}.") from error


def trials_in(
    data: Any,
    card: Card,
    reading: Reading,
    *,
    electrodes: Sequence[str] | None,
    baseline: Any,
    annotations: bool,
    markers: str | Path | None,
) -> list[NewTrial]:
    """The arguments are those of a model's call."""
    if card.takes_ready_made_de:
        return list(_feature_trials(data, card, electrodes))
    if annotations and markers:
        raise UserError("Trials are cut either at annotations or at a table's markers. Leave one of the two out.")
    opener = _Opener(card, reading, electrodes, read_markers(Path(markers).expanduser()) if markers else [])
    trials = list(opener.trials(data, "markers" if markers else "annotations" if annotations else "stretches"))
    if not trials:
        raise UserError("There is nothing to score: no recording or epoch was given.")
    if card.preprocessing.baseline != "none" and (baseline is not None or not all(t.has_baseline for t in trials)):
        rests = [] if baseline is None else list(opener.trials(baseline, "whole"))
        if len(rests) not in (1, len(trials)):
            raise UserError(
                f"This model was trained with a baseline ({card.preprocessing.baseline}). Give one resting "
                f"recording, or one for each of the {len(trials)} trials, with --baseline or baseline=; "
                "or give the table of trials or markers a baseline_s."
            )
        trials = [replace(trial, baseline=rests[n % len(rests)]) for n, trial in enumerate(trials)]
    return trials


def resting_trials(baseline: Any, card: Card, reading: Reading) -> list[NewTrial]:
    return list(_Opener(card, reading, None, []).trials(baseline, "whole"))


class _Opener:
    def __init__(self, card: Card, reading: Reading, electrodes: Sequence[str] | None, kinds: list[TrialKind]) -> None:
        self.card, self.electrodes, self.kinds, self.sfreq = card, electrodes, kinds, reading.sfreq
        self._takes_any_cap = card.is_encoder  # as in pretraining; a call's first recording sets it
        # Where arrays are given the rate is theirs, and a file beside them keeps its own.
        self.reading = reading if electrodes is None else reading.model_copy(update={"sfreq": None})

    def trials(self, data: Any, cut: Cut, name: str = "recording") -> Iterator[NewTrial]:
        import mne

        if isinstance(data, str | Path):
            path = Path(data).expanduser()
            if not path.exists() and not path.is_symlink():
                raise UserError(f"{path} does not exist. Check the path.")
            is_manifest = path.suffix.lower() in _TABLES and not is_headset_export(path)
            yield from self._listed(path, cut) if is_manifest else self._cut(self._open(path), cut)
        elif isinstance(data, mne.io.BaseRaw):
            yield from self._cut(self._open(Path(name), data), cut)
        elif isinstance(data, mne.BaseEpochs):
            yield from self._epochs(data, cut, name)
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

    def _epochs(self, epochs: Any, cut: Cut, name: str) -> Iterator[NewTrial]:
        import mne

        signals, labels = epochs.get_data(verbose="error"), {code: text for text, code in epochs.event_id.items()}
        for number, (signal, (sample, _, code)) in enumerate(zip(signals, epochs.events, strict=True), 1):
            for trial in self.trials(mne.io.RawArray(signal, epochs.info, verbose="error"), cut, f"epoch {number}"):
                start_s, stop_s = np.add(trial.span_s, sample / trial.sfreq)
                # Epochs that were made from arrays have no times of their own.
                source = trial.source if isinstance(epochs, mne.EpochsArray) else name
                yield replace(trial, source=source, span_s=(start_s, stop_s), label=labels[code])

    def _open(self, path: Path, raw: Any = None) -> Recording:
        how = self.reading, self.card.electrodes, [kind.marker for kind in self.kinds]
        return self._on_cap(open_recording(path, *how) if raw is None else Recording(path, raw, *how))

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
        return mne.io.RawArray(
            np.multiply(array, 1 if self.reading.unit else 1e-6, dtype=np.float64), info, verbose="error"
        )

    def _listed(self, manifest: Path, cut: Cut) -> Iterator[NewTrial]:
        opened = cache(self._open)
        for row in read_entries(read_table(manifest, REQUIRED)):
            recording = opened(row.file)
            for placed in trials_of(recording, row, self.kinds if cut == "markers" else ()):
                trial = _trial(self.card, recording, placed.span, placed.baseline, placed.entry.annotations)
                yield replace(trial, recording=row.shown_as, subject=row.subject, session=row.session)

    def _cut(self, recording: Recording, cut: Cut) -> Iterator[NewTrial]:
        card = self.card
        if cut == "markers":
            for marked in cut_at_markers(recording, self.kinds):
                yield _trial(card, recording, marked.span, marked.baseline, marked.kind.annotations)
        elif cut == "annotations":
            yield from (
                _trial(card, recording, mark[1:], None, {"label": mark.text}) for mark in _annotated(card, recording)
            )
        elif cut == "stretches":
            for start, stop in recording.epochs():
                if (stop - start) / recording.sfreq > LONGEST_WHOLE * card.longest_trial_s:
                    spans = _stretches(card, (start, stop), recording.sfreq)
                    yield from (replace(_trial(card, recording, span), is_stretch=True) for span in spans)
                else:
                    yield _trial(card, recording, (start, stop))
        else:
            yield _trial(card, recording, (0, recording.n_samples))

    def _on_cap(self, recording: Recording) -> Recording:
        """Refuse another cap before any sample is read. A few absent electrodes are interpolated as bad ones are."""
        if self._takes_any_cap and not {*self.card.electrodes} <= {*recording.electrodes}:
            self.card = self.card.model_copy(update={"electrodes": tuple(recording.electrodes)})
        self._takes_any_cap = False
        require_cap(self.card, recording.electrodes, recording.path)
        return recording


def require_cap(card: Card, electrodes: Collection[str], name: object) -> None:
    missing = [wanted for wanted in card.electrodes if wanted not in electrodes]
    if len(missing) > (most := int(MOST_INTERPOLATED * len(card.electrodes))):
        raise UserError(
            f"{name} lacks {len(missing)} of the model's {len(card.electrodes)} electrodes "
            f"({listing(labels(missing))}); at most {most} can be interpolated. Train or fine-tune on this cap."
        )


def _trial(
    card: Card, recording: Recording, span: Span, baseline: Span | None = None, cells: Mapping[str, str] | None = None
) -> NewTrial:
    """`cells` are what the tables say of it."""
    cells = cells or {}

    is_on_clock = bool(pauses_within(recording, span))  # then an offset counts the trial's own pauses already

    def paused_s(offset_s: float) -> float:
        sample = span[0] + (0 if is_on_clock else round(offset_s * recording.sfreq))
        return recording.seconds_at(sample) - sample / recording.sfreq

    return NewTrial(
        str(recording.path),
        partial(excerpt, recording, card.electrodes, span, baseline, card.preprocessing.context_s or 0),
        recording.sfreq,
        str(recording.path),
        (span[0] / recording.sfreq, span[1] / recording.sfreq),
        span[0] / recording.sfreq,
        label=cells.get("label") or cells.get("stimulus", ""),
        marker=cells.get("marker", ""),
        has_baseline=baseline is not None,
        paused_s=paused_s,
        electrodes=card.electrodes,
    )


def _stretches(card: Card, span: Span, sfreq: float) -> list[Span]:
    """Whole numbers of windows, as long as the training trials."""
    seconds, window_s = (span[1] - span[0]) / sfreq, card.preprocessing.window_s
    stretch_s = max(1, round(card.trial_s / window_s)) * window_s
    n_stretches = max(1, round(seconds // window_s * window_s / stretch_s))  # the last takes what is left over
    starts = [span[0] + round(n * stretch_s * sfreq) for n in range(n_stretches)]
    return list(pairwise([*starts, span[1]]))


def _annotated(card: Card, recording: Recording) -> list[Marker]:
    window = round(card.preprocessing.window_s * recording.sfreq)
    marks = [mark for mark in recording.markers() if mark.stop - mark.start >= window]
    if not marks:
        raise UserError(
            f"{recording.path} has no annotation that lasts {card.preprocessing.window_s:g} s or more. "
            "Score it whole, or say how long its trials last with --markers or a manifest."
        )
    return marks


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
        yield NewTrial(f"recording {number}", partial(dict, signal=features[rows], sfreq=rate), rate, str(number))
