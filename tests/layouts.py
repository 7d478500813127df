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
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np


def _names(text: str) -> list[str]:
    return text.split()


GENEVA = _names(
    "Fp1 AF3 F3 F7 FC5 FC1 C3 T7 CP5 CP1 P3 P7 PO3 O1 Oz Pz Fp2 AF4 Fz F4 F8 FC6 FC2 Cz C4 T8 CP6 CP2 P4 P8 PO4 O2"
)
TWENTE = _names(
    "Fp1 AF3 F7 F3 FC1 FC5 T7 C3 CP1 CP5 P7 P3 Pz PO3 O1 Oz O2 PO4 P4 P8 CP6 CP2 C4 T8 FC6 FC2 F4 F8 AF4 Fp2 Fz Cz"
)
TEN_TWENTY = _names("Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2")
EMOTIV = _names("AF3 F7 F3 FC5 T7 P7 O1 O2 P8 T8 FC6 F4 F8 AF4")
NEUROSCAN = _names(
    "FP1 FPZ FP2 AF3 AF4 F7 F5 F3 F1 FZ F2 F4 F6 F8 FT7 FC5 FC3 FC1 FCZ FC2 FC4 FC6 FT8 "
    "T7 C5 C3 C1 CZ C2 C4 C6 T8 M1 TP7 CP5 CP3 CP1 CPZ CP2 CP4 CP6 TP8 M2 P7 P5 P3 P1 PZ P2 P4 P6 P8 "
    "PO7 PO5 PO3 POZ PO4 PO6 PO8 CB1 O1 OZ O2 CB2"
)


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
        dtype = b"cnumpy\ndtype\nU\x02f8K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        return empty + b"(K\x01" + shape + dtype + b"\x89" + text(values.astype("<f8").tobytes()) + b"tb"

    return b"\x80\x02}(" + b"".join(text(key.encode()) + array(value) for key, value in arrays.items()) + b"u."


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


def write_cnt(
    path: Path,
    signal: np.ndarray,
    names: Sequence[str],
    sfreq: int,
    dtype: str = "<i4",
    microvolts_per_step: float = 0.001,
    stated_count: int = 0,
) -> Path:
    """Neuroscan's format, with an empty table of events."""
    samples = (signal / microvolts_per_step).round().T.astype(dtype).tobytes()
    content = bytearray(b"Version 3.0".ljust(900 + 75 * len(signal), b"\0"))
    struct.pack_into("<H4xH", content, 370, len(signal), sfreq)
    struct.pack_into("<i18xi", content, 864, stated_count, len(content) + len(samples))
    for n, name in enumerate(names):
        fields = name.encode(), n % 2 + n, n // 2, 204.8, microvolts_per_step
        struct.pack_into("<10s9xff32xf8xf", content, 900 + 75 * n, *fields)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content + samples + b"\2" + bytes(8))
    return path


def write_edf(
    path: Path,
    signal: np.ndarray,
    names: Sequence[str],
    sfreq: float,
    unit: str = "uV",
    annotations: Sequence[tuple[float, float | None, str]] = (),
) -> Path:
    import edfio

    path.parent.mkdir(parents=True, exist_ok=True)
    limit = max(200, float(np.ceil(np.abs(signal).max())))
    channels = [
        edfio.EdfSignal(row, sfreq, label=name, physical_dimension=unit, physical_range=(-limit, limit))
        for row, name in zip(signal, names, strict=True)
    ]
    edfio.Edf(channels, annotations=[edfio.EdfAnnotation(*each) for each in annotations] or None).write(path)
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
            rows.append((name, f"{subject:02}", slot.session, f"clip{slot.trial}", label(subject, slot.trial)))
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


