"""Building a store on disk, once: source by source, under a lock, and resumable."""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from emo_ssl.console import progress, say
from emo_ssl.data.store import Store, trial_record
from emo_ssl.dsp.pipeline import preprocess
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.fingerprint import code_digest, digest
from emo_ssl.readers.base import Catalog, Reader, Source
from emo_ssl.storage import exclusively

ROWS = "rows.float32"
JOURNAL = "trials.jsonl"  # one line per finished source: the records of its trials


def open_store(reader: Reader, preprocessing: Preprocessing, cache_dir: Path) -> Store:
    """The store of these files under these settings, which is built unless the cache holds it."""
    catalog = reader.catalog()
    if catalog.bands:
        settled = preprocessing.for_features(catalog.sfreq, catalog.bands)
    else:
        settled = preprocessing.for_signals(catalog.sfreq, catalog.passband, unreferenced=catalog.unreferenced)
    folder = cache_dir.expanduser() / "stores" / f"{reader.name()}-{_key(reader, catalog, settled)}"
    if not _is_whole(folder, catalog):
        with exclusively(folder.with_suffix(".lock"), "preparing the same data"):
            if not _is_whole(folder, catalog):
                shutil.rmtree(folder, ignore_errors=True)
                _build(reader, catalog, settled, folder)
    rows = np.memmap(folder / ROWS, np.float32, "r").reshape(-1, len(catalog.electrodes))
    records = [record for source in _read_journal(folder) for record in source]
    return Store.of(np.asarray(rows), records, catalog.electrodes, settled, catalog.notes)


def _key(reader: Reader, catalog: Catalog, preprocessing: Preprocessing) -> str:
    def state(path: Path) -> list[Any]:
        status = path.stat()  # ctime too: a copy can keep a file's size and modification time
        return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    windowing = {"window_s", "bands"} if preprocessing.features == "signals" else set()
    return digest(
        {name: value for name, value in reader if name not in {"root", *reader.label_fields}},
        {name: value for name, value in preprocessing if name not in windowing},
        [[source.name, dict(source.details), [state(path) for path in source.paths]] for source in catalog.sources],
        catalog.electrodes,
        code_digest(type(reader).__module__, __name__),
    )


def _read_journal(folder: Path) -> list[list[dict[str, Any]]]:
    """The finished sources. A last line that a kill cut short has no newline, and is left out."""
    journal = folder / JOURNAL
    return [json.loads(line) for line in journal.read_bytes().split(b"\n")[:-1]] if journal.exists() else []


def _bytes_of(finished: list[list[dict[str, Any]]], catalog: Catalog) -> int:
    return 4 * len(catalog.electrodes) * sum(record["n_rows"] for source in finished for record in source)


def _is_whole(folder: Path, catalog: Catalog) -> bool:
    finished = _read_journal(folder)
    return (
        len(finished) == len(catalog.sources)
        and (folder / ROWS).exists()
        and (folder / ROWS).stat().st_size == _bytes_of(finished, catalog)
    )


def _build(reader: Reader, catalog: Catalog, preprocessing: Preprocessing, folder: Path) -> None:
    draft = folder.with_suffix(".draft")
    draft.mkdir(exist_ok=True)
    try:
        _fill(reader, catalog, preprocessing, draft)
    except Exception as error:  # not an interruption, whose draft the next run continues
        shutil.rmtree(draft)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"The disk is full: cannot write {draft / ROWS}. Free some space, or set cache_dir to a larger disk."
            ) from error
        raise
    draft.rename(folder)


def _fill(reader: Reader, catalog: Catalog, preprocessing: Preprocessing, draft: Path) -> None:
    finished = _read_journal(draft)
    total = len(catalog.sources)
    say(f"Preparing {reader.name()}" + (f", continuing after {len(finished)} of {total} parts" if finished else ""))
    with (
        (draft / ROWS).open("ab") as rows,
        (draft / JOURNAL).open("ab") as journal,
        progress("preparing", total, len(finished)) as advance,
    ):
        rows.truncate(_bytes_of(finished, catalog))
        journal.truncate((draft / JOURNAL).read_bytes().rfind(b"\n") + 1)
        for source in catalog.sources[len(finished) :]:
            finished.append(list(_append_trials(reader, source, catalog, preprocessing, rows)))
            rows.flush()
            os.fsync(rows.fileno())  # the journal must never be ahead of the rows
            journal.write(json.dumps(finished[-1]).encode() + b"\n")
            journal.flush()
            advance()
    _refuse_repeats([record for source in finished for record in source])


def _append_trials(
    reader: Reader, source: Source, catalog: Catalog, preprocessing: Preprocessing, rows: BinaryIO
) -> Iterator[dict[str, Any]]:
    for trial in reader.read(source, catalog):
        try:
            prepared = preprocess(preprocessing, trial.signal, trial.sfreq, catalog.electrodes, trial.baseline)
        except UserError as error:
            raise UserError(f"{source.name}, trial {trial.number}: {error}") from error
        rows.write(prepared.rows.data)
        yield trial_record(trial, prepared, source.name)


def _refuse_repeats(records: list[dict[str, Any]]) -> None:
    """A copy of a recording under another name would land on both sides of a split."""
    if not records:
        raise UserError("The data hold no trials. Check data.root.")
    first_with: dict[str, dict[str, Any]] = {}
    for record in records:
        first = first_with.setdefault(record["digest"], record)
        if first is not record:
            raise UserError(
                f"The same recording is there twice: {first['source']}, trial {first['number']} and "
                f"{record['source']}, trial {record['number']} hold identical signals. Remove one of them."
            )
