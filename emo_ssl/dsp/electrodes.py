"""Electrode names, where they lie on the scalp, and estimating missing ones from the others.

A canonical name is a 10-05 site, such as "Fp1", or any other label with its position in millimetres, such as
"E22@-25,85,9". So a name alone places an electrode, in any process and in any saved model. Users see the label.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import numpy as np

from emo_ssl.console import mne_silenced
from emo_ssl.errors import UserError, did_you_mean

# The 10-20 system's old temporal names.
_RENAMED = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_EARS_AND_MASTOIDS = ("A1", "A2", "M1", "M2")
# Neuroscan's cerebellar pair is in no standard montage; these are the nearest 10-05 sites.
_STAND_INS = {"CB1": "POO9h", "CB2": "POO10h"}
# "EEG Fp1-REF", "Fp1-A1" and "Fp1." are all Fp1. "Fp1-F7" is a bipolar pair, not an electrode.
_DECORATED = re.compile(
    r"(?:eeg[\s._:-]*)?([a-z]+\d*h?)"
    r"(?:\s*[-:_]\s*\(?(?:ref\d?|le|avg?|ar|car|[am][12](?:\s?\+\s?)?(?:[am][12])?)(?:\)(?:/2)?)?)?[\s.]*"
)
_NUMBERED = re.compile(r"(?:e|ch|chan|channel|exg channel)?[\s._#-]*0*(\d+)")
_HEAD_CENTRE = np.array([0.001, -0.016, -0.001])  # metres: of the sphere that best fits all the 10-05 sites

REACH = 0.065  # metres, within which a site needs two real electrodes; that spans the gaps of a 10-20 cap
MOST_NOISE_GAIN = 1.5  # splines stay below 1 between electrodes, and pass 2 beyond a cap's edge
_SPLINE_CENTRE = (0.0, -0.017, 0.005)  # metres: of the sphere that best fits the montage's positions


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
    return np.stack([_position(name) for name in electrodes])


def _position(electrode: str) -> np.ndarray:
    return _sites()[electrode] if is_site(electrode) else np.array(electrode.rpartition("@")[2].split(","), int) / 1000


def distances(first: Sequence[str], second: Sequence[str]) -> np.ndarray:
    """(first, second) straight-line distances in metres."""
    return np.linalg.norm(positions(first)[:, None] - positions(second), axis=-1)


def is_site(electrode: str) -> bool:
    return "@" not in electrode


def label(electrode: str) -> str:
    """A canonical name as users know it."""
    return electrode.rsplit("@", 1)[0]


def labels(electrodes: Iterable[str]) -> list[str]:
    return [label(name) for name in electrodes]


@cache
def label_key(text: str) -> str:
    """One spelling for "EEG A01" and "a1", and for "EEG 007", "Ch7" and "E7"."""
    text = re.sub(r"^eeg[\s._:-]*(?=.)", "", text.strip().lower())
    number = _NUMBERED.fullmatch(text)
    return number[1] if number else re.sub(r"(?<=[a-z])0+(?=\d)", "", text)


def find_electrode(typed: str, electrodes: Sequence[str]) -> str | None:
    """The one of `electrodes` that a user means, by its label or by any spelling of its site."""
    by_label = {label_key(label(name)): name for name in electrodes}
    return typed if typed in electrodes else by_label.get(label_key(canonical_name(typed) or typed))


def chosen_electrode(typed: str, electrodes: Sequence[str], setting: str) -> str:
    """As `find_electrode`, for a setting that must name one of them."""
    if electrode := find_electrode(typed, electrodes):
        return electrode
    raise UserError(f"{setting} names '{typed}'. {did_you_mean(typed, labels(electrodes))}")


def nearest_sites(electrodes: Sequence[str]) -> list[str]:
    """The 10-05 site that stands for each electrode, in rules that are stated by sites."""
    sites = list(_sites())
    nearest = distances(electrodes, sites).argmin(axis=1)
    return [name if is_site(name) else sites[row] for name, row in zip(electrodes, nearest, strict=True)]


def directions(electrodes: Sequence[str]) -> np.ndarray:
    """(electrodes, 3) unit vectors from the head's centre."""
    offsets = positions(electrodes) - _HEAD_CENTRE
    return offsets / np.linalg.norm(offsets, axis=1, keepdims=True)


def placed(names: Sequence[str], towards: np.ndarray) -> list[str]:
    """Canonical names for labels that lie on the scalp at (names, 3) unit vectors from the head's centre."""
    sites = list(_sites())
    radii = np.linalg.norm(positions(sites) - _HEAD_CENTRE, axis=1)
    weights = np.exp(100 * (towards @ directions(sites).T - 1))  # the sites within some 6 degrees give the radius
    points = _HEAD_CENTRE + towards * (weights @ radii / weights.sum(axis=1))[:, None]
    return [f"{name}@{x},{y},{z}" for name, (x, y, z) in zip(names, (1000 * points).round().astype(int), strict=True)]


def interpolation_matrix(wanted: Sequence[str], present: Sequence[str]) -> np.ndarray:
    """(wanted, present): copies each electrode that is present, and fits spherical splines for the rest."""
    return _matrix(tuple(wanted), tuple(present))


def cap_matrix(wanted: Sequence[str], present: Sequence[str]) -> np.ndarray:
    """As `interpolation_matrix`, with a row of zeros for each site that is out of the present electrodes' reach."""
    matrix = np.equal.outer(np.array(wanted), np.array(present)).astype(float)
    is_near = ~matrix.any(axis=1) & ((distances(wanted, present) <= REACH).sum(axis=1) >= 2)
    if is_near.any():
        splines = interpolation_matrix(wanted, present)[is_near]
        matrix[is_near] = splines * (np.linalg.norm(splines, axis=1, keepdims=True) <= MOST_NOISE_GAIN)
    return matrix


def nearest_matrix(wanted: Sequence[str], present: Sequence[str]) -> np.ndarray:
    """(wanted, present): copies each electrode that is present, and the nearest one for the rest."""
    nearest = distances(wanted, present).argmin(axis=1)
    columns = [present.index(name) if name in present else near for name, near in zip(wanted, nearest, strict=True)]
    return np.eye(len(present))[columns]


@lru_cache(maxsize=256)
def _matrix(wanted: tuple[str, ...], present: tuple[str, ...]) -> np.ndarray:
    import mne

    names = list(dict.fromkeys([*present, *wanted]))
    with mne_silenced():
        # Interpolation is linear, so its response to one impulse per electrode is its matrix.
        impulses = mne.io.RawArray(np.eye(len(names), len(present)), mne.create_info(names, 1.0, "eeg"))
        sites = dict(zip(names, positions(names), strict=True))
        impulses.set_montage(mne.channels.make_dig_montage(sites, coord_frame="head"))
        impulses.info["bads"] = names[len(present) :]
        impulses.interpolate_bads(origin=_SPLINE_CENTRE)
    return impulses.get_data()[[names.index(name) for name in wanted]]
