"""Building a store on disk, once: source by source, under a lock, and resumable."""

import errno
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from xxhash import xxh3_64_hexdigest

from emo_ssl.console import progress, say
from emo_ssl.data.prefetch import keep_freed_memory, map_ahead
from emo_ssl.data.signatures import AROUND_S, file_digest, is_short, person_digest, same_signals, signature_of
from emo_ssl.data.store import Store
from emo_ssl.dsp.pipeline import Baseline, Prepared, preprocess
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.fingerprint import code_digest, digest
from emo_ssl.readers.base import Catalog, Reader, Selection, Source, Trial
from emo_ssl.storage import exclusively

ROWS = "rows.float32"
JOURNAL = "trials.journal"  # one line per finished source: a checksum, and the records of its trials as JSON
CHECKED = "checked"  # the state of the rows' file when all of it was last known to be right
SAMPLED_BYTES = 2**25  # that a warm start checks, in about 10 ms

Record = dict[str, Any]  # a trial's line in the store's table
_found: dict[Reader, tuple[Catalog, list[Any]]] = {}  # with the state of its files


@contextmanager
def files_found(needs_labels: Mapping[Reader, bool]) -> Iterator[None]:
    """Catalogue these readers' files now, and not again for each store. That takes a whole pass through an XDF file."""
    try:
        for reader, is_needed in needs_labels.items():
            catalog = reader.catalog()
            _found[reader] = catalog, _states(catalog)
            if (cause := Selection(reader, catalog).catalog.no_labels) and is_needed:
                raise UserError(cause)
        yield
    finally:
        _found.clear()


def _selection(reader: Reader) -> Selection:
    with suppress(KeyError, OSError):
        catalog, states = _found[reader]
        if states == _states(catalog):
            return Selection(reader, catalog)
    return Selection(reader, reader.catalog())


def _states(catalog: Catalog) -> list[Any]:
    return [_state(path) for source in catalog.sources for path in source.paths]


def native_sfreq(reader: Reader) -> float:
    return _selection(reader).catalog.sfreq


def open_store(reader: Reader, preprocessing: Preprocessing, cache_dir: Path) -> Store:
    """The store of these files under these settings, which is built unless the cache holds it."""
    selection = _selection(reader)
    catalog = selection.catalog
    if catalog.bands:
        settled = preprocessing.for_features(catalog.sfreq, catalog.bands)
    else:
        settled = preprocessing.for_signals(catalog.sfreq, catalog.passband, len(catalog.electrodes), catalog.context_s)
    folder = cache_dir.expanduser() / "stores" / f"{reader.name()}-{_key(reader, catalog, settled)}"
    if not (finished := _whole_store(folder, catalog)):
        with exclusively(folder.with_suffix(".lock"), "preparing the same data"):
            if not (finished := _whole_store(folder, catalog)):
                if folder.exists():
                    say(f"The cached store {folder} is damaged, so it is built again.", style="yellow")
                shutil.rmtree(folder, ignore_errors=True)
                _build(selection, settled, folder)
                finished = _read_journal(folder)
    rows = np.memmap(folder / ROWS, np.float32, "r").reshape(-1, len(catalog.electrodes))
    records = list(_with_people(reader, catalog, finished))
    return Store.of(np.asarray(rows), records, catalog.electrodes, settled, catalog.notes, folder / ROWS)


def _with_people(reader: Reader, catalog: Catalog, finished: list[list[Record]]) -> Iterator[Record]:
    """A subject's name marks one `person` in a folder of recordings, and all over a published or BIDS dataset.

    Beside a manifest there may lie other studies, so there it only marks a `namesake`.
    """
    kind, root = reader.name(), getattr(reader, "root", None)
    if root is not None:
        root = Path(root).expanduser().resolve()
        root = root if root.is_dir() else root.parent
    for source, records in zip(catalog.sources, finished, strict=True):
        folder = root if kind != "manifest" else source.paths[0].resolve().parent
        for record in records:
            person, namesake = (person_digest(kind, each, record["subject"]) for each in (folder, root))
            yield record | {"person": person, "namesake": namesake}


def _key(reader: Reader, catalog: Catalog, preprocessing: Preprocessing) -> str:
    later = {"max_rejected"}  # the settings that do not shape the rows
    if preprocessing.features == "signals":
        later |= {"bands"} if preprocessing.reject_uv else {"bands", "window_s", "stride_s"}
    return digest(
        {name: value for name, value in reader if name not in {"root", *reader.label_fields}},
        {name: value for name, value in preprocessing if name not in later},
        [[source.name, dict(source.details), [_state(path) for path in source.paths]] for source in catalog.sources],
        catalog.electrodes,
        code_digest(type(reader), Selection, Preprocessing, _append_source, _refuse_repeats, _journal_line),
    )


