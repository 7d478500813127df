"""Cutting one trial from a recording, in the same way for training and for prediction."""

from collections.abc import Sequence
from typing import Any

from emo_ssl.readers.recordings import Recording, Span


def excerpt(
    recording: Recording, electrodes: Sequence[str], span: Span, baseline: Span | None = None
) -> dict[str, Any]:
    """The fields of a Trial that come from the recording."""
    return {
        "signal": recording.microvolts(electrodes, *span),
        "sfreq": recording.sfreq,
        "baseline": recording.microvolts(electrodes, *baseline) if baseline else None,
        "start_s": span[0] / recording.sfreq,
    }
