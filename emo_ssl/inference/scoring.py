"""New trials through a model: the training's preprocessing, then its network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, starmap
from tempfile import TemporaryFile

import numpy as np
import pandas as pd

from emo_ssl.console import progress
from emo_ssl.data.alignment import align
from emo_ssl.data.building import Record, append_trials, prepare_trial
from emo_ssl.data.passband import Bandwidth, used_hz
from emo_ssl.data.quality import NOISY_RATIO, are_noisy
from emo_ssl.data.rejection import bad_electrodes, causes, losses
from emo_ssl.data.store import Store
from emo_ssl.data.windows import Windows
from emo_ssl.dsp.electrodes import labels
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.dsp.screening import MOST_INTERPOLATED
from emo_ssl.errors import UserError
from emo_ssl.evaluation.results import by_trial, probability_columns
from emo_ssl.inference.adaptation import check_adaptation
from emo_ssl.inference.card import Card
from emo_ssl.inference.inputs import NewTrial
from emo_ssl.inference.network import Network
from emo_ssl.names import listing
from emo_ssl.readers.base import Trial

MOST_AMPLITUDE_RATIO = 50  # to the training signals, either way; a wrong unit is off by 1,000 or more


@dataclass(frozen=True)
class Prediction:
    windows: pd.DataFrame  # per window: recording, a manifest's subject and session, trial, start_s, predicted, p_*
    summary: pd.DataFrame  # one row per recording or marked trial, from the mean of its windows' probabilities
    embeddings: np.ndarray | None  # (windows, features), on request
    notes: tuple[str, ...]

    @property
    def probabilities(self) -> np.ndarray:
        """(windows, classes)"""
        if "predicted" not in self.windows:
            raise UserError("An encoder has no classes, and so no probabilities. Use .embeddings.")
        return self.windows.filter(regex="^p_").to_numpy()


def windows_of(card: Card, trials: Sequence[NewTrial]) -> tuple[Windows, pd.Series, list[str]]:
    """The good windows, unaligned and on the network's cap; the good seconds of each trial that has any; and notes."""
    windows = Windows.cut(card.on_network_cap(_store_of(trials, card)), np.zeros(len(trials)))
    counted = losses(windows)
    usable = counted.query("lost < windows")
    if usable.empty:
        raise UserError(
            f"No window is left of {listing(counted['source'].unique(), 3)}, because of {causes(counted)}. At most "
            f"{int(MOST_INTERPOLATED * len(card.electrodes))} of the model's {len(card.electrodes)} electrodes can be "
            "interpolated. Check the recording, or train a model on its good electrodes (data.electrodes)."
        )
    notes = list(_notes_on_bad_data(counted))
    for recording, own in usable.groupby("source", sort=False):
        if problem := amplitude_problem(own["swing"].median(), card):
            raise UserError(
                f"{recording} {problem}. Arrays must be in microvolts and MNE objects in volts; "
                "a file's header must name its unit."
            )
        notes += _require_band(str(recording), own, card)
        notes += _notes_on_noise(str(recording), own, card)
    return windows, usable["seconds"] * (1 - usable["lost"] / usable["windows"]), notes


def score(card: Card, network: Network, trials: Sequence[NewTrial], *, embeddings: bool) -> Prediction:
    windows, good_s, notes = windows_of(card, trials)
    notes += check_adaptation(card, [trials[n] for n in good_s.index], good_s.tolist())
    if not card.calibration:
        windows = replace(windows, store=align(windows.store, card.alignment))
    inputs = network.inputs(windows[np.argsort(windows.code("session"), kind="stable")]).in_store_order()
    probabilities, embedded = (
        network.probabilities_and_embeddings(inputs) if embeddings else (network.probabilities(inputs), None)
    )

    names = ["recording", "subject", "session"] if any(trial.subject for trial in trials) else ["recording"]
    marked = ["marker"] if all(trial.marker for trial in trials) else []
    given = pd.DataFrame({name: [getattr(trial, name) for trial in trials] for name in (*names, *marked)})
    given.insert(len(names), "trial", given.groupby("recording").cumcount() + 1)
    placed = zip(map(trials.__getitem__, inputs.trial), inputs.table()["start_s"], strict=True)
    start_s = [trial.start_s + offset_s + trial.paused_s(offset_s) for trial, offset_s in placed]
    table = given.iloc[inputs.trial].reset_index(drop=True).assign(start_s=np.round(start_s, 6))
    names = list(given) if marked else names  # the mean over a recording's different films would say nothing
    if card.is_encoder:
        summary = table[names].drop_duplicates(ignore_index=True)
        notes += windows.store.notes
    else:
        table = table.join(probability_columns(probabilities, card.classes))
        summary = by_trial(table, card.classes, names)
    # Where windows overlap, each counts up to the start of the next.
    to_next_s = -table.groupby([*dict.fromkeys([*names, "trial"])])["start_s"].diff(-1)
    seconds = to_next_s.fillna(np.inf).clip(upper=card.preprocessing.window_s).round(5)
    summary.insert(
        len(names), "seconds", table.assign(seconds=seconds).groupby(names, sort=False)["seconds"].sum().array
    )
    if card.origin.get("leaky"):
        notes = [*notes, "This model comes from a leaky run, whose score says nothing about new recordings."]
    return Prediction(table, summary, embedded, tuple(notes))