def _read_journal(folder: Path) -> list[list[Record]]:
    """The finished sources, up to any line that is damaged."""
    lines = (folder / JOURNAL).read_bytes().split(b"\n")[:-1] if (folder / JOURNAL).exists() else []
    checked = takewhile(lambda parts: parts[0] == _checksum(parts[2]), (line.partition(b" ") for line in lines))
    return [json.loads(text) for _, _, text in checked]


def _journal_line(records: list[Record]) -> bytes:
    text = json.dumps(records).encode()
    return b"%s %s\n" % (_checksum(text), text)


def _checksum(text: bytes) -> bytes:
    return xxh3_64_hexdigest(text).encode()


def _bytes_of(finished: list[list[Record]], catalog: Catalog) -> int:
    return 4 * len(catalog.electrodes) * sum(record["n_rows"] for source in finished for record in source)


def _rows_match(folder: Path, finished: list[list[Record]], catalog: Catalog, every: int = 1) -> bool:
    """Whether the rows of each trial, or of `every` so many, are there and have the digest in its record."""
    if not (folder / ROWS).exists() or (folder / ROWS).stat().st_size < _bytes_of(finished, catalog):
        return False
    records, width = [record for source in finished for record in source], len(catalog.electrodes)
    offsets = accumulate((4 * width * record["n_rows"] for record in records), initial=0)
    return all(
        digest(np.fromfile(folder / ROWS, np.float32, width * record["n_rows"], offset=offset).reshape(-1, width))
        == record["digest"]
        for record, offset in list(zip(records, offsets, strict=False))[::every]
    )


