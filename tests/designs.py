"""Experimental designs without signals, for the tests of splits and samplers."""

from itertools import product

import numpy as np
from hypothesis import strategies as st

from emo_ssl.data.building import trial_record
from emo_ssl.data.loader import gather
from emo_ssl.data.store import Store
from emo_ssl.data.windows import Windows
from emo_ssl.dsp.pipeline import Prepared
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.base import Trial

RATE = 8  # samples in a window of one second


def design(subjects=6, stimuli=9, sessions=1, classes=3, rated=False, missing=0.0, seconds=4, seed=0, **options):
    """Windows whose samples hold their own row number. Stimuli last `seconds`, or one or two more.

    name: a trial's stimulus, from its subject and number. gap_s: between a session's trials, which share one file.
    label: a trial's class, from its subject and number. agreement: how often a rating is the stimulus's class.
    """
    name = options.get("name", lambda subject, number: f"clip{number}")
    label = options.get("label", lambda subject, number: number % classes)
    rng = np.random.default_rng(seed)
    records, labels, n_rows = [], [], 0
    for subject, session, stimulus in product(range(subjects), range(sessions), range(stimuli)):
        if records and rng.random() < missing:
            continue
        rows = n_rows + np.arange(RATE * (seconds + stimulus % 3), dtype=np.float32)[:, None]
        start_s = n_rows / RATE + options["gap_s"] * len(records) if "gap_s" in options else None
        identity = str(subject + 1), str(session + 1), stimulus + 1, name(subject, stimulus)
        trial = Trial(*identity, {}, rows.T, RATE, start_s=start_s)
        records.append(trial_record(trial, Prepared(rows, 0.0), "design"))
        follows_stimulus = not rated or ("agreement" in options and rng.random() < options["agreement"])
        labels.append(label(subject, stimulus) if follows_stimulus else rng.integers(classes))
        n_rows += len(rows)
    store = Store.of(np.arange(n_rows, dtype=np.float32)[:, None], records, ["Cz"], Preprocessing(sfreq=RATE))
    return Windows.cut(store, np.array(labels), rated=rated)


designs = st.builds(
    design,
    subjects=st.integers(5, 11),
    stimuli=st.integers(9, 14),
    sessions=st.integers(1, 3),
    classes=st.integers(2, 3),
    rated=st.booleans(),
    missing=st.sampled_from([0, 0.2]),
    seed=st.integers(0, 1000),
)


def values_of(windows, *columns):
    """The distinct combinations of these columns, by the names that users see."""
    return set(windows.table()[list(columns)].itertuples(index=False, name=None))


def samples_of(windows):
    return set(gather(windows, np.arange(len(windows))).numpy().ravel().tolist())
