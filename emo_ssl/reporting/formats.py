"""Tables for the terminal, as GitHub's Markdown, and as LaTeX that compiles whatever the engine or the names."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import zip_longest

from rich import box
from rich.table import Table
from rich.text import Text

from emo_ssl.reporting.comparisons import Comparison
from emo_ssl.reporting.tables import ResultTable, TableCell
from emo_ssl.reporting.wording import letters

# An underscore inside a word means nothing to Markdown, and de_linear reads better without a backslash.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>&|$~#]|(?<![^\W_])_|_(?![^\W_])")
ROWS_PER_FLOAT = 36  # a float cannot cross a page
_SYMBOLS = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # after a row's end, [ and * would be read as its options
    "*": "{*}",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{RIGHTWARDS ARROW}": r"$\rightarrow$",
    "\N{EN DASH}": r"\textendash{}",
    "\N{DAGGER}": r"$^\dagger$",
    "\N{MICRO SIGN}": r"$\mu$",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi _ pi rho varsigma sigma tau"
_SYMBOLS |= {chr(0x3B1 + offset): f"$\\{name}$" for offset, name in enumerate(_GREEK.split()) if name != "_"}
_LIGATURES_AND_STROKES = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
_SYMBOLS |= {letter: f"\\{name}{{}}" for letter, name in _LIGATURES_AND_STROKES.items()}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
# The character itself where the engine and the font have it, else its code point.
_UNICODE_MACRO = (
    r"\ifdefined\Umathcode\providecommand{\emochar}[1]"
    r'{\iffontchar\font"#1 \char"#1 \else\mbox{\tiny[U+#1]}\fi}%'
    "\n"
    r"\else\providecommand{\emochar}[1]{\mbox{\tiny[U+#1]}}\fi"
)


def terminal_table(table: ResultTable) -> Table:
    shown = Table(box=box.SIMPLE_HEAD)
    for heading in _flat_headings(table, "\n"):
        shown.add_column(heading, no_wrap=True)
    for row in [*table.rows, *table.footer]:
        if len(row) == 1 or row in table.footer[:1]:
            shown.add_section()
        texts = (Text.assemble((cell.text, "bold" * cell.bold), _after(cell, "*")) for cell in row)
        shown.add_row(*texts, style="italic" * (len(row) == 1))
    return shown


def footnote(comparison: Comparison, table: ResultTable) -> str:
    return " ".join([*table.footnotes, comparison.legend()]).strip()


def _flat_headings(table: ResultTable, between: str) -> list[str]:
    pairs = zip_longest(table.groups, table.headings)
    return [f"{group}{between}{heading[0].lower()}{heading[1:]}" if group else heading for group, heading in pairs]


def _after(cell: TableCell, star: str) -> str:
    return f" {cell.detail}".rstrip() + star * cell.stars + (f" ({letters(cell.notes)})" if cell.notes else "")


def markdown_table(comparison: Comparison, table: ResultTable) -> str:
    lines = [
        [markdown_text(heading) for heading in _flat_headings(table, ", ")],
        ["--:" if right else ":--" for right in table.right_aligned],
    ]
    for row in [*table.rows, *table.footer]:
        cells = list(map(_markdown_cell, row))
        lines.append(cells if len(row) > 1 else [f"*{cells[0]}*", *[""] * (len(table.headings) - 1)])
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    notes = markdown_text(footnote(comparison, table))
    return f"### {markdown_text(comparison.title)}\n\n{markdown_text(table.caption)}\n\n{grid}\n\n{notes}\n"


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_cell(cell: TableCell) -> str:
    text = f"**{markdown_text(cell.text)}**" if cell.bold else markdown_text(cell.text)
    return text + _after(cell, r"\*")


def latex_table(comparison: Comparison, table: ResultTable, label: str) -> str:
    rows = [_latex_row(map(_latex_cell, row)) for row in table.rows]
    for number in (number for number, row in enumerate(table.rows) if len(row) == 1):
        heading = f"\\multicolumn{{{len(table.headings)}}}{{l}}{{\\itshape {_latex_cell(table.rows[number][0])}}}"
        rows[number] = "\\midrule\n" * bool(number) + _latex_row([heading])
    if table.footer:
        rows[-1] += "\n".join(["", r"\midrule", *(_latex_row(map(_latex_cell, row)) for row in table.footer)])
    floats, notes = [], latex_text(footnote(comparison, table))
    for start in range(0, len(rows), ROWS_PER_FLOAT):
        caption = latex_text(f"{comparison.title}. {table.caption}" + " Continued." * bool(start))
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\small",
            f"\\caption{{{caption}}}" + (f"\\label{{tab:{label}}}" if start == 0 else ""),
            r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{''.join('r' if right else 'l' for right in table.right_aligned)}}}",
            r"\toprule",
            *_latex_groups(table),
            _latex_row(map(latex_text, table.headings)),
            r"\midrule",
            *rows[start : start + ROWS_PER_FLOAT],
            r"\bottomrule",
            r"\end{tabular}}",
            f"\\par\\smallskip\\parbox{{\\linewidth}}{{\\footnotesize {notes}}}",
            r"\end{table}",
        ]
        floats.append("\n".join(lines))
    body = "\n".join(floats)
    macro = [_UNICODE_MACRO] * (r"\emochar" in body)
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx}", *macro, body, ""])


def _latex_groups(table: ResultTable) -> list[str]:
    cells, rules, end = [], [], 0
    for group, width in table.spans:
        cells.append(f"\\multicolumn{{{width}}}{{c}}{{{latex_text(group)}}}")
        rules += [f"\\cmidrule(lr){{{end + 1}-{end + width}}}"] * bool(group)
        end += width
    return [_latex_row(cells), "".join(rules)] if cells else []


def latex_document(comparisons: Iterable[Iterable[str]]) -> str:
    """Each study's tables begin a page, since LaTeX holds only so many floats at once."""
    body = "\\clearpage\n".join("".join(tables) for tables in comparisons) or "No results.\n"
    preamble = "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}\n"
    return f"{preamble}\\begin{{document}}\n{body}\\end{{document}}\n"


def latex_text(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return character
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"\\emochar{{{ord(character):04X}}}"


def _latex_cell(cell: TableCell) -> str:
    text = f"\\textbf{{{latex_text(cell.text)}}}" if cell.bold else latex_text(cell.text)
    raised = "*" * cell.stars + letters(cell.notes)
    notes = f"\\textsuperscript{{{raised}}}" if raised else ""
    text += f" {{\\scriptsize {latex_text(cell.detail)}}}" if cell.detail else ""
    return (re.sub(r"-(?=\d)", "$-$", text) if cell.is_number else text) + notes


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
