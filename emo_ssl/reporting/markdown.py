"""Tables as GitHub's Markdown."""

import re

from emo_ssl.reporting.marks import letters
from emo_ssl.reporting.studies import Study
from emo_ssl.reporting.tables import Cell, Table

# An underscore inside a word means nothing to Markdown, and de_linear reads better without a backslash.
_SPECIAL = re.compile(r"[\\`*\[\]<>&|$~#]|(?<![^\W_])_|_(?![^\W_])")


def markdown_table(study: Study, table: Table) -> str:
    lines = [
        [escape(heading) for heading in table.headings],
        ["--:" if right else ":--" for right in table.right_aligned],
        *([_cell(cell) for cell in row] for row in [*table.rows, *table.footer]),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    notes = escape(" ".join([*table.notes, study.legend()]))
    return f"### {escape(study.title)}\n\n{escape(table.caption)}\n\n{grid}\n\n{notes}\n"


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _cell(cell: Cell) -> str:
    text = f"**{escape(cell.text)}**" if cell.bold else escape(cell.text)
    return " ".join(filter(None, [text, cell.detail, f"({letters(cell.marks)})" if cell.marks else ""]))
