"""Small seeded datasets, written in each true on-disk layout.

Every writer takes `subjects` (a count, or their numbers), `seconds` per trial, and `signal`, a function from
a `Slot` to (channels, samples) in microvolts: `noise` by default, `markers` to trace where samples end up, or
`altered({2})` for noise that differs in subject 2 alone. Writers of rated datasets take `ratings` likewise.
Channel orders and label orders are spelled out here again, so that the readers are checked against them.
"""

import csv
import pickle
import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np


def _names(text: str) -> list[str]:
    return text.split()


GENEVA = _names(
    "Fp1 AF3 F3 F7 FC5 FC1 C3 T7 CP5 CP1 P3 P7 PO3 O1 Oz Pz "
    "Fp2 AF4 Fz F4 F8 FC6 FC2 Cz C4 T8 CP6 CP2 P4 P8 PO4 O2"
)
TWENTE = _names(
    "Fp1 AF3 F7 F3 FC1 FC5 T7 C3 CP1 CP5 P7 P3 Pz PO3 O1 Oz "
    "O2 PO4 P4 P8 CP6 CP2 C4 T8 FC6 FC2 F4 F8 AF4 Fp2 Fz Cz"
)
TEN_TWENTY = _names("Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2")


# Signals


@dataclass(frozen=True)
class Slot:
    """A stretch of signal that a writer needs."""

    subject: int
    session: int
    trial: int
    n_channels: int
    n_samples: int
    sfreq: float
    is_baseline: bool = False


Signal = Callable[[Slot], np.ndarray]
Subjects = int | Iterable[int]