def _whole_store(folder: Path, catalog: Catalog) -> list[list[Record]] | None:
    """Its sources' records. Rows that were written to since their last check are all checked, and others sampled."""
    finished = _read_journal(folder)
    n_bytes = _bytes_of(finished, catalog)
    if (
        len(finished) != len(catalog.sources)
        or not (folder / ROWS).exists()
        or (folder / ROWS).stat().st_size != n_bytes
    ):
        return None
    is_untouched = (folder / CHECKED).exists() and (folder / CHECKED).read_bytes() == _seal(folder)
    if not _rows_match(folder, finished, catalog, 1 + n_bytes // SAMPLED_BYTES if is_untouched else 1):
        return None
    if not is_untouched:
        with suppress(OSError):  # a shared cache may be read-only
            (folder / CHECKED).write_bytes(_seal(folder))
    return finished


def _seal(folder: Path) -> bytes:
    return digest(_state(folder / ROWS)).encode()


def _state(path: Path) -> list[Any]:
    status = path.stat()  # ctime too: a copy can keep a file's size and modification time
    return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _build(selection: Selection, preprocessing: Preprocessing, folder: Path) -> None:
    draft = folder.with_suffix(".draft")
    try:
        draft.mkdir(exist_ok=True)
        _fill(selection, preprocessing, draft)
    except Exception as error:  # not an interruption, whose draft the next run continues
        shutil.rmtree(draft, ignore_errors=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"The disk is full: cannot write {draft / ROWS}. Free some space, or set cache_dir to a larger disk."
            ) from error
        raise
    draft.rename(folder)
    (folder / CHECKED).write_bytes(_seal(folder))


def _fill(selection: Selection, preprocessing: Preprocessing, draft: Path) -> None:
    reader, catalog = selection.reader, selection.catalog
    finished = _read_journal(draft)
    if not _rows_match(draft, finished, catalog):
        finished = []
    total = len(catalog.sources)
    say(f"Preparing {reader.title()}" + (f", continuing after {len(finished)} of {total} parts" if finished else ""))
    with (
        (draft / ROWS).open("ab") as rows,
        (draft / JOURNAL).open("ab") as journal,
        progress("preparing", total, len(finished)) as advance,
    ):
        rows.truncate(_bytes_of(finished, catalog))
        journal.truncate(sum(len(_journal_line(source)) for source in finished))
        for source in catalog.sources[len(finished) :]:
            finished.append(_append_source(selection, source, preprocessing, rows))
            rows.flush()
            os.fsync(rows.fileno())  # the journal must never be ahead of the rows
            journal.write(_journal_line(finished[-1]))
            journal.flush()
            advance()
    _refuse_repeats([record for source in finished for record in source])


def _append_source(selection: Selection, source: Source, preprocessing: Preprocessing, rows: BinaryIO) -> list[Record]:
    catalog, file = selection.catalog, file_digest(source.paths)
    unsigned: dict[float | None, Record] = {}  # by where they start

    def sign(trial: Trial, record: Record) -> None:
        record["signature"] = signature_of(trial, record["signature"], catalog.electrodes, file)

    def prepare(trial: Trial) -> tuple[np.ndarray, Record]:
        try:
            prepared, record = prepare_trial(trial, preprocessing, catalog.electrodes, source.name)
        except UserError as error:
            raise UserError(f"{source.name}, trial {trial.number}: {error}") from error
        if is_short(trial) and catalog.context_s < AROUND_S:
            unsigned[trial.start_s] = record
        else:
            sign(trial, record)
        return prepared, record

    records = list(append_trials(prepare, selection.read(source), rows))
    if unsigned:  # read apart, since this context reaches into other trials, which the filters must never see
        for trial in selection.reader.read(source, replace(catalog, context_s=AROUND_S)):
            if trial.start_s in unsigned:
                sign(trial, unsigned[trial.start_s])
    return records


def _refuse_repeats(records: list[Record]) -> None:
    """A copy of a recording under another name would land on both sides of a split."""
    if not records:
        raise UserError("The data hold no trials. Check data.root.")
    records = [record for record in records if record["good"]]  # all ruined trials look alike
    # The rows' digests too: preprocessing can crop away all that two trials differ in.
    pairs = {pair for key in ("signature", "digest") for pair in same_signals([record[key] for record in records])}
    if pairs:
        first, second = (f"{records[n]['source']}, trial {records[n]['number']}" for n in sorted(min(pairs)))
        n_repeats = len({max(pair) for pair in pairs})
        raise UserError(
            f"The same recording is there twice: {first} and {second} hold the same signal, wholly or in part. "
            "Remove one, or cut them so that they do not overlap."
            + (f" In all, {n_repeats} trials repeat another." if n_repeats > 1 else "")
        )


def append_trials(
    prepare: Callable[[Trial], tuple[np.ndarray, Record]], trials: Iterable[Trial], file: BinaryIO
) -> Iterator[Record]:
    """Write each trial's rows, in order. Threads prepare the next ones meanwhile."""
    keep_freed_memory()
    for rows, record in map_ahead(prepare, trials, lambda trial: trial.signal.nbytes):
        file.write(rows.data)
        yield record


def prepare_trial(
    trial: Trial, settings: Preprocessing, electrodes: Sequence[str], source: str
) -> tuple[np.ndarray, Record]:
    rest_sfreq = trial.baseline_sfreq or trial.sfreq
    rest = None if trial.baseline is None else Baseline(trial.baseline, rest_sfreq, trial.baseline_context)
    prepared = preprocess(settings, trial.signal, trial.sfreq, electrodes, rest, trial.context)
    return prepared.rows, trial_record(trial, prepared, source)


def trial_record(trial: Trial, prepared: Prepared, source: str) -> Record:
    """A trial's line in the table, as JSON values."""
    return {
        "subject": trial.subject,
        "session": trial.session,
        "number": int(trial.number),
        "stimulus": trial.stimulus or "",
        "annotations": {
            key: value if isinstance(value, str) else float(value) for key, value in trial.annotations.items()
        },
        "standard_test": None if trial.standard_test is None else bool(trial.standard_test),
        "source": source,
        "start_s": trial.start_s,
        "notes": list(trial.notes),
        "markers": dict(trial.markers),
        "n_rows": len(prepared.rows),
        "offset_s": prepared.offset_s,
        "removed": prepared.removed,
        "amplitudes": prepared.amplitudes,
        "digest": digest(prepared.rows),
        "signature": digest(trial.signal),  # a store on disk adds the rest, which scoring has no use for
        "seconds": trial.signal.shape[1] / trial.sfreq,
        "swing": prepared.swing,
        "good": [[0, len(prepared.rows)]] if prepared.good is None else [list(span) for span in prepared.good],
        "rejected": prepared.rejected,
        "bad_electrodes": prepared.bad_electrodes,
        "levels": prepared.levels,
        "passband": trial.context.passband and [float(hz) for hz in trial.context.passband],
    }
