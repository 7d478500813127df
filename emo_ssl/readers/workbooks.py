"""An Excel workbook's rows as text. pandas would pad every row to the widest: gigabytes for one stray cell."""

from collections.abc import Generator, Iterator
from contextlib import closing
from io import StringIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from emo_ssl.errors import UserError

MAX_UNPACKED_BYTES = 200_000_000
ERROR = "#ERROR!"  # for cells such as #DIV/0! and #N/A, which must not pass for empty ones

Sheets = Generator[tuple[str, Iterator[list[str]]], None, None]
"""Each sheet's title and rows. A row ends at its last cell."""


def sheets_of(path: Path) -> Sheets:
    import xlrd

    return _xlsx_sheets(path) if xlrd.inspect_format(str(path)) == "xlsx" else _xls_sheets(path)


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

    with xlrd.open_workbook(str(path), logfile=StringIO(), ragged_rows=True, on_demand=True) as book:
        for sheet in book:
            yield sheet.name, (list(map(text, row)) for row in sheet.get_rows())


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