def write_deap_table(folder: Path, subjects: Subjects = 2, ratings: Callable[[int], np.ndarray] = deap_ratings) -> Path:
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
    header += fields(44, "24BIT") + fields(8, digital.shape[1] // sfreq, 1) + fields(4, n) + fields(16, *names)
    per_channel = [(80, ""), (8, "uV"), (8, -262143), (8, 262143), (8, -8388576), (8, 8388576), (80, "")]
    for width, value in [*per_channel, (8, sfreq), (32, "")]:
        header += fields(width, *[value] * n)
    records = np.ascontiguousarray(digital.reshape(n, -1, sfreq).swapaxes(0, 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + records.view(np.uint8).reshape(-1, 4)[:, :3].tobytes())


# DREAMER

DREAMER_OFFSET = 4200


def dreamer_ratings(subject: int) -> np.ndarray:
    """(18 clips, 3 scales), integers from 1 to 5."""
    return np.random.default_rng([3, subject]).integers(1, 6, (18, 3), dtype=np.uint8)


def cells(items: Sequence[object], shape: tuple[int, int] = (-1, 1)) -> np.ndarray:
    return np.fromiter(items, dtype=object).reshape(shape)


def dreamer_struct(
    subjects: int = 2,
    seconds: int = 2,
    signal: Signal = noise,
    ratings: Callable[[int], np.ndarray] = dreamer_ratings,
) -> dict[str, Any]:
    """Every third clip is a second longer. The baselines last `seconds` too, up to their true 61."""

    def recordings(subject: int, n_channels: int, sfreq: int, offset: float) -> dict[str, np.ndarray]:
        def clip(number: int, is_baseline: bool) -> np.ndarray:
            length = sfreq * (min(seconds, 61) if is_baseline else seconds + (number % 3 == 0))
            return offset + signal(Slot(subject, 1, number, n_channels, length, sfreq, is_baseline)).T

        parts = {"baseline": True, "stimuli": False}
        return {part: cells([clip(n, is_baseline) for n in range(1, 19)]) for part, is_baseline in parts.items()}

    data = [
        {
            "Age": "25",
            "Gender": "female",
            "EEG": recordings(subject, 14, 128, DREAMER_OFFSET),
            "ECG": recordings(subject, 2, 256, 2000),
            "ScoreValence": ratings(subject)[:, [0]],
            "ScoreArousal": ratings(subject)[:, [1]],
            "ScoreDominance": ratings(subject)[:, [2]],
        }
        for subject in range(1, subjects + 1)
    ]
    return {
        "Data": cells(data, (1, -1)),
        "EEG_SamplingRate": 128.0,
        "ECG_SamplingRate": 256.0,
        "EEG_Electrodes": cells(EMOTIV, (1, -1)),
        "noOfSubjects": float(subjects),
        "noOfVideoSequences": 18.0,
        "Version": "1.0.2",
    }


def write_dreamer(
    folder: Path,
    subjects: int = 2,
    seconds: int = 2,
    *,
    version: str = "5",
    signal: Signal = noise,
    ratings: Callable[[int], np.ndarray] = dreamer_ratings,
) -> Path:
    """DREAMER.mat, with the headset's offset added to the signals. Returns `folder`."""
    write_mat(folder / "DREAMER.mat", {"DREAMER": dreamer_struct(subjects, seconds, signal, ratings)}, version)
    return folder


# SEED

SEED_LABELS = (1, 0, -1, -1, 0, 1, -1, 0, 1, 1, 0, -1, 0, 1, -1)
SEED_DATES = _names(  # three for each subject
    "131027 131030 131107 140404 140413 140419 140603 140611 140629 140621 140702 140705 "
    "140411 140418 140506 130712 131016 131113 131027 131030 131106 140511 140514 140521 "
    "140620 140627 140704 131130 131204 131211 140618 140625 140630 131127 131201 131207 "
    "140527 140603 140610 140601 140615 140627 130709 131016 131105"
)


def write_seed(
    folder: Path,
    subjects: Subjects = 2,
    seconds: int = 2,
    *,
    sessions: Subjects = 3,
    features: bool = False,
    newer_layout: bool = False,
    version: str = "5",
    signal: Signal = noise,
    labels: Sequence[float] = SEED_LABELS,
) -> Path:
    """Preprocessed_EEG, or with `features` ExtractedFeatures. Returns `folder`.

    Every third clip is a second longer, and variables are stored in text order. Features are cut from
    `signal`, five values to a step: de_LDS holds them plus 20, and the other kinds other offsets.
    """
    kind = "Preprocessed_EEG" if not features else "ExtractedFeatures" + "_1s" * newer_layout
    target = folder / "SEED" / ("SEED_EEG" if newer_layout else "") / kind
    for subject, session in product(_numbers(subjects), _numbers(sessions)):
        variables: dict[str, object] = {}
        for clip in range(1, 16):
            length = seconds + (clip % 3 == 0)
            if features:
                values = signal(Slot(subject, session, clip, 62, 5 * length, 5)).reshape(62, length, 5)
                variables[f"de_LDS{clip}"], variables[f"de_movingAve{clip}"] = values + 20, values + 21
                variables[f"psd_LDS{clip}"], variables[f"dasm_LDS{clip}"] = values + 1e6, values[:27]
            else:
                slot = Slot(subject, session, clip, 62, 200 * length + 1, 200)
                variables[f"x{chr(96 + subject)}_eeg{clip}"] = signal(slot)
        date = SEED_DATES[3 * (subject - 1) + session - 1]
        write_mat(target / f"{subject}_20{date}.mat", dict(sorted(variables.items())), version)
    write_mat(target / "label.mat", {"label": np.array([labels])}, version)
    (target / "readme.txt").write_text("1 for positive, 0 for neutral, -1 for negative\n")
    return folder


# SEED-IV

SEED_IV_LABELS = ("123020010121112322330303", "213002023323201121030131", "122133311210233023002010")  # by session
SEED_IV_DATES = _names(  # three for each of the first four subjects
    "160518 161125 161126 150915 150920 151012 150919 151018 151101 151111 151118 151123"
)


def write_seed_iv(
    folder: Path,
    subjects: Subjects = 2,
    seconds: int = 2,
    *,
    sessions: Subjects = 3,
    features: bool = False,
    version: str = "5",
    signal: Signal = noise,
) -> Path:
    """eeg_raw_data, or with `features` eeg_feature_smooth, which has `seconds` steps as in `write_seed`."""
    target = folder / "SEED_IV" / ("eeg_feature_smooth" if features else "eeg_raw_data")
    for subject, session in product(_numbers(subjects), _numbers(sessions)):
        variables: dict[str, object] = {}
        for clip in range(1, 25):
            if features:
                values = signal(Slot(subject, session, clip, 62, 5 * seconds, 5)).reshape(62, seconds, 5)
                variables[f"de_LDS{clip}"], variables[f"de_movingAve{clip}"] = values + 20, values + 21
                variables[f"psd_LDS{clip}"] = values + 1e6
            else:
                slot = Slot(subject, session, clip, 62, 200 * seconds + 1, 200)
                variables[f"x{chr(96 + subject)}_eeg{clip}"] = signal(slot)
        date = SEED_IV_DATES[3 * (subject - 1) + session - 1]
        write_mat(target / str(session) / f"{subject}_20{date}.mat", dict(sorted(variables.items())), version)
        write_mat(
            target.parent / "eye_feature_smooth" / str(session) / f"{subject}_20{date}.mat", {"eye_1": np.ones(31)}
        )
    return folder


# SEED-V

SEED_V_LABELS = ("413204132041320", "213044032134120", "213044032134120")  # by session
SEED_V_CHANNELS = [*NEUROSCAN, "VEO", "HEO"]


def write_seed_v(
    folder: Path,
    subjects: Subjects = 2,
    seconds: int = 1,
    *,
    sessions: Subjects = 3,
    channels: Sequence[str] = SEED_V_CHANNELS,
    ending: str = "",
    signal: Signal = noise,
) -> Path:
    """EEG_raw, and the clips' times. Session n's clips begin after n seconds, and two of every three adjoin."""
    starts = [[session + clip * seconds + clip // 3 for clip in range(15)] for session in (1, 2, 3)]
    for subject, session in product(_numbers(subjects), _numbers(sessions)):
        whole = noise(Slot(subject, session, 0, len(channels), 1000 * (starts[session - 1][-1] + seconds), 1000))
        for clip, start in enumerate(starts[session - 1], start=1):
            slot = Slot(subject, session, clip, len(channels), 1000 * seconds, 1000)
            whole[:, 1000 * start : 1000 * (start + seconds)] = signal(slot)
        path = folder / "SEED-V" / "EEG_raw" / f"{subject}_{session}_2018080{9 - session}{ending}.cnt"
        write_cnt(path, whole, channels, 1000, stated_count=whole.shape[1])
    lines = [
        f"Session {session}:\nstart_second: {own}\nend_second: {[start + seconds for start in own]}\n"
        for session, own in enumerate(starts, start=1)
    ]
    (folder / "SEED-V" / "trial_start_end_timestamp.txt").write_text("\n".join(lines))
    return folder


def write_seed_v_features(folder: Path, subjects: Subjects = 2, steps: int = 2, *, signal: Signal = noise) -> Path:
    """EEG_DE_features, cut from `signal` five values to a step, and the eye movements' files of the same names."""
    for subject in _numbers(subjects):
        data, labels = {}, {}
        for index, (session, clip) in enumerate(product((1, 2, 3), range(1, 16))):
            values = signal(Slot(subject, session, clip, 62, 5 * steps, 5)).reshape(62, steps, 5)
            data[index] = np.stack([values[:, step].ravel() for step in range(steps)])
            labels[index] = np.full(steps, float(SEED_V_LABELS[session - 1][clip - 1]))
        eyes = {index: np.ones((steps, 33)) for index in data}
        for name, content in (("EEG_DE_features", data), ("Eye_movement_features", eyes)):
            path = folder / "SEED-V" / name / f"{subject}_123.npz"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, data=pickle.dumps(content, 3), label=pickle.dumps(labels, 3))
    return folder


# FACED

FACED_FIRST_COHORT = _names(  # as recorded
    "Fp1 Fp2 Fz F3 F4 F7 F8 FC1 FC2 FC5 FC6 Cz C3 C4 T7 T8 A1 A2 CP1 CP2 CP5 CP6 Pz P3 P4 P7 P8 PO3 PO4 Oz O1 O2"
)
FACED_ROWS = [name for name in FACED_FIRST_COHORT if name not in ("A1", "A2")] + ["A2", "A1"]


def write_faced(
    folder: Path,
    subjects: Subjects = 2,
    seconds: int = 2,
    *,
    features: bool = False,
    reordered: bool = True,
    signal: Signal = noise,
) -> Path:
    """Processed_data, or with `features` EEG_Features, and Recording_info.csv, where odd subjects are cohort 1.

    `signal` is asked for the order of FACED_ROWS. Unless `reordered`, the first cohort keeps its own.
    """
    subjects = _numbers(subjects)
    for subject in subjects:
        sfreq = 5 if features else 250
        clips = np.stack([signal(Slot(subject, 1, clip, 32, sfreq * seconds, sfreq)) for clip in range(1, 29)])
        if subject % 2 and not reordered:
            clips = clips[:, [FACED_ROWS.index(name) for name in FACED_FIRST_COHORT]]
        files = {f"Processed_data/sub{subject:03}.pkl": clips}
        if features:
            clips, name = clips.reshape(28, 32, seconds, 5), f"sub{subject:03}.pkl.pkl"
            files = {f"EEG_Features/DE/{name}": clips, f"EEG_Features/PSD/{name}": 1e3 * np.square(clips)}
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(pickle.dumps(content, 4))
    write_csv(folder / "Recording_info.csv", [("sub", "Cohort "), *((f"sub{n:03}", 2 - n % 2) for n in subjects)])
    return folder


# MPED

MPED_CODES = tuple(map(int, "02143567812386745" + "01562218764435378"))


def mped_name(subject: int) -> str:
    """Stands where a participant's name does, and must never come out again. Sorts as `subject` does."""
    return "private" + "".join(chr(97 + digit) for digit in divmod(subject, 26))


def write_mped(
    folder: Path,
    subjects: Subjects = 2,
    seconds: int = 1,
    *,
    version: str = "5",
    signal: Signal = noise,
    labels: Sequence[float] = MPED_CODES,
) -> Path:
    """raw_EEG_signals. Returns `folder`."""
    target = folder / "raw_EEG_signals"
    for subject in _numbers(subjects):
        name = mped_name(subject)
        for ending, segments in (("d", range(1, 18)), ("dd", range(18, 35))):
            variables: dict[str, object] = {
                f"raw_eeg{n}": signal(Slot(subject, 1, n, 67, 1000 * seconds, 1000)) for n in segments
            }
            write_mat(target / name / f"{name}_{ending}.mat", variables, version)
    write_mat(target / "raw_EEG_Label.mat", {"eeg_label": np.array([labels])}, version)
    return folder
