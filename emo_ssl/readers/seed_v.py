"""SEED-V: 16 subjects watch 15 film clips of five emotions in each of three sessions (Liu et al., 2021)."""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from emo_ssl.dsp import caps
from emo_ssl.errors import UserError
from emo_ssl.readers.base import Catalog, Source, Trial
from emo_ssl.readers.checks import USE_ORIGINAL, numbers, parsing, truncated
from emo_ssl.readers.dataset_files import by_folder, find_downloads, one_copy_each, published_stem
from emo_ssl.readers.labels import find_label_file
from emo_ssl.readers.pickles import unpickle
from emo_ssl.readers.recordings import Recording, excerpt
from emo_ssl.readers.seed import BANDS, SESSIONS, Notes, SEEDFamily

N_CLIPS = 15
N_TRAINING_CLIPS = 10  # each five in a row hold every emotion, and the standard split tests on the last five
SFREQ, STEPS_PER_S = 1000, 0.25
CODES = {  # by session
    1: (4, 1, 3, 2, 0, 4, 1, 3, 2, 0, 4, 1, 3, 2, 0),
    2: (2, 1, 3, 0, 4, 4, 0, 3, 2, 1, 3, 4, 1, 2, 0),
    3: (2, 1, 3, 0, 4, 4, 0, 3, 2, 1, 3, 4, 1, 2, 0),
}
PUBLISHED_TIMES = (  # seconds into the recording: for each session, the clips' starts and their ends
    (
        (30, 132, 287, 555, 773, 982, 1271, 1628, 1730, 2025, 2227, 2435, 2667, 2932, 3204),
        (102, 228, 524, 742, 920, 1240, 1568, 1697, 1994, 2166, 2401, 2607, 2901, 3172, 3359),
    ),
    (
        (30, 299, 548, 646, 836, 1000, 1091, 1392, 1657, 1809, 1966, 2186, 2333, 2490, 2741),
        (267, 488, 614, 773, 967, 1059, 1331, 1622, 1777, 1908, 2153, 2302, 2428, 2709, 2817),
    ),
    (
        (30, 353, 478, 674, 825, 908, 1200, 1346, 1451, 1711, 2055, 2307, 2457, 2726, 2888),
        (321, 418, 643, 764, 877, 1147, 1284, 1418, 1679, 1996, 2275, 2425, 2664, 2857, 3066),
    ),
)

_RECORDING = r"\d+_[123]_\d{8}(_repaired)?\.cnt"  # subject, session and date
_FEATURES = r"\d+_123\.npz"


