"""The last seconds of a stream, and their newest window as the offline pipeline prepares it."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from math import ceil

import numpy as np
import pandas as pd

from emo_ssl.data.building import prepare_trial
from emo_ssl.data.quality import are_noisy
from emo_ssl.data.store import Store
from emo_ssl.data.windows import Windows
from emo_ssl.dsp.electrodes import label, labels
from emo_ssl.dsp.levels import swing
from emo_ssl.dsp.screening import MOST_INTERPOLATED, Context, screen
from emo_ssl.inference.card import Card
from emo_ssl.inference.scoring import amplitude_problem
from emo_ssl.names import listing
from emo_ssl.readers.base import Trial
from emo_ssl.readers.formats.clock import stamped_clock, stamped_rate

LEAD_S = 3  # before what is scored, for the filters to settle on
SCALING_S, ICA_S = 10, 30  # at most so much stands in for the whole trial
RATE_TOLERANCE = 0.1
CORRUPT_MICROVOLTS = 1e15  # no wrong unit gives so much, and its square would overflow
N_SPECTRA = 20  # the latest, by whose median the band is judged
FILLING = "waiting for a whole window"


@dataclass(frozen=True)
class Latest:
    """The newest window, or why it cannot be trusted."""

    window: Windows | None = None
    problem: str = ""
    electrodes: Mapping[str, str] = field(default_factory=dict)  # those in poor shape, each with its fault


class Buffer:
    def __init__(self, card: Card, electrodes: Sequence[str], sfreq: float, rest: Mapping[str, object]) -> None:
        """`electrodes` name the rows of what is added; `rest` are a Trial's baseline fields."""
        self.card, self.sfreq, self.rest, settings = card, sfreq, rest, card.preprocessing
        self.absent = tuple(name for name in card.electrodes if name not in electrodes)
        self.spare = [name for name in electrodes if name not in card.electrodes]
        self.rows = [[*card.electrodes, *self.spare].index(name) for name in electrodes]
        whole_s = ICA_S if settings.ica else SCALING_S if settings.uses_whole_trial else 0
        n_strides = max(0, settings.n_windows(round(min(card.trial_s, whole_s) * settings.rate)) - 1)
        self.trial_rows = settings.window_samples + n_strides * settings.stride_samples
        self.n_window = ceil(settings.window_samples / settings.rate * sfreq - 1e-6)
        self.n_kept = ceil((self.trial_rows / settings.rate + LEAD_S) * sfreq)
        self.signal = np.zeros((len(card.electrodes) + len(self.spare), 0))  # the model's electrodes, then the spare
        self.stamps = np.zeros(0)
        self.pending: list[tuple[np.ndarray, np.ndarray]] = []  # joined only when asked for: chunks may be tiny
        self.spectra: deque[list[float | None]] = deque(maxlen=N_SPECTRA)

    def add(self, microvolts: np.ndarray, stamps: np.ndarray) -> None:
        rows = np.zeros((len(self.signal), min(len(stamps), self.n_kept)))
        rows[self.rows] = microvolts[:, -self.n_kept :]
        self.pending.append((rows, stamps[-self.n_kept :].copy()))

    def latest(self) -> Latest:
        signals, stamps = zip((self.signal, self.stamps), *self.pending, strict=True)
        self.signal, self.stamps = np.hstack(signals)[:, -self.n_kept :], np.hstack(stamps)[-self.n_kept :]
        self.pending.clear()
        if len(self.stamps) < self.n_window:
            return Latest(problem=FILLING)
        rate = stamped_rate(self.stamps)
        start = stamped_clock(self.stamps, self.sfreq)[0].starts[-1]  # of what came after the last gap
        if not start and not np.isclose(rate, self.sfreq, rtol=RATE_TOLERANCE):
            return Latest(problem=f"samples come at {rate:.0f} Hz, not {self.sfreq:g}: give the true rate (--sfreq)")

        is_lost, names = ~(abs(self.signal) < CORRUPT_MICROVOLTS), [*self.card.electrodes, *self.spare]
        is_missing = is_lost[:, -self.n_window :].sum(axis=1) > 0
        start = max(start, np.flatnonzero(is_lost[~is_missing].any(axis=0)).max(initial=-1) + 1)
        n_model = len(self.card.electrodes)
        if len(self.stamps) - start < self.n_window or is_missing[:n_model].sum() > MOST_INTERPOLATED * n_model:
            return Latest(problem="dropout")
        signal = np.where(is_missing[:, None], 0, self.signal[:, start:])
        bad = dict.fromkeys(compress(names, is_missing), "no data")
        return self._prepared(signal, bad | self._newly_bad(signal, names, tuple(bad)))

    def _newly_bad(self, signal: np.ndarray, names: list[str], known: tuple[str, ...]) -> dict[str, str]:
        """An electrode that has just failed is interpolated now, and not only once it has spoilt most of the buffer."""
        context, window = Context(known, self.absent), signal[:, -self.n_window :]
        found = screen(window, self.sfreq, names, (0, self.n_window), context, rereferenced=False).electrodes
        # One that has been zero all along may be the reference, which the whole buffer tells better.
        return {name: cause for name, cause in found.items() if np.ptp(signal[names.index(name)])}

    def _prepared(self, signal: np.ndarray, bad: dict[str, str]) -> Latest:
        card, settings = self.card, self.card.preprocessing
        own, others = np.split(signal, [len(card.electrodes)])
        marked = tuple(name for name in card.electrodes if name in bad)
        spare = {name: row for name, row in zip(self.spare, others, strict=True) if name not in bad}
        context = Context(marked, self.absent, spare=spare if marked or self.absent else {})
        # Whole strides back from the newest sample, so that the last window ends on it.
        n_rows = min(self.trial_rows, int(signal.shape[1] / self.sfreq * settings.rate + 1e-6))
        n_rows = settings.window_samples + max(0, settings.n_windows(n_rows) - 1) * settings.stride_samples
        trailing = {"crop": (-n_rows / settings.rate, None), "context_s": LEAD_S, "bad_data": "repair"}
        trial = replace(Trial("", "", 1, None, {}, own, self.sfreq, context=context), **self.rest)  # type: ignore[arg-type]
        rows, record = prepare_trial(trial, settings.model_copy(update=trailing), card.electrodes, "")

        faults = dict.fromkeys(
            labels(compress(card.electrodes, are_noisy(np.array([record["amplitudes"]]))[0])), "noisy"
        )
        faults |= {label(name): bad.get(name, cause) for name, cause in record["bad_electrodes"].items()}
        first, last = record["good"][-1] if record["good"] else (0, 0)
        if last < len(rows) or last - first < settings.window_rows:
            return Latest(None, listing(record["rejected"]) or "bad data", faults)
        # The record's swing is of a long trial's first seconds, and the newest window may have burst out since.
        growth = swing(own[:, -self.n_window :], self.sfreq) / (swing(own, self.sfreq) or 1)
        if problem := amplitude_problem(record["swing"], card) or amplitude_problem(record["swing"] * growth, card):
            return Latest(None, f"the signal {problem} (--unit)", faults)
        self.spectra.append(record["levels"])
        if card.bandwidth and (
            problem := card.bandwidth.shortfall(pd.DataFrame({"levels": self.spectra, "passband": None}))
        ):
            return Latest(None, f"the signal {problem}", faults)
        return Latest(as_windows(card, [rows[-settings.window_rows :]]), "", faults)


def as_windows(card: Card, trials: Sequence[np.ndarray]) -> Windows:
    """From prepared (rows, electrodes), each a trial of whole windows that follow each other."""
    length, n_rows = card.preprocessing.window_rows, np.array(list(map(len, trials)))
    table = {"subject": "", "session": "", "stimulus": "", "digest": "0", "n_rows": n_rows}
    records = pd.DataFrame(table | {"good": [[[0, n]] for n in n_rows]})
    store = card.on_network_cap(Store(np.vstack(trials), records, card.electrodes, card.preprocessing))
    trial = np.repeat(np.arange(len(trials)), n_rows // length)
    start = np.concatenate([np.arange(0, n, length) for n in n_rows])
    return Windows(store, trial, start, np.full(len(trial), -1), length, np.arange(len(trials)))
