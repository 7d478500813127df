"""Which of a recording's channels are scalp electrodes, and where they lie."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.dsp.electrodes import canonical_name, find_electrode, is_site, label, label_key, labels, positions
from emo_ssl.errors import UserError
from emo_ssl.names import listing, natural_key
from emo_ssl.readers.base import Reading
from emo_ssl.readers.montages import LANDMARKS, Montage, Points, load_montage, montage_of, sites_among

MOST_UNPLACED = 0.5  # the share of a file's EEG channels that may be dropped for want of a position
MOST_OFF_CAP = 0.1  # the same for a cap that is named or assumed: with more, it is another cap
SAME_CAP_METRES = 0.03  # two heads' electrodes are the same if the median one is this near its namesake

# EDF and others give no channel types, so only a name can tell.
_NOT_EEG = re.compile(
    r"-$|none$|.*(?:e[ocmk]g|cq)|(?:exg|aux|bip|dc|gsr|eda|erg|ppg|acc|ttl|sti|trig|misc|x|pg|sp|[lsi]o)[\s_]*\d*$"
    r"|(?:resp|temp|plet|status|marker|event|gyro|accel|nz|nas|[lr]pa|fid|s[ap]o2|cms|drl|gnd)"
)
_LIKE_EEG = re.compile(r"[a-z]{0,3}[\s_-]?\d+[a-z]{0,2}")
_PAIR = re.compile(r"(.*\S)\s*[-:/_]\s*([a-z][a-z\d]*)[\s.]*", re.I)
_BIOSEMI_CAPS = {size: f"biosemi{size}" for size in (16, 32, 64, 128, 160, 256)}
_EGI_NETS = {size: f"GSN-HydroCel-{size}{'_1.0' * (size == 64)}" for size in (32, 64, 128, 256)}

ByIndex = dict[int, str]  # channel names


def sort_channels(
    path: Path, info: Any, reading: Reading, cap: Sequence[str] = (), points: Callable[[], Points] = dict
) -> tuple[dict[str, int], list[str]]:
    """From an mne Info: each electrode's channel index by its canonical name, and the other signals' names.

    cap: the electrodes that are wanted, such as a saved model's. They lend their positions to channels of their labels.
    points: reads any positions that were stored beside the file, by channel name
    """
    typed = {index: info.ch_names[index] for index, kind in enumerate(info.get_channel_types()) if kind == "eeg"}
    names = _scalp_channels(_plain(typed))
    if reading.channels is not None:
        names = _as_listed(path, typed, names, reading.channels)
    sites = sites_among(names.values())
    if reading.montage is not None:
        montage = load_montage(reading.montage)
        _refuse_count_from_zero(path, names, montage)
        _refuse_smaller_cap(path, names, reading.montage, montage)
    else:
        others = {index: name for index, name in names.items() if name not in sites}
        montage = _stored(path, info, names, others, points) or _assumed(path, cap, others)
    montage = _as_on(cap, montage)

    electrodes: dict[str, int] = {}
    for index, name in names.items():
        electrode = sites.get(name) or montage.get(label_key(name))
        if electrode and electrodes.setdefault(electrode, index) != index:
            first = names[electrodes[electrode]]
            both = f"'{first}' and '{name}' are both electrode {label(electrode)}"
            raise UserError(
                f"{path}: {f'two channels are named {name}' if first == name else both}. List the EEG channels' "
                "sites in order with data.channels (--channels), with - for the one to leave out."
            )
    if not (cap and all(find_electrode(name, list(electrodes)) for name in cap)):
        unplaced = {index: name for index, name in names.items() if index not in electrodes.values()}
        _refuse_losses(path, info, reading, electrodes, unplaced)
    return electrodes, [name for index, name in enumerate(info.ch_names) if index not in electrodes.values()]


def _plain(typed: ByIndex) -> ByIndex:
    """Without the numbers that MNE adds to repeated names, a BioSemi box's number, or a reference that most share."""
    repeated = {name[:-2] for name in typed.values() if name.endswith("-0") and f"{name[:-2]}-1" in typed.values()}
    names = {}
    for index, name in zip(typed, labels(typed.values()), strict=True):
        stem = name.rpartition("-")[0]
        names[index] = stem if stem in repeated else re.sub(r"^1-(?=[A-Za-z]+\d)", "", name)
    pairs = {
        index: pair for index, name in names.items() if (pair := _PAIR.fullmatch(name)) and pair[1].lower() != "eeg"
    }
    pairs = {index: pair for index, pair in pairs.items() if _is_like_eeg(pair[1])}
    n_single_sites = len(sites_among([name for index, name in names.items() if index not in pairs]))
    for reference, count in Counter(pair[2].lower() for pair in pairs.values()).most_common(1):
        if count > max(1, len(pairs) / 2, n_single_sites):
            names |= {index: pair[1] for index, pair in pairs.items() if pair[2].lower() == reference}
    return names


