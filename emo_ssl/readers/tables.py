"""Reading tables as people save them: CSV with any usual separator, or a workbook."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.checks import parsing

MAX_BYTES = 20_000_000
MAX_ROWS = 100_000
MAX_COLUMNS = 16_384  # as in Excel
MAX_CELLS = 5_000_000  # named columns times rows
MAX_TITLE_ROWS = 50  # above the header

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]  # among all there are, short tables are misjudged
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_BLANKS = {"-", "?", "na", "n/a", "#n/a", "nan", "null"}
_DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.I)
_GROUPED = re.compile(r"[+-]?\d{1,3}(?P<separator>[., ])\d{3}((?P=separator)\d{3})*(?!(?P=separator))[.,]\d+")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_LIKE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

Grid = list[list[str]]

MAX_UNPACKED_BYTES = 200_000_000
ERROR = "#ERROR!"  # for cells such as #DIV/0! and #N/A, which must not pass for empty ones

Sheets = Generator[tuple[str, Iterator[list[str]]], None, None]
"""Each sheet's title and rows. A row ends at its last cell: pandas would pad all, to gigabytes for one stray cell."""


@dataclass(frozen=True)
class Row:
    where: str  # "trials.csv, row 7", as a spreadsheet counts
    cells: Mapping[str, str]  # by column name; "" where blank

    def has(self, column: str) -> bool:
        return bool(self.cells[column]) and not _SPREADSHEET_ERROR.fullmatch(self.cells[column])

    def required(self, column: str) -> str:
        if not self.has(column):
            raise UserError(f"{self.where} has no {column}. Fill it in or delete the row.")
        return self.cells[column]


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]
    rows: tuple[Row, ...]

    def uses(self, column: str) -> bool:
        return any(row.cells.get(column) for row in self.rows)

    def numbers(self, column: str) -> list[float | None]:
        """A column's values, written with decimal points or commas; None where blank or absent."""
        texts = [row.cells.get(column, "") for row in self.rows]
        # "1,500" is 1.5 only in a column whose other values show that the comma is decimal.
        clear = [text for text in texts if not _LIKE_THOUSANDS.fullmatch(text)]
        decimal_marks = {mark for text in clear for mark in re.findall("[.,]", text)[-1:]} or {"."}
        values = []
        for row, text in zip(self.rows, texts, strict=True):
            number = decimal_text(text)
            if text and number is None:
                raise UserError(f"{row.where}: {column} is '{text}'. Write a plain number, such as 12.5.")
            if _LIKE_THOUSANDS.fullmatch(text) and decimal_marks != {text[-4]}:
                raise UserError(
                    f"{row.where}: {column} '{text}' could be a decimal or in the thousands. "
                    "Write the column with decimal points and without thousands separators."
                )
            values.append(float(number) if number else None)
        return values


def decimal_text(text: str) -> str | None:
    """A number respelled with a decimal point and no thousands separators; None for other text."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["separator"], "")
    text = text.replace(",", ".")
    return text if _DECIMAL.fullmatch(text) and math.isfinite(float(text)) else None


def column_name(heading: str) -> str:
    """Headings such as " Start (s)" and "start_s" name the same column."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", heading).casefold()))


def read_table(path: Path, required: Sequence[str], advice: str = "") -> Table:
    """The rows under the first line that names every `required` column. `advice` is given if none does."""
    grids = _grids(path)
    if any(len(cells) > MAX_COLUMNS for grid in grids for cells in grid):
        raise UserError(f"{path} has over {MAX_COLUMNS:,} columns, the most that a table of trials may have.")
    headers = [
        (grid, index, [column_name(cell) for cell in cells])
        for grid in grids
        for index, cells in enumerate(grid[: MAX_TITLE_ROWS + 1])
    ]
    complete = [(grid, index, names) for grid, index, names in headers if set(required) <= set(names)]
    if not complete:
        nearest = max(
            (names for *_, names in headers),
            key=lambda names: (len(set(required) & set(names)), len(names)),
            default=[],
        )
        raise UserError(
            f"{path} needs a header row with the columns {listing(required)}. "
            f"Found: {listing(name[:30] for name in nearest if name) or 'nothing'}. "
            f"Rename or add columns to give it {listing(name for name in required if name not in nearest)}.{advice}"
        )
    grid, index, names = complete[0]
    if any(other != grid for other, *_ in complete):
        raise UserError(f"{path} has several sheets with the columns {listing(required)}. Keep only one.")
    if len(grid) > MAX_ROWS:
        raise UserError(f"{path} has over {MAX_ROWS:,} rows, the most that a table of trials may have.")
    columns = tuple(filter(None, names))
    if len(set(columns)) < len(columns):
        repeated = Counter(columns).most_common(1)[0][0]
        raise UserError(f"{path} has two columns named '{repeated}'. Rename or delete one.")
    if len(columns) * sum(map(any, grid)) > MAX_CELLS:
        raise UserError(
            f"{path} has over {MAX_CELLS:,} cells. Delete those of its {len(columns):,} columns not in use."
        )
    rows = tuple(_rows(path, grid, index, names))
    if not rows:
        raise UserError(f"{path} has no rows under its header. Fill it in.")
    return Table(path, columns, rows)