class SEED_V(SEEDFamily):
    features: Literal["de"] | None = None

    known_as: ClassVar = "SEED-V"
    wanted: ClassVar = "SEED-V files (1_1_20180804.cnt or 1_123.npz, ...)"
    how_to_get: ClassVar = "SEED-V is licensed: request it at https://bcmi.sjtu.edu.cn/home/seed/"
    signals_folder: ClassVar = "EEG_raw"
    features_folder: ClassVar = "EEG_DE_features"
    n_subjects: ClassVar = 16
    emotions: ClassVar = dict(enumerate(("disgust", "fear", "sad", "neutral", "happy")))

    def catalog(self) -> Catalog:
        recordings = find_downloads(self.folder(), _RECORDING)
        features = [path for paths in by_folder(find_downloads(self.folder(), _FEATURES)) for path in paths]
        if not (features if self.features else recordings):
            raise self.other_release_only() if features or recordings else self.not_found()
        return self._feature_catalog(features) if self.features else self._signal_catalog(recordings)

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        clips = self._read_features(source) if self.features else _read_signals(source)
        for session, clip, code, fields in clips:
            yield Trial(
                subject=str(source.details["subject"]),
                session=str(session),
                number=clip,
                stimulus=f"{session}-{clip}",
                annotations={"emotion": self.emotions[code]},
                standard_test=clip > N_TRAINING_CLIPS,
                **fields,
            )

    def _signal_catalog(self, paths: list[Path]) -> Catalog:
        # One session also comes as a "repaired" copy, which lacks FC4. The original's samples can be read as they are.
        repaired, originals = (
            one_copy_each([path for path in paths if ("repaired" in path.name.lower()) == wanted], _subject_and_session)
            for wanted in (True, False)
        )
        files = dict(sorted((repaired | originals).items()))
        times, notes = _clip_times(paths[0].parent)
        sources = tuple(
            Source(path.name, (path,), {"subject": subject, "session": n, "times": times[n - 1]}, str(subject))
            for (subject, n), path in files.items()
        )
        notes += tuple(f"{repaired[key].name} is passed over for its original." for key in repaired if key in originals)
        return Catalog(sources, caps.SEED, SFREQ, notes=self.partial_note(files) + notes)

    def _feature_catalog(self, paths: list[Path]) -> Catalog:
        files = one_copy_each(paths, lambda path: _subject_and_session(path)[0])
        sources = tuple(Source(path.name, (path,), {"subject": n}, str(n)) for n, path in sorted(files.items()))
        notes = self.partial_note({(subject, session) for subject in files for session in SESSIONS})
        return Catalog(sources, caps.SEED, STEPS_PER_S, bands=BANDS, notes=notes)

    def _read_features(self, source: Source) -> Iterator[tuple[int, int, int, dict[str, Any]]]:
        """An archive of two pickles. Each is a dictionary by trial, from 0 through all three sessions."""
        path = source.paths[0]
        with parsing(str(path), "one of SEED-V's archives of features"), path.open("rb") as file:
            content = file.read()
            if content.startswith(b"PK") and b"PK\5\6" not in content[-1000:]:
                raise truncated(path, "it lacks the list that ends an archive")
            archive = np.load(BytesIO(content), allow_pickle=False)
            data, labels = (dict(unpickle(BytesIO(archive[key].tobytes()), str(path))) for key in ("data", "label"))
        for index in range(len(SESSIONS) * N_CLIPS):
            session, clip = index // N_CLIPS + 1, index % N_CLIPS + 1
            where, code = f"{path}: session {session}, clip {clip}", CODES[session][clip - 1]
            steps = numbers(data.get(index), ("steps", len(caps.SEED) * len(BANDS)), where)
            if not np.array_equal(np.unique(labels.get(index, ())), [code]):
                raise UserError(f"{where} is not labelled {code} ({self.emotions[code]}), as published. {USE_ORIGINAL}")
            signal = steps.reshape(-1, len(caps.SEED), len(BANDS)).swapaxes(0, 1)
            yield session, clip, code, {"signal": signal, "sfreq": STEPS_PER_S}


def _read_signals(source: Source) -> Iterator[tuple[int, int, int, dict[str, Any]]]:
    recording, session = Recording(source.paths[0]), source.details["session"]
    spans = (recording.sfreq * np.array(source.details["times"])).round().astype(int).T.tolist()  # (clips, 2)
    if spans[-1][1] > recording.n_samples:
        lasts_s, needed_s = (n_samples / recording.sfreq for n_samples in (recording.n_samples, spans[-1][1]))
        raise truncated(recording.path, f"it lasts {lasts_s:g} s, and session {session}'s clips end at {needed_s:g} s")
    for clip, (code, span) in enumerate(zip(CODES[session], spans, strict=True), start=1):
        yield session, clip, code, excerpt(recording, caps.SEED, span)


def _subject_and_session(path: Path) -> tuple[int, int]:
    subject, session, *_ = published_stem(path).split("_")
    return int(subject), int(session)


def _clip_times(signals_folder: Path) -> tuple[list[Any], Notes]:
    """(sessions, 2, clips) as in PUBLISHED_TIMES, from the download's list of them."""
    name = "trial_start_end_timestamp.txt"
    path = find_label_file(re.escape(name), signals_folder)
    text = path.read_text("latin1").replace("\0", "") if path else ""
    lists = [list(map(float, re.findall(r"\d+\.?\d*", row))) for row in re.findall(r"\[([^\]]*)\]", text)]
    published = np.array(PUBLISHED_TIMES, float)
    if list(map(len, lists)) != [N_CLIPS] * 2 * len(SESSIONS):
        return published.tolist(), (f"No {name} lists every clip's start and end, so the published times are used.",)
    times = np.reshape(lists, published.shape)
    if (times[:, 1] <= times[:, 0]).any() or (times[:, 0, 1:] < times[:, 1, :-1]).any():
        raise UserError(f"{path} lists clips that overlap, or that end before they start. {USE_ORIGINAL}")
    notes = (
        () if np.array_equal(times, published) else (f"{name} differs from the published times, and is used as it is.",)
    )
    return times.tolist(), notes