def _scalp_channels(names: ByIndex) -> ByIndex:
    """Without other signals. A1, M1 and E1 are an ear, a mastoid and an eye, unless in a series."""
    keys = {index: label_key(name) for index, name in names.items()}
    series = {match[1] for name in names.values() if (match := re.search(r"\b([ame])0*([3-9]|[1-9]\d)", name.lower()))}
    off_scalp = [re.compile(rf"(eeg\W*)?{letter}[12]\b", re.I) for letter in {*"ame"} - series]
    return {
        index: name
        for index, name in names.items()
        if not _NOT_EEG.match(keys[index]) and not any(pattern.match(name) for pattern in off_scalp)
    }


def _is_like_eeg(name: str) -> bool:
    return bool(canonical_name(name) or name.lower().startswith("eeg") or _LIKE_EEG.fullmatch(label_key(name)))


def _as_listed(path: Path, typed: ByIndex, names: ByIndex, listed: Sequence[str]) -> ByIndex:
    like_eeg = {index: name for index, name in names.items() if _is_like_eeg(name)}
    for channels in (like_eeg, names, typed):
        if len(channels) == len(listed):
            return _scalp_channels(dict(zip(channels, listed, strict=True)))
    found = [typed[index] for index in like_eeg or typed]
    raise UserError(
        f"data.channels (--channels) lists {len(listed)} sites, but {path} has {len(found)} EEG channels "
        f"({listing(found)}). Give one site for each, in order, with - for any to leave out."
    )


def _stored(path: Path, info: Any, names: ByIndex, others: ByIndex, beside: Callable[[], Points]) -> Montage:
    """From the file's own positions, where these place a channel that is no 10-05 site."""
    if not any(map(_is_like_eeg, others.values())) and len(others) <= len(names) / 2:
        return {}
    points = beside() or {channel["ch_name"]: channel["loc"][:3] for channel in info["chs"]}
    if not any(np.nan_to_num(points.get(info.ch_names[index], 0)).any() for index in others):
        return {}
    landmarks = {name: xyz for name, xyz in points.items() if name in LANDMARKS}
    own = {name: points[info.ch_names[index]] for index, name in names.items() if info.ch_names[index] in points}
    return montage_of(own | landmarks, path)


def _assumed(path: Path, cap: Sequence[str], others: ByIndex) -> Montage:
    """The cap's own positions, if the file has its labels. Any other numbered cap has some of them too."""
    montage, keys = _by_label(cap), {label_key(name) for name in others.values()}
    keys = {key for key in keys if key in montage or _is_like_eeg(key)}
    if len(keys ^ set(montage)) > MOST_OFF_CAP * len(montage):
        return {}
    _refuse_count_from_zero(path, others, montage)
    return montage


def _refuse_count_from_zero(path: Path, names: ByIndex, montage: Montage) -> None:
    if "0" in map(label_key, names.values()) and "1" in montage and "0" not in montage:
        raise UserError(
            f"{path} numbers its channels from 0, and the cap its electrodes from 1, so each would lie at another's "
            "place. List the cap's labels in the channels' order with data.channels (--channels), as in [E1,E2,...]."
        )


