"""SEED: 15 subjects watch the same 15 film clips in each of three sessions (Zheng and Lu, 2015)."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Literal

from emo_ssl.dsp import caps
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers import seed_files
from emo_ssl.readers.base import Annotations, Catalog, Labels, Source, Trial
from emo_ssl.readers.checks import FETCH_AGAIN, numbers
from emo_ssl.readers.clip_labels import clip_codes, find_label_file, named_labels
from emo_ssl.readers.finding import FileReader, missing_note
from emo_ssl.readers.matlab import MatFile
from emo_ssl.readers.seed_files import N_CLIPS, Kind

EMOTIONS = {-1: "negative", 0: "neutral", 1: "positive"}
PUBLISHED_CODES = (1, 0, -1, -1, 0, 1, -1, 0, 1, 1, 0, -1, 0, 1, -1)
N_TRAINING_CLIPS = 9  # the standard split tests on the other six
PASSBAND = (0.0, 75.0)
BANDS = ((1.0, 4.0), (4.0, 8.0), (8.0, 14.0), (14.0, 31.0), (31.0, 50.0))

_RATES: dict[Kind, float] = {"signals": 200, "features": 1, "4 s features": 0.25}  # Hz


class SEED(FileReader):
    target: Literal["emotion"] = "emotion"
    features: Literal["de_LDS", "de_movingAve"] | None = None  # None reads the signals

    wanted: ClassVar = "SEED files (1_20131027.mat, ...)"
    how_to_get: ClassVar = "SEED is licensed: request it at https://bcmi.sjtu.edu.cn/home/seed/"

    def catalog(self) -> Catalog:
        kind, paths = self._files()
        sessions, numbering_notes = seed_files.sessions(paths)
        codes, label_notes = _codes(sessions[0].path.parent)
        sources = tuple(
            Source(
                f"subject {session.subject}, session {session.number}",
                (session.path,),
                {"subject": session.subject, "session": session.number, "codes": codes},
                str(session.subject),
            )
            for session in sessions
        )
        notes = (
            *missing_note("file for subjects", seed_files.missing(sessions)),
            *numbering_notes,
            *label_notes,
        )
        passband, bands = (None, BANDS) if self.features else (PASSBAND, None)
        return Catalog(sources, caps.SEED, _RATES[kind], passband, bands, notes)

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        file = MatFile(source.paths[0], seed_files.shown(source.paths[0]))
        variables = seed_files.trial_variables(file.shapes(), self.features or seed_files.SIGNAL_PREFIX)
        if absent := [clip for clip in range(1, N_CLIPS + 1) if clip not in variables]:
            raise UserError(
                f"{file.name} has no {self.features or 'signals'} for clips {listing(absent)}: "
                f"it is incomplete or is another file. {FETCH_AGAIN}"
            )
        shape = (len(caps.SEED), "steps", len(BANDS)) if self.features else (len(caps.SEED), "samples")
        for clip, code in enumerate(source.details["codes"], start=1):
            yield Trial(
                subject=str(source.details["subject"]),
                session=str(source.details["session"]),
                number=clip,
                stimulus=str(clip),
                annotations={"emotion": EMOTIONS[code]},
                signal=numbers(file.load(variables[clip]), shape, f"{file.name}: clip {clip}"),
                sfreq=catalog.sfreq,
                standard_test=clip > N_TRAINING_CLIPS,
            )

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        return named_labels([trial["emotion"] for trial in annotations], tuple(EMOTIONS.values()))

    def folder(self) -> Path:
        """A file in a folder of one subject or session stands for that folder's siblings too."""
        folder = super().folder()
        return folder.parent if folder.name.isdigit() and self.existing_root().is_file() else folder

    def _files(self) -> tuple[Kind, list[Path]]:
        by_kind = seed_files.files_by_kind(self.folder())
        usable: tuple[Kind, ...] = ("features", "4 s features") if self.features else ("signals",)
        for kind in usable:
            if kind in by_kind:
                return kind, by_kind[kind]
        if None in by_kind:  # reading them will say what is wrong
            return usable[0], by_kind[None]
        if "signals" in by_kind:
            raise UserError(
                f"{self.folder()} holds SEED's signals but not its ExtractedFeatures. "
                "Point data.root at those, or pass data.features=null to use the signals."
            )
        if by_kind.keys() - {"another dataset"}:
            raise UserError(
                f"{self.folder()} holds SEED's features but not its Preprocessed_EEG. "
                "Point data.root at that, or pass data.features=de_LDS with a method that works on features."
            )
        if by_kind:
            raise UserError(
                f"The files in {self.folder()} hold more than {N_CLIPS} clips each, as SEED-IV's do. "
                "Point data.root at SEED itself."
            )
        raise self.not_found()


def _codes(signals_folder: Path) -> tuple[list[int], tuple[str, ...]]:
    path = find_label_file(r"label\.mat", signals_folder)
    if path is None:
        return list(PUBLISHED_CODES), ("There is no label.mat, so the published label order is used.",)
    return clip_codes(MatFile(path, str(path)), "label", PUBLISHED_CODES)
