"""XDF, in which LabRecorder keeps an EEG stream beside streams of markers, each with its own time stamps."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.dsp.electrodes import canonical_name
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.checks import truncated
from emo_ssl.readers.events import is_trigger_channel, triggers
from emo_ssl.readers.formats.clock import stamped_clock, stamped_rate
from emo_ssl.readers.formats.contents import Contents, StatedUnit, array_reader

SUFFIXES = (".xdf", ".xdfz", ".xdf.gz")
_POWERS_OF_TEN = {"0": "V", "-3": "mV", "-6": "uV", "-9": "nV"}  # as MNE-LSL writes units
_OTHER_KINDS = ("eog", "ecg", "emg", "aux", "misc", "acc", "gyro", "ppg", "gsr", "eda", "resp", "counter", "battery")


def read_xdf(path: Path, sfreq: float | None) -> Contents:
    import mne
    import pyxdf

    _refuse_cut_chunk(path)
    logging.getLogger("pyxdf.pyxdf").setLevel(logging.ERROR)  # it warns of every pause
    # Its removal of jitter would smooth over gaps of up to 500 samples, and shift the markers around them.
    streams = [s for s in pyxdf.load_xdf(path, dejitter_timestamps=False)[0] if len(s["time_stamps"])]
    eeg = _eeg_stream(path, streams)
    stamps, samples, channels = eeg["time_stamps"], eeg["time_series"].T, _channels(eeg)
    if sfreq is None:
        sfreq, stamped = float(_text(eeg["info"], "nominal_srate")), stamped_rate(stamps)
        if not np.isclose(stamped, sfreq, rtol=0.1) or not sfreq:
            raise UserError(
                f"{path} states a rate of {sfreq:g} Hz, but its time stamps give {stamped:.4g} Hz. "
                "Give the true rate with data.sfreq, or --sfreq."
            )
    clock, first_stamp = stamped_clock(stamps, sfreq)

    events = [(text, stamp - first_stamp, 0.0) for s in streams if s is not eeg for text, stamp in _events(s)]
    fields = ([_text(channel, tag) for channel in channels] for tag in ("label", "type", "unit"))
    names, kinds, units = lsl_channels(*fields)
    coded = [marker for n, kind in enumerate(kinds) if kind == "stim" for marker in triggers(samples[n])]
    return Contents(
        mne.create_info(names, sfreq, kinds),
        len(stamps),
        array_reader(samples),
        [*clock.place(events), *clock.joins(), *coded],
        clock=clock,
        units={n: StatedUnit(unit) for n, unit in enumerate(units)},
    )


def lsl_channels(labels: list[str], types: list[str], units: list[str]) -> tuple[list[str], list[str], list[str]]:
    """Names, MNE's channel types and units, from what a stream says of each channel. Any of that may be empty."""
    names = [label or f"Ch{n}" for n, label in enumerate(labels, 1)]
    kinds = [_kind(name, stated.lower()) for name, stated in zip(names, types, strict=True)]
    return names, kinds, [_POWERS_OF_TEN.get(unit, unit) or "microvolts" for unit in units]  # LSL's preferred unit


def _refuse_cut_chunk(path: Path) -> None:
    """pyxdf returns what it could read."""
    with path.open("rb") as file:
        if file.read(4) != b"XDF:":
            return
        while (width := file.read(1)) in (b"\1", b"\4", b"\x08"):
            if file.seek(int.from_bytes(file.read(width[0]), "little"), 1) > path.stat().st_size:
                raise truncated(path, "it ends within a chunk")


def _eeg_stream(path: Path, streams: list[dict]) -> dict:
    numeric = [stream for stream in streams if isinstance(stream["time_series"], np.ndarray)]
    typed = [stream for stream in numeric if _text(stream["info"], "type").upper() in ("EEG", "EXG")]
    named = [s for s in typed or numeric if any(canonical_name(_text(channel, "label")) for channel in _channels(s))]
    found = named or typed
    if len(found) == 1:
        return found[0]
    names = listing(_text(stream["info"], "name") for stream in found or streams)
    if found:
        raise UserError(f"{path} holds {len(found)} EEG streams ({names}). Save each as a file of its own.")
    raise UserError(f"{path} has no EEG stream with samples (it has: {names or 'none'}). Use another recording.")


def _events(stream: dict) -> list[tuple[str, float]]:
    """A marker stream's texts and time stamps. Other streams have none."""
    values, stamps = stream["time_series"], stream["time_stamps"]
    if isinstance(values, list):
        return [(text, stamp) for texts, stamp in zip(values, stamps, strict=True) for text in texts if text]
    if not is_trigger_channel(_text(stream["info"], "type")):
        return []
    if float(_text(stream["info"], "nominal_srate")):
        return [(marker.text, stamps[marker.start]) for marker in triggers(values[:, 0])]
    return [(f"{code:.15g}", stamp) for code, stamp in zip(values[:, 0], stamps, strict=True)]


def _channels(stream: dict) -> list[Any]:
    described = (_child(_child(stream["info"], "desc"), "channels") or {}).get("channel", [])
    n_channels = stream["time_series"].shape[1]
    return described if len(described) == n_channels else [None] * n_channels


def _kind(name: str, stated: str) -> str:
    if is_trigger_channel(name) or is_trigger_channel(stated):
        return "stim"
    return "misc" if stated.startswith(_OTHER_KINDS) else "eeg"


def _child(element: Any, tag: str) -> Any:
    """pyxdf gives XML as dictionaries of lists, and an empty element as None."""
    return (element.get(tag) or [None])[0] if isinstance(element, dict) else None


def _text(element: Any, tag: str) -> str:
    return str(_child(element, tag) or "").strip()
