"""CSV files in which the user's text stays text, even when a spreadsheet opens them."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

# A spreadsheet runs a cell that begins like a formula, unless a quote comes first. Numbers are left alone.
_FORMULA = r"'*(?![+-]\d+\.?\d*$)[=+\-@\t\r]"


def csv_bytes(table: pd.DataFrame) -> bytes:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell

    text_columns = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    quoted = {name: table[name].map({cell: as_text(cell) for cell in table[name].unique()}) for name in text_columns}
    return table.assign(**quoted).rename(columns=as_text).to_csv(index=False, lineterminator="\n").encode()


def read_csv(path: Path, text_columns: Sequence[str]) -> pd.DataFrame:
    """The table that `csv_bytes` was given; "01" and "NA" stay as they are in `text_columns`."""
    table = pd.read_csv(path, dtype=dict.fromkeys(text_columns, str), keep_default_na=False)
    return table.assign(**{name: table[name].str.replace(f"^'(?={_FORMULA})", "", regex=True) for name in text_columns})
