"""The store: every preprocessed trial of a dataset in one float32 array, with a table of trials."""

from __future__ import annotations

import mmap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from emo_ssl.dsp.electrodes import cap_matrix, labels, nearest_matrix
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.fingerprint import digest
from emo_ssl.names import listing, natural_key

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Store:
    rows: np.ndarray  # (rows, stored electrodes), trial after trial; a memory map when it comes from disk
    trials: pd.DataFrame  # one `trial_record` per trial, in the order of the rows
    electrodes: tuple[str, ...]
    preprocessing: Preprocessing
    notes: tuple[str, ...] = ()
    mixing: np.ndarray | None = None  # (electrodes, stored electrodes), for a store seen as another cap
    file: Path | None = None  # what `rows` maps

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        records: Sequence[Mapping[str, Any]],
        electrodes: Sequence[str],
        preprocessing: Preprocessing,
        notes: Sequence[str] = (),
        file: Path | None = None,
    ) -> Store:
        import pandas as pd  # --help and config errors should not wait for it

        all_notes = dict.fromkeys([*notes, *(note for record in records for note in record["notes"])])
        return cls(rows, pd.DataFrame(records), tuple(electrodes), preprocessing, tuple(all_notes), file=file)

    def as_cap(self, electrodes: Sequence[str], *, by_nearest: bool = False) -> Store:
        """The same trials on another cap: each electrode by its name, else by splines, and out of their reach 0."""
        if tuple(electrodes) == self.electrodes:
            return self
        mixing = (nearest_matrix if by_nearest else cap_matrix)(electrodes, self.electrodes).astype(np.float32)
        if not mixing.any():
            raise UserError(
                f"The recorded electrodes ({listing(labels(self.electrodes))}) are too far from all of the network's "
                f"({listing(labels(electrodes))}). Use data that cover the same part of the scalp."
            )
        names, supplied = np.array(labels(electrodes)), mixing.any(axis=1)
        found = {"interpolated": names[supplied & ~np.isin(electrodes, self.electrodes)], "masked": names[~supplied]}
        told = " and ".join(f"{len(own)} are {how} ({listing(own.tolist())})" for how, own in found.items() if len(own))
        notes = [f"Of the network's {len(electrodes)} electrodes, {told}."] if told else []
        return replace(self, electrodes=tuple(electrodes), mixing=mixing, notes=(*self.notes, *notes))

    @cached_property
    def present(self) -> np.ndarray | None:
        """(electrodes,) False for the sites that are masked; None if none is."""
        present = np.ones(1, bool) if self.mixing is None else np.count_nonzero(self.mixing, axis=1) > 0
        return None if present.all() else present

    @property
    def view(self) -> str | None:
        """What decides a batch's values, besides the rows."""
        return None if self.mixing is None else digest(np.rint(1000 * self.mixing).astype(int))

    @property
    def parts(self) -> tuple[Store, ...]:
        """The stores that hold its rows, of which a Pool has several."""
        return (self,)

    @cached_property
    def part_of_trial(self) -> np.ndarray:
        return np.zeros(len(self.trials), int)

    def locate(self, rows: np.ndarray) -> tuple[Store, np.ndarray]:
        """The part that holds these rows, and their numbers in it."""
        return self, rows

    def read(self, first_row: int, n_rows: int) -> np.ndarray:
        """(n_rows, electrodes), past the memory map: a scan through that would leave the whole store resident."""
        width = self.rows.shape[1]
        if self.file is None:
            rows = self.rows[first_row : first_row + n_rows]
        else:
            offset = first_row * width * self.rows.itemsize
            rows = np.fromfile(self.file, self.rows.dtype, n_rows * width, offset=offset).reshape(n_rows, width)
        return rows if self.mixing is None else rows @ self.mixing.T

    def saved_to(self, file: Path) -> Store:
        self.rows.tofile(file)
        return replace(self, file=file)

    def __reduce__(self) -> tuple[Any, ...]:
        """Rows that lie in a file travel to another process as its path, and all processes share one copy."""
        rows, *others = (getattr(self, field.name) for field in fields(self))
        return (Store, (rows, *others)) if self.file is None else (_mapped, (self.file, rows.shape, *others))

    def release_pages(self) -> None:
        """Stop counting the rows read so far as this process's memory. They stay in the system's file cache."""
        mapping: Any = self.rows
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)

    @property
    def holds_ready_made_de(self) -> bool:
        """Whether the dataset came as its publisher's features, with no signals to measure."""
        return bool(self.trials["swing"].isna().all())

    @property
    def names_stimuli(self) -> bool:
        return bool((self.trials["stimulus"] != "").any())

    def describe_trial(self, index: int) -> str:
        trial = self.trials.iloc[index]
        return f"{trial['source']}, trial {trial['number']}"

    @cached_property
    def first_row(self) -> np.ndarray:
        """(trials,) where each trial begins."""
        n_rows = self.trials["n_rows"].to_numpy()
        return np.cumsum(n_rows) - n_rows

    @cached_property
    def good(self) -> np.ndarray:
        """(stretches, 2): the first row and the one after the last of each unbroken stretch of good data, in order."""
        spans = [
            (first + a, first + b)
            for first, own in zip(self.first_row, self.trials["good"], strict=True)
            for a, b in own
        ]
        return np.array(spans, np.int64).reshape(-1, 2)

    def good_around(self, rows: np.ndarray) -> np.ndarray:
        """(rows, 2): the good stretch in which each row lies; an empty one for a row in none."""
        spans = np.vstack([[0, 0], self.good])[np.searchsorted(self.good[:, 0], rows, side="right")]
        return np.where(rows[:, None] < spans[:, 1:], spans, rows[:, None])

    @cached_property
    def codes(self) -> dict[str, np.ndarray]:
        """(trials,) integers that are equal for the same subject, session, session's name, stimulus or signal."""
        trials = self.trials
        # A trial that names no stimulus shares it with no other.
        stimulus = np.where(trials["stimulus"] == "", len(trials) + trials.index, _natural_codes(trials["stimulus"]))
        subject, session = _natural_codes(trials["subject"]), _natural_codes(trials["session"])
        return {
            "subject": subject,
            "session_name": session,
            "session": np.unique(subject * len(trials) + session, return_inverse=True)[1],
            "stimulus": np.unique(stimulus, return_inverse=True)[1],
            "signal": np.array([int(hex_digits, 16) for hex_digits in trials["digest"]], dtype=np.uint64),
        }

    @cached_property
    def signatures(self) -> tuple[str, ...]:
        """(trials,) by which each is recognised in another store or in a saved model."""
        return tuple(self.trials["signature"])

    def people(self, trials: np.ndarray | slice = slice(None)) -> set[str]:
        """The `person_digest`s of these trials. Data that lie in no folder have none."""
        return set(self.trials.filter(["person", "namesake"]).to_numpy()[trials].flat) - {""}

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the preprocessed data, wherever the files lie."""
        described = self.trials[["subject", "session", "number", "stimulus", "annotations", "digest"]]
        return digest(described.to_dict("list"), self.electrodes)


def _mapped(file: Path, shape: tuple[int, int], *others: Any) -> Store:
    return Store(np.asarray(np.memmap(file, np.float32, "r", shape=shape)), *others)


def _natural_codes(names: pd.Series) -> np.ndarray:
    """Each name's rank, with subject 2 before subject 10."""
    ranks = {name: rank for rank, name in enumerate(sorted(sorted(set(names)), key=natural_key))}
    return np.array([ranks[name] for name in names], dtype=np.intp)
