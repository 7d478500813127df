"""A live model's samples, from a Lab Streaming Layer (LSL) stream or a recording, and its own LSL stream."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.dsp.electrodes import is_site
from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.inference.inputs import reading_of, require_cap
from emo_ssl.inference.model import Model
from emo_ssl.inference.stream import Stream, Update
from emo_ssl.names import listing
from emo_ssl.readers.bids_files import open_recording
from emo_ssl.readers.formats.xdf import lsl_channels

SEARCHES = 5  # of a second each, for a stream at the start
PACKET_S, UNPACED_S = 0.05, 5  # that a replay reads at a time
STALLED_S = 1  # without a sample
OPENING_S = 5
BACKLOG_S = 60  # that LSL holds for a slow reader
MOST_PULLED = 4096  # samples at a time
_LOST = TimeoutError, RuntimeError  # as mne-lsl reports a sender that does not answer


def replay(model: Model, path: Path, speed: float = 1, **options: Any) -> Iterator[Update]:
    """A recording as if it were being made, at `speed` times its pace. 0 neither waits nor skips an update."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    card, said = model.card, (options.pop(name, None) for name in ("channels", "unit", "sfreq"))
    recording = open_recording(path, reading_of(options.get("montage"), *said), card.electrodes)
    require_cap(card, recording.electrodes, path)
    names = [name for name in recording.electrodes if name in card.electrodes or is_site(name)]
    stream, bad_spans = Stream(model, names, recording.sfreq, **options), recording.bad_spans()
    step = max(1, round(recording.sfreq * (PACKET_S if speed else UNPACED_S)))

    def updates() -> Iterator[Update]:
        began, start = time.monotonic(), 0
        while start < recording.n_samples:
            stop = (start // step + 1) * step
            if speed:
                time.sleep(max(0, stop / recording.sfreq / speed - (time.monotonic() - began)))
                stop = max(stop, int((time.monotonic() - began) * speed * recording.sfreq))
            stop = min(stop, start + round(BACKLOG_S * recording.sfreq), recording.n_samples)
            chunk = recording.microvolts(names, start, stop)
            chunk[[name in recording.bad_electrodes for name in names]] = np.nan
            for first, last in bad_spans:  # a join, which has no length, costs a sample
                chunk[:, max(0, first - start) : max(0, max(last, first + 1) - start)] = np.nan
            stamps = list(map(recording.seconds_at, range(start, stop)))
            yield from stream.push(chunk, stamps, latest_only=bool(speed))
            start = stop

    return updates()


def listen(model: Model, name: str, **options: Any) -> Iterator[Update]:
    """An LSL stream's updates without end. While it is silent or gone, an update every second or two says so."""
    said = options.pop("sfreq", None), options.pop("unit", None)
    found = _find(name)
    try:
        inlet = _open(found)
        info, sfreq, unit = _described(inlet, *said)
    except _LOST as error:
        raise UserError(f"The stream '{name}' was found, but did not answer. Check its host's firewall.") from error
    stream = Stream(model, info, sfreq, unit=unit, **options)

    def updates(inlet: Any, uid: str) -> Iterator[Update]:
        inlet.flush()  # what came while the model warmed up
        heard, is_visible = time.monotonic(), True
        while True:
            try:
                pulled = inlet and _pull(inlet)
            except _LOST:
                pulled = inlet = None
            if pulled:
                heard, is_visible = time.monotonic(), True
                yield from stream.push(*pulled, latest_only=True)
                continue
            silent_s = time.monotonic() - heard
            problem = "the stream has stalled" if inlet and is_visible else "the stream is gone"
            yield Update(round(stream.last.time_s + silent_s, 3), _lsl().local_clock(), problem=problem)
            # A sender that has lost its power closes no connection, so a stalled one may have a successor too.
            named = [each for each in _visible() if each.name == name]
            is_visible, successors = bool(named), [each for each in named if each.uid != uid or not inlet]
            if len(successors) == 1 and not (inlet and inlet.samples_available):
                with suppress(*_LOST):
                    opened = _open(successors[0])
                    stream.connect(*_described(opened, *said))
                    inlet, uid = opened, successors[0].uid

    return updates(inlet, found.uid)


def publisher(name: str, classes: Sequence[str]) -> Callable[[Update], None]:
    """An LSL stream with a channel for each class. Where there is no prediction, it carries NaN."""
    info = _lsl().StreamInfo(name, "Probabilities", len(classes), 0, "float32", name)
    info.set_channel_names(list(classes))
    outlet = _lsl().StreamOutlet(info)
    return lambda update: outlet.push_sample(
        np.array([update.probabilities.get(each, np.nan) for each in classes], np.float32)
    )


def _lsl() -> Any:
    try:
        from mne_lsl import lsl
    except ModuleNotFoundError as error:
        raise UserError("Lab Streaming Layer needs mne-lsl. Install it: pip install mne-lsl") from error
    return lsl


def _visible() -> list[Any]:
    return _lsl().resolve_streams(timeout=1)


def _find(name: str) -> Any:
    for _ in range(SEARCHES):
        visible = _visible()
        if len(found := [stream for stream in visible if stream.name == name]) > 1:
            hosts = listing(stream.hostname for stream in found)
            raise UserError(f"{len(found)} streams are named '{name}', on {hosts}. Stop or rename all but one.")
        if found:
            return found[0]
    remedy = "None is visible. Start the headset's LSL program, and check the network and its firewall."
    raise UserError(
        f"There is no stream '{name}'. {did_you_mean(name, (s.name for s in visible)) if visible else remedy}"
    )


def _open(found: Any) -> Any:
    if found.dtype == "string":
        raise UserError(f"The stream '{found.name}' holds text, such as markers. Name the stream of the EEG.")
    # Smoothing the stamps, as LSL can, would hide the gaps.
    inlet = _lsl().StreamInlet(found, max_buffered=BACKLOG_S, recover=False, processing_flags=["clocksync"])
    inlet.open_stream(OPENING_S)
    inlet.time_correction(OPENING_S)  # the first takes a while
    return inlet


def _described(inlet: Any, sfreq: float | None, unit: str | None) -> tuple[Any, float, str | list[str]]:
    """An mne Info, the rate and the units. What the user has said overrules the stream."""
    import mne

    info = inlet.get_sinfo(OPENING_S)
    if not (sfreq := reading_of(None, None, None, sfreq).sfreq or info.sfreq):
        raise UserError(f"The stream '{info.name}' states no rate. If it is EEG, give the rate with --sfreq.")
    fields = info.get_channel_names(), info.get_channel_types(), info.get_channel_units()
    whole = (field if field and len(field) == info.n_channels else [""] * info.n_channels for field in fields)
    names, kinds, units = lsl_channels(*([(text or "").strip() for text in field] for field in whole))
    return mne.create_info(names, sfreq, kinds, verbose="error"), sfreq, unit or units


def _pull(inlet: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """(channels, samples) and their stamps: all that has arrived, as soon as anything has."""
    sample, stamp = inlet.pull_sample(STALLED_S)
    if stamp is None:
        return None
    parts = [(sample[None].copy(), np.array([stamp]))]
    while len(parts) == 1 or len(parts[-1][1]) == MOST_PULLED:
        samples, stamps = inlet.pull_chunk(0, MOST_PULLED)
        parts.append((samples.copy(), stamps.copy()))  # the inlet reuses its memory
    return np.vstack([part[0] for part in parts]).T, np.hstack([part[1] for part in parts])
