"""From trials to what a store holds of them: rows in a file, and a record each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from emo_ssl.data.ahead import map_ahead
from emo_ssl.dsp.pipeline import Baseline, Prepared, preprocess
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.fingerprint import digest
from emo_ssl.readers.base import Trial

Record = dict[str, Any]


def append_trials(
    prepare: Callable[[Trial], tuple[np.ndarray, Record]], trials: Iterable[Trial], file: BinaryIO
) -> Iterator[Record]:
    """Write each trial's rows, in order. Threads prepare the next ones meanwhile."""
    # Once it has freed a block this large, glibc keeps smaller ones, and need not fault in every temporary afresh.
    np.empty(30 * 2**20, np.uint8)
    for rows, record in map_ahead(prepare, trials, lambda trial: trial.signal.nbytes):
        file.write(rows.data)
        yield record


def prepare_trial(
    trial: Trial, settings: Preprocessing, electrodes: Sequence[str], source: str
) -> tuple[np.ndarray, Record]:
    rest_sfreq = trial.baseline_sfreq or trial.sfreq
    rest = None if trial.baseline is None else Baseline(trial.baseline, rest_sfreq, trial.baseline_context)
    prepared = preprocess(settings, trial.signal, trial.sfreq, electrodes, rest, trial.context)
    return prepared.rows, trial_record(trial, prepared, source)


def trial_record(trial: Trial, prepared: Prepared, source: str) -> Record:
    """A trial's line in the table, as JSON values."""
    return {
        "subject": trial.subject,
        "session": trial.session,
        "number": int(trial.number),
        "stimulus": trial.stimulus or "",
        "annotations": {
            key: value if isinstance(value, str) else float(value) for key, value in trial.annotations.items()
        },
        "standard_test": None if trial.standard_test is None else bool(trial.standard_test),
        "source": source,
        "start_s": trial.start_s,
        "notes": list(trial.notes),
        "markers": dict(trial.markers),
        "n_rows": len(prepared.rows),
        "offset_s": prepared.offset_s,
        "removed": prepared.removed,
        "amplitudes": prepared.amplitudes,
        "digest": digest(prepared.rows),
        "signature": digest(trial.signal),  # a store on disk adds the rest, which scoring has no use for
        "seconds": trial.signal.shape[1] / trial.sfreq,
        "swing": prepared.swing,
        "good": [[0, len(prepared.rows)]] if prepared.good is None else [list(span) for span in prepared.good],
        "rejected": prepared.rejected,
        "bad_electrodes": prepared.bad_electrodes,
        "levels": prepared.levels,
        "passband": trial.context.passband and [float(hz) for hz in trial.context.passband],
    }
