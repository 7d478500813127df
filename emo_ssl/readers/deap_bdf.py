"""DEAP's original recordings: one continuous BDF file per subject, with videos in the order shown."""

from collections.abc import Iterator, Sequence

import numpy as np

from emo_ssl.errors import UserError
from emo_ssl.readers.base import Source, Trial
from emo_ssl.readers.checks import FETCH_AGAIN
from emo_ssl.readers.deap_ratings import N_VIDEOS, annotate
from emo_ssl.readers.recordings import Recording

BASELINE_S = 3  # as much of the fixation as the preprocessed release keeps
VIDEO_S = 60

_VIDEO_STARTS, _VIDEO_ENDS = 4, 5  # status codes
_UNRECORDED = {28: (23, 24, 25)}  # by subject: indices, in the order shown, of videos absent from the file


def read_bdf(source: Source, electrodes: Sequence[str]) -> Iterator[Trial]:
    subject, table = source.details["subject"], source.details["table"]
    # The status channel is always last, but from subject 24 on it has no name.
    recording = Recording(source.paths[0], stim_channel=-1)
    stretches = _video_stretches(recording)
    videos, notes = _recorded_videos(subject, table["videos"], len(stretches), recording)
    n_baseline = round(BASELINE_S * recording.sfreq)
    for video, (start, stop) in sorted(zip(videos, stretches, strict=True)):
        if start < n_baseline or stop > recording.n_samples:
            raise UserError(f"{recording.path} holds only part of video {video}. {FETCH_AGAIN}")
        signal = recording.microvolts(electrodes, start - n_baseline, stop)
        yield Trial(
            subject=str(subject),
            session="1",
            number=video,
            stimulus=str(video),
            annotations=annotate(table["ratings"][video - 1], has_table=True),
            signal=signal[:, n_baseline:],
            sfreq=recording.sfreq,
            baseline=signal[:, :n_baseline],
            notes=notes,
        )


def _video_stretches(recording: Recording) -> list[tuple[int, int]]:
    """Each video's first sample, and the one after its last."""
    codes = recording.channels([-1])[0].astype(np.int64) & 0xFF  # higher bits differ between laboratories
    rises = np.flatnonzero(np.diff(codes) > 0) + 1  # a code's bits may fall one by one, mimicking lower codes
    starts, ends = (rises[codes[rises] == code] for code in (_VIDEO_STARTS, _VIDEO_ENDS))
    stretches = []
    for start in starts:
        marked_s = (ends[ends > start + recording.sfreq / 2] - start) / recording.sfreq
        # Whole seconds, so that jitter in the markers leaves all videos equally long.
        seconds = min(VIDEO_S, round(marked_s[0])) if len(marked_s) else VIDEO_S
        stretches.append((int(start), int(start + round(seconds * recording.sfreq))))
    return stretches


def _recorded_videos(
    subject: int, shown: list[int], n_recorded: int, recording: Recording
) -> tuple[list[int], tuple[str, ...]]:
    """The video behind each onset in the file, and a note on any that are absent."""
    if n_recorded == N_VIDEOS:
        return shown, ()
    absent = [shown[index] for index in _UNRECORDED.get(subject, ())]
    if n_recorded + len(absent) != N_VIDEOS:
        raise UserError(
            f"{recording.path} marks the start of {n_recorded} videos, not {N_VIDEOS}, so they cannot be "
            "paired with their ratings. Download it again, or move it out of data.root."
        )
    note = f"{recording.path.name} lacks {len(absent)} videos, taken to be the 24th to 26th shown, as reported."
    return [video for video in shown if video not in absent], (note,)