def _rows(path: Path, grid: Grid, header_index: int, names: list[str]) -> Iterator[Row]:
    positions = {name: position for position, name in enumerate(names) if name}
    is_text = path.suffix.lower() not in _WORKBOOKS  # a workbook's cells cannot slip into another column
    for number, raw_cells in enumerate(grid[header_index + 1 :], start=header_index + 2):
        cells = [cell.rstrip("\0").strip() for cell in raw_cells]  # fixed-width exports pad with NULs
        if not any(cells):
            continue
        named = {name: cells[position] if position < len(cells) else "" for name, position in positions.items()}
        if all(column_name(cell) == name for name, cell in named.items()):  # the header again
            continue
        where = f"{path}, row {number}"
        if is_text and any(cells[len(names) :]):
            raise UserError(f"{where} has more cells than the header. Put values that hold the separator in quotes.")
        if is_text and "\n" in cells[-1] and len(cells) < len(names):
            raise UserError(f"{where} has a line break and too few cells. Close the quote that opens in it.")
        yield Row(where, {name: "" if cell.casefold() in _BLANKS else cell for name, cell in named.items()})


def _grids(path: Path) -> list[Grid]:
    """Every reading of the file that may hold the table: its sheets, or its text split at each separator."""
    with parsing(str(path), "a CSV, TSV or Excel table"):
        if not path.stat().st_size:
            raise UserError(f"{path} is empty. Save the table again.")
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a table of trials.")
        return _sheets(path) if path.suffix.lower() in _WORKBOOKS else _splittings(path)


def _sheets(path: Path) -> list[Grid]:
    """A small workbook can stand for a vast table, so it is measured as it is read, as if it were a CSV file."""
    import xlrd

    grids, size = [], 0
    read = _xlsx_sheets if xlrd.inspect_format(str(path)) == "xlsx" else _xls_sheets
    with closing(read(path)) as sheets:
        for title, rows in sheets:
            grid: Grid = []
            for cells in islice(rows, MAX_ROWS + 1):
                size += 1 + len(cells) + sum(map(len, cells))
                if size > MAX_BYTES:
                    raise UserError(
                        f"{path} holds over {MAX_BYTES // 10**6} MB as text by row {len(grid) + 1} of sheet '{title}', "
                        "too large for a table of trials. Copy the table alone into a new workbook."
                    )
                grid.append(cells)
            while grid and not any(grid[-1]):
                grid.pop()
            grids.append(grid)
    return grids


def _splittings(path: Path) -> list[Grid]:
    from charset_normalizer import from_path

    if not (readings := from_path(path, cp_isolation=_ENCODINGS, threshold=math.inf)):  # no table reads as prose
        raise UserError(f"{path} is not text or a workbook. Save the table as 'CSV UTF-8' or as .xlsx.")
    text = str(max(readings, key=lambda reading: reading.encoding == "utf_8"))  # valid UTF-8, else the likeliest
    return [
        list(
            islice(
                csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True), MAX_ROWS + 1
            )
        )
        for separator in _SEPARATORS
    ]


def _xlsx_sheets(path: Path) -> Sheets:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{path} unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB, too large for a table of trials. "
                "Copy the table alone into a new workbook."
            )
        with closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # or openpyxl pads too
                rows = ([ERROR if cell.data_type == "e" else _text(cell.value) for cell in row] for row in sheet.rows)
                yield sheet.title, rows


def _xls_sheets(path: Path) -> Sheets:
    import xlrd

    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:  # stored in days, which must not pass for seconds
            return str(xlrd.xldate_as_datetime(cell.value, book.datemode))
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return str(bool(cell.value))
        return ERROR if cell.ctype == xlrd.XL_CELL_ERROR else _text(cell.value)

    with xlrd.open_workbook(str(path), logfile=io.StringIO(), ragged_rows=True, on_demand=True) as book:
        for sheet in book:
            yield sheet.name, (list(map(text, row)) for row in sheet.get_rows())


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
