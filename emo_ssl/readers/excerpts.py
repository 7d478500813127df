"""Cutting one trial from a recording, in the same way for training and for prediction."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from emo_ssl.dsp.screening import DISCONTINUITY, MARKED, Context, Span
from emo_ssl.readers.recordings import Recording

MOST_CONTEXT_S = 3.0  # three cycles of a 1 Hz edge
LONGEST_PAUSE_S = 60  # in all, or as long as the trial; after more, no stimulus is still running
SHORT_TRIAL_S = 30  # in a longer one, the filters' ends are too small a part to pay for more reading


def excerpt(
    recording: Recording, electrodes: Sequence[str], span: Span, baseline: Span | None = None, context_s: float = 0
) -> dict[str, Any]:
    """The fields of a Trial that come from the recording. An electrode that it lacks is a row of zeros."""
    signal, context = _cut(recording, electrodes, span, int(context_s * recording.sfreq))
    rest, rest_context = _cut(recording, electrodes, baseline, 0) if baseline else (None, Context())
    return {
        "signal": signal,
        "sfreq": recording.sfreq,
        "baseline": rest,
        "start_s": span[0] / recording.sfreq,
        "context": context,
        "baseline_context": rest_context,
    }


def free_context_s(files: Iterable[tuple[Sequence[Span], float]]) -> float:
    """The context that every trial can have without sharing a sample with another. Each file gives its spans and rate.

    One length serves the whole dataset, and is saved with its models. A trial's values then never depend on which
    other trials are listed with it.
    """
    free_s, is_wanted = MOST_CONTEXT_S, False
    for spans, sfreq in files:
        gaps = (later[0] - earlier[1] for earlier, later in pairwise(sorted(spans)))
        free_s = min([free_s, *(gap / 2 / sfreq for gap in gaps)])
        is_wanted |= any(start > 0 and stop - start < SHORT_TRIAL_S * sfreq for start, stop in spans)
    return free_s if is_wanted else 0.0


def _cut(recording: Recording, electrodes: Sequence[str], span: Span, margin: int) -> tuple[np.ndarray, Context]:
    start, stop = span
    first, last = max(0, start - margin), min(recording.n_samples, stop + margin)
    absent = [name for name in electrodes if name not in recording.electrodes]
    marked = recording.bad_electrodes
    bad = [name for name in electrodes if name in marked]
    spare = [name for name in recording.electrodes if name not in (*electrodes, *marked)] if absent or bad else []
    present = [name for name in (*electrodes, *spare) if name not in absent]
    samples = recording.microvolts(present, first, last)
    if absent:
        samples = np.insert(samples, [electrodes.index(name) - n for n, name in enumerate(absent)], 0, axis=0)

    spans = [(begin, end) for begin, end in recording.bad_spans() if begin < last and end > first]
    if not np.isfinite(samples.sum()):  # what is marked as bad may be NaN
        is_marked = np.zeros(samples.shape, bool)
        is_marked[[electrodes.index(name) for name in bad]] = True
        for begin, end in spans:
            is_marked[:, max(0, begin - first) : end - first] = True
        samples[is_marked & ~np.isfinite(samples)] = 0
        spare_rows = np.isfinite(samples[len(electrodes) :]).all(axis=1)
        spare = [name for name, is_finite in zip(spare, spare_rows, strict=True) if is_finite]
        samples = np.vstack([samples[: len(electrodes)], samples[len(electrodes) :][spare_rows]])
        if margin and not np.isfinite(samples).all():
            return _cut(recording, electrodes, span, 0)
    before, signal, after = np.split(samples[: len(electrodes)], [start - first, stop - first], axis=1)
    return signal, Context(
        bad_electrodes=tuple(bad),
        absent_electrodes=tuple(absent),
        bad_spans=tuple((a - start, b - start, MARKED if b > a else DISCONTINUITY) for a, b in spans),
        pauses=pauses_within(recording, span),
        before=before,
        after=after,
        spare=dict(zip(spare, samples[len(electrodes) :], strict=True)),
        passband=recording.passband,
    )


def pauses_within(recording: Recording, span: Span) -> tuple[tuple[int, int], ...]:
    """Those through which a trial's windows keep to the clock, as in Context."""
    joins = [begin for begin, end in recording.bad_spans() if span[0] < begin == end < span[1]]
    clock, sfreq = recording.seconds_at, recording.sfreq
    missing = {join - span[0]: round((clock(join) - clock(join - 1)) * sfreq) - 1 for join in joins}
    pauses = tuple((sample, n) for sample, n in missing.items() if n > 0)
    return pauses if sum(n for _, n in pauses) <= max(LONGEST_PAUSE_S * sfreq, span[1] - span[0]) else ()