def _store_of(trials: Sequence[NewTrial], card: Card) -> Store:
    def read(number: int, new: NewTrial) -> Trial:
        trial = Trial(new.subject, new.session, number, None, {}, **new.read())
        return replace(trial, **new.baseline.as_baseline()) if new.baseline else trial

    def prepare(trial: Trial) -> tuple[np.ndarray, Record]:
        new = trials[trial.number - 1]
        try:
            return prepare_trial(trial, _settings_for(new, card.preprocessing), card.electrodes, new.recording)
        except UserError as error:
            place = f" from {new.start_s:g} s" if new.start_s else ""
            raise UserError(f"{new.recording}{place}: {error}") from error

    records = []
    with TemporaryFile() as rows, progress("preprocessing", len(trials)) as advance:  # hours need not fit in memory
        for record in append_trials(prepare, starmap(read, enumerate(trials, 1)), rows):
            records.append(record)
            advance()
        rows.flush()
        mapped = np.asarray(np.memmap(rows, np.float32, "r")).reshape(-1, len(card.electrodes))
    return Store.of(mapped, records, card.electrodes, card.preprocessing)


def _settings_for(trial: NewTrial, trained: Preprocessing) -> Preprocessing:
    require_rate(trial.sfreq, trained)
    return trained.model_copy(update={"crop": None}) if trial.is_stretch else trained


def require_rate(sfreq: float, trained: Preprocessing) -> None:
    low, high = used_hz(trained)
    if sfreq < trained.rate and sfreq / 2 <= high:
        raise UserError(
            f"at {sfreq:g} Hz it lacks frequencies that the model uses ({low:g}-{high:g} Hz). Record at over "
            f"{2 * high:g} Hz, or train a model whose preprocessing.band ends below {sfreq / 2:g} Hz."
        )


def _notes_on_bad_data(trials: pd.DataFrame) -> Iterator[str]:
    for recording, own in trials.groupby("source", sort=False):
        if repaired := bad_electrodes(own.query("lost < windows"), 40):
            yield f"{recording}: interpolated {repaired} from the other electrodes."
        if lost := own["lost"].sum():
            yield f"{recording}: left out {lost:,} of {own['windows'].sum():,} windows, for {causes(own)}."


def _notes_on_noise(recording: str, trials: pd.DataFrame, card: Card) -> Iterator[str]:
    if card.takes_ready_made_de:
        return
    is_noisy = are_noisy(np.array(trials["amplitudes"].tolist())).T
    if noisy := labels(compress(card.electrodes, map(any, is_noisy))):
        yield (
            f"{recording}: noisy electrodes, at over {NOISY_RATIO:g} times the median amplitude, were used as they "
            f"are: {listing(noisy)}. Mark them as bad to have them interpolated."
        )


def _require_band(recording: str, trials: pd.DataFrame, card: Card) -> list[str]:
    """An older model gives a note instead, since its own training files may have been filtered just as much."""
    shortfall = (card.bandwidth or Bandwidth.assumed(card.preprocessing)).shortfall(trials)
    if shortfall and card.bandwidth:
        raise UserError(
            f"{recording} {shortfall}. Use the recording as it was before filtering, "
            "or train a model with a narrower preprocessing.band."
        )
    return (
        [f"{recording} {shortfall}. Unless the training files did too, the answer is unreliable."] if shortfall else []
    )


def amplitude_problem(swing: float, card: Card) -> str | None:
    ratio = swing / card.swing_microvolts if card.swing_microvolts else 1
    if 1 / MOST_AMPLITUDE_RATIO <= ratio <= MOST_AMPLITUDE_RATIO:
        return None
    return f"has {ratio:.2g} times the amplitude of the training signals, so it is flat or its unit is wrong"