def _refuse_smaller_cap(path: Path, names: ByIndex, name: str, montage: Montage) -> None:
    """A maker's caps of all sizes begin with the same labels, at different places."""
    if not re.fullmatch(r"biosemi\d+|gsn-hydrocel-\d+(_1\.0)?|egi_256", name.lower()):
        return
    series = [key for key in montage if re.fullmatch(r"[a-h]?\d+", key)]
    found = {*series} & {*map(label_key, names.values())}
    size = len(found) // 2 * 2  # EGI's reference may be one more
    smaller = (_EGI_NETS if "1" in series else _BIOSEMI_CAPS).get(size)
    if smaller and size < len(series) - 1 and found == {*sorted(series, key=natural_key)[: len(found)]}:
        raise UserError(
            f"{path} has exactly the channels of {smaller}, which lie elsewhere on {name}. Set data.montage "
            f"(--montage) to {smaller}. If they are part of the larger cap, give it a file of their positions."
        )


def _as_on(cap: Sequence[str], montage: Montage) -> Montage:
    """Positions that are measured differ a little from head to head. The cap's then stand for all."""
    known = _by_label(cap)
    shared = [key for key in montage if key in known]
    if not shared:
        return montage
    gaps = positions([montage[key] for key in shared]) - positions([known[key] for key in shared])
    is_same = np.median(np.linalg.norm(gaps, axis=1)) <= SAME_CAP_METRES
    return montage | {key: known[key] for key in shared} if is_same else montage


def _by_label(cap: Sequence[str]) -> Montage:
    return {label_key(label(name)): name for name in cap if not is_site(name)}


def _refuse_losses(path: Path, info: Any, reading: Reading, electrodes: Mapping[str, int], unplaced: ByIndex) -> None:
    if reading.channels is not None and unplaced:
        raise UserError(
            f"data.channels (--channels) lists {listing(unplaced.values())}, whose position is unknown. Use 10-05 "
            "sites or the labels of data.montage (--montage), and - for a channel to leave out."
        )
    pairs = {index: pair for index, name in unplaced.items() if (pair := _PAIR.fullmatch(name))}
    bipolar = {index: site for index, pair in pairs.items() if (site := canonical_name(pair[1]))}
    lost = [
        name
        for index, name in unplaced.items()
        if (bipolar[index] not in electrodes if index in bipolar else _is_like_eeg(name))
    ]
    n_eeg = len(lost) + len(electrodes)
    if electrodes and len(lost) <= (MOST_UNPLACED if reading.montage is None else MOST_OFF_CAP) * n_eeg:
        return
    if reading.montage is not None:
        cause = f": the montage {reading.montage} lacks {len(lost)} of its {n_eeg} EEG channels ({listing(lost, 6)})"
    elif electrodes:
        cause = f": {len(lost)} of its {n_eeg} EEG channels ({listing(lost, 6)}) are not named by 10-05 sites"
    else:
        cause = f" names no scalp electrodes among its signals ({listing(info.ch_names)})"
    if len(bipolar) > len(lost) / 2:
        raise UserError(f"{path}{cause}. They are bipolar pairs. Export the recording against one common reference.")
    raise UserError(
        f"{path}{cause}. Name the cap with data.montage (--montage): {_likely_montage(info.ch_names)}, or a file of "
        "positions. Or list the channels' sites in order with data.channels (--channels)."
    )


def _likely_montage(names: Collection[str]) -> str:
    """Only a hint: caps of other layouts have the same labels."""
    n_sockets = sum(bool(re.fullmatch(r"[A-H]\d+", name)) for name in names)
    if "A3" in names and n_sockets in _BIOSEMI_CAPS:
        return f"{_BIOSEMI_CAPS[n_sockets]} if it is BioSemi's standard one"
    if "E3" in names and (net := _EGI_NETS.get(n_sockets // 2 * 2)):
        return f"{net} if it is EGI's HydroCel net"
    return "one of MNE's, such as biosemi64"