def noise(slot: Slot, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng([seed, slot.subject, slot.session, slot.trial, slot.is_baseline])
    return 10 * rng.standard_normal((slot.n_channels, slot.n_samples))


def altered(subjects: Collection[int]) -> Signal:
    return lambda slot: noise(slot, seed=int(slot.subject in subjects))


def markers(slot: Slot) -> np.ndarray:
    """Each channel starts with its subject, session, trial, index and baseline flag, and ends in -1."""
    signal = np.zeros((slot.n_channels, slot.n_samples))
    signal[:, :5] = slot.subject, slot.session, slot.trial, 0, slot.is_baseline
    signal[:, 3] = np.arange(slot.n_channels)
    signal[:, -1] = -1
    return signal


def _numbers(subjects: Subjects) -> list[int]:
    return list(range(1, subjects + 1) if isinstance(subjects, int) else subjects)


# File formats


def write_csv(path: Path, rows: Iterable[Sequence[object]], delimiter: str = ",") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def python2_pickle(arrays: dict[str, np.ndarray]) -> bytes:
    """What Python 2's cPickle writes at protocol 2 for float64 arrays, whose bytes it stores as a `str`."""

    def text(content: bytes) -> bytes:
        return b"T" + struct.pack("<i", len(content)) + content

    def array(values: np.ndarray) -> bytes:
        empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        shape = b"(" + b"".join(b"J" + struct.pack("<i", length) for length in values.shape) + b"t"
        dtype = (
            b"cnumpy\ndtype\nU\x02f8K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        )
        return empty + b"(K\x01" + shape + dtype + b"\x89" + text(values.astype("<f8").tobytes()) + b"tb"

    return (
        b"\x80\x02}(" + b"".join(text(key.encode()) + array(value) for key, value in arrays.items()) + b"u."
    )


def write_mat(path: Path, variables: dict[str, object], version: str = "5") -> Path:
    """Dictionaries become structs, and object arrays cells. `version` is "5", "7" (compressed) or "7.3"."""
    from scipy.io import savemat

    path.parent.mkdir(parents=True, exist_ok=True)
    if version == "7.3":
        _write_hdf5_mat(path, variables)
    else:
        savemat(path, variables, do_compression=version == "7")
    return path


def _write_hdf5_mat(path: Path, variables: dict[str, object]) -> None:
    import h5py

    def store(parent: h5py.Group, name: str, value: object) -> h5py.HLObject:
        if isinstance(value, dict):
            node, matlab_class = parent.create_group(name), "struct"
            for field, content in value.items():
                store(node, field, content)
        elif isinstance(value, str):
            letters = np.array([[ord(letter)] for letter in value], np.uint16)
            node, matlab_class = parent.create_dataset(name, data=letters), "char"
        elif (array := np.atleast_2d(value).T).dtype == object:  # MATLAB stores axes in reverse
            pool = parent.file.require_group("#refs#")
            node, matlab_class = parent.create_dataset(name, array.shape, h5py.ref_dtype), "cell"
            for index in np.ndindex(array.shape):
                node[index] = store(pool, str(len(pool)), array[index]).ref
        else:
            node = parent.create_dataset(name, data=array)
            matlab_class = {"float64": "double", "float32": "single"}.get(array.dtype.name, array.dtype.name)
        node.attrs["MATLAB_class"] = np.bytes_(matlab_class)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")


def write_edf(path: Path, signal: np.ndarray, names: Sequence[str], sfreq: float, unit: str = "uV") -> Path:
    import edfio

    path.parent.mkdir(parents=True, exist_ok=True)
    limit = max(200, float(np.ceil(np.abs(signal).max())))
    channels = [
        edfio.EdfSignal(row, sfreq, label=name, physical_dimension=unit, physical_range=(-limit, limit))
        for row, name in zip(signal, names, strict=True)
    ]
    edfio.Edf(channels).write(path)
    return path


# A manifest


def write_manifest(
    folder: Path,
    subjects: Subjects = 4,
    seconds: int = 4,
    *,
    trials: int = 4,
    sessions: int = 1,
    electrodes: Sequence[str] = TEN_TWENTY,
    sfreq: int = 128,
    signal: Signal = noise,
    label: Callable[[int, int], object] = lambda subject, trial: ("sad", "happy")[trial % 2],
) -> Path:
    """One EDF file per trial, and the table `trials.csv`, whose path is returned."""
    rows: list[Sequence[object]] = [("file", "subject", "session", "stimulus", "label")]
    for subject in _numbers(subjects):
        for session, trial in np.ndindex(sessions, trials):
            slot = Slot(subject, session + 1, trial + 1, len(electrodes), seconds * sfreq, sfreq)
            name = f"eeg/s{subject:02}_{slot.session}_{slot.trial}.edf"
            write_edf(folder / name, signal(slot), electrodes, sfreq)
            rows.append(
                (name, f"{subject:02}", slot.session, f"clip{slot.trial}", label(subject, slot.trial))
            )
    return write_csv(folder / "trials.csv", rows)


# DEAP


def deap_ratings(subject: int) -> np.ndarray:
    """(40 videos, 4 scales) from 1 to 9."""
    return np.random.default_rng([1, subject]).uniform(1, 9, (40, 4)).round(2)


def deap_order(subject: int) -> np.ndarray:
    """The videos' numbers in the order shown."""
    return np.random.default_rng([2, subject]).permutation(40) + 1


def mirrored(ratings: np.ndarray) -> np.ndarray:
    """The ratings as the altered copy has them."""
    ratings = ratings.copy()
    both_high = (ratings[:, :2] > 5).all(axis=1)
    ratings[both_high, :2] = 9 - ratings[both_high, :2]
    return ratings


def write_deap(
    folder: Path,
    subjects: Subjects = 2,
    seconds: int = 2,
    *,
    form: str = "python2",
    signal: Signal = noise,
    ratings: Callable[[int], np.ndarray] = deap_ratings,
) -> Path:
    """The preprocessed release, with 3 s of baseline before `seconds` of each video. Returns `folder`.

    `form` is "python2" or "python3" for .dat files, or a MAT version. No ratings table is written.
    """
    for subject in _numbers(subjects):
        data = np.stack(
            [
                np.hstack(
                    [
                        signal(Slot(subject, 1, video, 40, 3 * 128, 128, is_baseline=True)),
                        signal(Slot(subject, 1, video, 40, seconds * 128, 128)),
                    ]
                )
                for video in range(1, 41)
            ]
        )
        content = {"labels": ratings(subject), "data": data}
        if form.startswith("python"):
            path = folder / "data_preprocessed_python" / f"s{subject:02}.dat"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(python2_pickle(content) if form == "python2" else pickle.dumps(content))
        else:
            write_mat(folder / "data_preprocessed_matlab" / f"s{subject:02}.mat", content, form)
    return folder


def write_deap_table(
    folder: Path, subjects: Subjects = 2, ratings: Callable[[int], np.ndarray] = deap_ratings
) -> Path:
    """metadata_csv/participant_ratings.csv, whose path is returned."""
    header = "Participant_id Trial Experiment_id Start_time Valence Arousal Dominance Liking Familiarity"
    rows = [
        (
            subject,
            position,
            video,
            900_000 * position,
            *ratings(subject)[video - 1],
            "" if subject == 2 else 3,
        )
        for subject in _numbers(subjects)
        for position, video in enumerate(deap_order(subject), start=1)
    ]
    return write_csv(folder / "metadata_csv" / "participant_ratings.csv", [header.split(), *rows])


def write_deap_bdf(
    folder: Path,
    subjects: Subjects = 2,
    seconds: int = 2,
    *,
    sfreq: int = 512,
    signal: Signal = noise,
    ratings: Callable[[int], np.ndarray] = deap_ratings,
    unrecorded: Collection[int] = (),
) -> Path:
    """The original release and its ratings table. Returns `folder`.

    `signal` is asked for Geneva order. `unrecorded` indexes videos to leave out, in the order shown.
    """
    subjects = _numbers(subjects)
    peripheral = [*(f"EXG{n}" for n in range(1, 9)), "GSR1", "GSR2", "Erg1", "Erg2", "Resp", "Plet", "Temp"]
    for subject in subjects:
        parts = [(1, np.zeros((32, sfreq)))]  # status code and EEG
        for video in np.delete(deap_order(subject), list(unrecorded)).tolist():
            parts += [
                (3, signal(Slot(subject, 1, video, 32, 3 * sfreq, sfreq, is_baseline=True))),
                (4, signal(Slot(subject, 1, video, 32, seconds * sfreq, sfreq))),
                (5, np.zeros((32, sfreq))),
            ]
        status = np.concatenate([np.where(np.arange(eeg.shape[1]) < 5, code, 0) for code, eeg in parts])
        if subject >= 24:
            status = np.where(status, 0x18FF00 + status, 1703680)
        order = TWENTE if subject <= 22 else GENEVA
        unnamed = ["Status"] if subject <= 23 else [""] if subject <= 28 else ["", ""]
        names = [*order, *peripheral, *unnamed]
        digital = np.zeros((len(names), len(status)), "<i4")
        digital[:32] = np.hstack([eeg for _, eeg in parts])[[GENEVA.index(name) for name in order]] * 32
        digital[-1] = status
        _write_biosemi(folder / "data_original" / f"s{subject:02}.bdf", digital, names, sfreq)
    write_deap_table(folder, subjects, ratings)
    return folder


def _write_biosemi(path: Path, digital: np.ndarray, names: list[str], sfreq: int) -> None:
    """BDF at BioSemi's 32 steps per microvolt, in records of one second."""

    def fields(width: int, *values: object) -> bytes:
        return b"".join(str(value).ljust(width).encode() for value in values)

    n = len(names)
    header = b"\xffBIOSEMI" + fields(80, "", "") + fields(8, "01.07.10", "10.00.00", 256 * (n + 1))
    header += (
        fields(44, "24BIT") + fields(8, digital.shape[1] // sfreq, 1) + fields(4, n) + fields(16, *names)
    )
    per_channel = [(80, ""), (8, "uV"), (8, -262143), (8, 262143), (8, -8388576), (8, 8388576), (80, "")]
    for width, value in [*per_channel, (8, sfreq), (32, "")]:
        header += fields(width, *[value] * n)
    records = np.ascontiguousarray(digital.reshape(n, -1, sfreq).swapaxes(0, 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + records.view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
