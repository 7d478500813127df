"""Electrode names and where they lie on the scalp."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

# The 10-20 system's old temporal names.
_RENAMED = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_EARS_AND_MASTOIDS = ("A1", "A2", "M1", "M2")
# Neuroscan's cerebellar pair is in no standard montage; these are the nearest 10-05 sites.
_STAND_INS = {"CB1": "POO9h", "CB2": "POO10h"}
# "EEG Fp1-REF", "Fp1-A1" and "Fp1." are all Fp1. "Fp1-F7" is a bipolar pair, not an electrode.
_DECORATED = re.compile(
    r"(?:eeg[\s._:-]*)?([a-z]+\d*h?)(?:\s*[-:_]\s*(?:ref\d?|le|avg?|ar|car|(?:[am][12]\+?){1,2}))?[\s.]*"
)


@cache
def _sites() -> dict[str, np.ndarray]:
    import mne

    sites = dict(mne.channels.make_standard_montage("colin27_1005").get_positions()["ch_pos"])
    sites |= {name: sites[stand_in] for name, stand_in in _STAND_INS.items()}
    return {name: xyz for name, xyz in sites.items() if name not in (*_RENAMED, *_EARS_AND_MASTOIDS)}


@cache
def _spellings() -> dict[str, str]:
    return {name.lower(): name for name in _sites()} | {old.lower(): new for old, new in _RENAMED.items()}


def canonical_name(signal_name: str) -> str | None:
    """The 10-05 name of a recorded signal, or None if it is not a scalp electrode."""
    match = _DECORATED.fullmatch(signal_name.strip().lower())
    return _spellings().get(match[1]) if match else None


def positions(electrodes: Sequence[str]) -> np.ndarray:
    """(electrodes, 3) in metres for canonical names: x to the right, y to the nose, z up."""
    return np.stack([_sites()[name] for name in electrodes])


def distances(first: Sequence[str], second: Sequence[str]) -> np.ndarray:
    """(first, second) straight-line distances in metres."""
    return np.linalg.norm(positions(first)[:, None] - positions(second), axis=-1)
