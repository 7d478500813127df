"""Tables as GitHub's Markdown, and as LaTeX that needs only booktabs and graphicx, whatever the engine or the names."""

import re
import unicodedata
from collections.abc import Iterable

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


def markdown_table(comparison: Comparison, table: ResultTable) -> str:
    lines = [
        [markdown_text(heading) for heading in table.headings],
        ["--:" if right else ":--" for right in table.right_aligned],
        *([_markdown_cell(cell) for cell in row] for row in [*table.rows, *table.footer]),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    notes = markdown_text(" ".join([*table.footnotes, comparison.legend()]))
    return f"### {markdown_text(comparison.title)}\n\n{markdown_text(table.caption)}\n\n{grid}\n\n{notes}\n"


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_cell(cell: TableCell) -> str:
    text = f"**{markdown_text(cell.text)}**" if cell.bold else markdown_text(cell.text)
    return " ".join(filter(None, [text, cell.detail, f"({letters(cell.notes)})" if cell.notes else ""]))


def latex_table(comparison: Comparison, table: ResultTable, label: str) -> str:
    rows = [_latex_row(map(_latex_cell, row)) for row in table.rows]
    if table.footer:
        rows[-1] += "\n".join(["", r"\midrule", *(_latex_row(map(_latex_cell, row)) for row in table.footer)])
    floats, notes = [], latex_text(" ".join([*table.footnotes, comparison.legend()]))
    for start in range(0, len(rows), ROWS_PER_FLOAT):
        caption = latex_text(f"{comparison.title}. {table.caption}" + " Continued." * bool(start))
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\small",
            f"\\caption{{{caption}}}" + (f"\\label{{tab:{label}}}" if start == 0 else ""),
            r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{''.join('r' if right else 'l' for right in table.right_aligned)}}}",
            r"\toprule",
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
    notes = f"\\textsuperscript{{{letters(cell.notes)}}}" if cell.notes else ""
    text += f" {{\\scriptsize {cell.detail}}}" if cell.detail else ""
    return (re.sub(r"-(?=\d)", "$-$", text) if cell.is_number else text) + notes


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
