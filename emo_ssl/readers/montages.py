"""A cap's electrodes, from one of MNE's montages or from anyone's positions, on the head of the 10-05 sites."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.console import mne_silenced
from emo_ssl.dsp.electrodes import canonical_name, directions, label_key, placed
from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.readers.checks import parsing
from emo_ssl.readers.tables import read_table

Points = Mapping[str, np.ndarray]  # by label: x, y and z in any unit, from any origin
Montage = dict[str, str]  # canonical names, by the `label_key` of the channel that records each

MIN_FOR_SPHERE = 6  # electrodes
MAX_SITE_DEGREES = 30  # positions are wrong if a quarter of the sites are further than this from where they belong

_SOCKET = re.compile(r"[a-h]\d+")
LANDMARKS = {"nasion": "nasion|nas|nz|fidnz", "lpa": "lpa|fidt9", "rpa": "rpa|fidt10"}
_SOCKETS_ON_SITES = ("biosemi16", "biosemi32", "biosemi64")  # MNE lists their sites in the order of the sockets
_TABLES = (".csv", ".tsv", ".xlsx", ".xls")


def sites_among(names: Collection[str]) -> dict[str, str]:
    """The 10-05 site of each name that is one. Among sockets such as A3 and B7, C3 and F4 are sockets too."""
    sites = {name: site for name in names if (site := canonical_name(name))}
    certain = {name: site for name, site in sites.items() if not _SOCKET.fullmatch(label_key(name))}
    others = [label_key(name) for name in names if name not in sites]
    n_sockets = sum(bool(_SOCKET.fullmatch(key)) and key not in ("a1", "a2") for key in others)  # those may be ears
    return certain if n_sockets > len(certain) else sites


def load_montage(name: str) -> Montage:
    """`name` is a built-in montage, or the path of a file of positions."""
    import mne

    built_in = {known.lower(): known for known in mne.channels.get_builtin_montages()}
    with mne_silenced():
        if known := built_in.get(name.lower().replace("standard_", "colin27_")):  # as MNE used to call them
            return _built_in(known)
        path = Path(os.path.expanduser(name))  # noqa: PTH111 - never raises
        if not os.path.isfile(path):  # noqa: PTH113 - never raises
            raise UserError(
                f"The montage '{name}' is no file, and none of MNE's. {did_you_mean(name, built_in.values())}"
            )
        return montage_of(read_points(path), path)


def _built_in(name: str) -> Montage:
    import mne

    points = mne.channels.make_standard_montage(name).get_positions()["ch_pos"]
    if name in _SOCKETS_ON_SITES:
        return {f"{'ab'[n // 32]}{n % 32 + 1}": site for n, site in enumerate(points)}
    montage = _named(list(points), _from_centre(np.array(list(points.values())), np.zeros(3)))
    if name.startswith("GSN") and "Cz" in points:  # EGI's reference, under its other names
        montage |= dict.fromkeys((str(len(points)), "vref", "vertex reference"), "Cz")
    return montage


def read_points(path: Path) -> dict[str, np.ndarray]:
    import mne

    if path.suffix.lower() in _TABLES:
        table = read_table(path, ("x", "y", "z"))
        naming = [column for column in ("name", "label", "labels", *table.columns) if column in table.columns]
        if naming[0] in ("x", "y", "z"):
            raise UserError(f"{path} has no column 'name'. Add one with each electrode's channel.")
        points = np.array([table.numbers(axis) for axis in "xyz"], float).T
        return {row.required(naming[0]): point for row, point in zip(table.rows, points, strict=True)}
    read: Any = mne.channels.read_dig_captrak if path.suffix == ".bvct" else mne.channels.read_custom_montage
    with parsing(str(path), "a file of electrode positions that MNE reads", quote_library=True):
        found = read(path).get_positions()
    return dict(found["ch_pos"]) | {name: found[name] for name in LANDMARKS if found[name] is not None}


def montage_of(points: Points, source: Path) -> Montage:
    """x points right, y to the nose and z up, unless the nasion and ears, or 10-05 sites, show otherwise."""
    import mne

    points = {name: xyz for name, xyz in points.items() if np.isfinite(xyz).all() and np.any(xyz)}
    landmarks = {
        landmark: points.pop(name)
        for landmark, spellings in LANDMARKS.items()
        for name in list(points)
        if re.fullmatch(spellings, name, re.I)
    }
    if not points:
        return {}
    names, xyz, centre = list(points), np.array(list(points.values()), float), np.zeros(3)
    if len(landmarks) == len(LANDMARKS):
        xyz = mne.transforms.apply_trans(mne.transforms.get_ras_to_neuromag_trans(**landmarks), xyz)
        centre[2] = np.linalg.norm(landmarks["lpa"] - landmarks["rpa"]) / 4  # 4 cm above the ears
    towards = _from_centre(xyz, centre)
    if not np.isfinite(towards).all() or len(np.unique(towards.round(3), axis=0)) <= len(names) / 2:
        raise UserError(f"{source} does not give each electrode a position of its own. Correct it, or name a montage.")

    if sites := sites_among(names):
        rows, expected = [names.index(name) for name in sites], directions(list(sites.values()))
        if _spreads(expected):
            from scipy.spatial.transform import Rotation

            towards = Rotation.align_vectors(expected, towards[rows])[0].apply(towards)
        if np.quantile((towards[rows] * expected).sum(axis=1), 0.25) < np.cos(np.radians(MAX_SITE_DEGREES)):
            raise UserError(
                f"{source} puts electrodes such as {next(iter(sites))} far from the sites of those names. "
                "Give positions with x to the right, y to the nose and z up, or name a montage."
            )
    return _named(names, towards)


def _named(names: list[str], towards: np.ndarray) -> Montage:
    sites = sites_among(names)
    return {label_key(name): sites.get(name, own) for name, own in zip(names, placed(names, towards), strict=True)}


def _from_centre(xyz: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """(points, 3) unit vectors from the centre of the sphere that fits them, or from `centre` if none is clear."""
    if len(xyz) >= MIN_FOR_SPHERE and _spreads(xyz - xyz.mean(axis=0)):
        centre = np.linalg.lstsq(np.c_[2 * xyz, np.ones(len(xyz))], (xyz**2).sum(axis=1))[0][:3]
    return (xyz - centre) / np.linalg.norm(xyz - centre, axis=1, keepdims=True)


def _spreads(vectors: np.ndarray) -> bool:
    """Whether they reach well into all three dimensions."""
    return np.linalg.matrix_rank(vectors, rtol=0.15) == 3
