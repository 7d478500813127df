"""Tables as LaTeX that needs only booktabs and graphicx, and compiles under any engine whatever the names."""

import re
import unicodedata
from collections.abc import Iterable

from emo_ssl.reporting.marks import letters
from emo_ssl.reporting.studies import Study
from emo_ssl.reporting.tables import Cell, Table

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


def latex_table(study: Study, table: Table, label: str) -> str:
    rows = [_row(map(_cell, row)) for row in table.rows]
    if table.footer:
        rows[-1] += "\n".join(["", r"\midrule", *(_row(map(_cell, row)) for row in table.footer)])
    floats, notes = [], escape(" ".join([*table.notes, study.legend()]))
    for start in range(0, len(rows), ROWS_PER_FLOAT):
        caption = escape(f"{study.title}. {table.caption}" + " Continued." * bool(start))
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\small",
            f"\\caption{{{caption}}}" + (f"\\label{{tab:{label}}}" if start == 0 else ""),
            r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{''.join('r' if right else 'l' for right in table.right_aligned)}}}",
            r"\toprule",
            _row(map(escape, table.headings)),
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


def latex_document(studies: Iterable[Iterable[str]]) -> str:
    """Each study's tables begin a page, since LaTeX holds only so many floats at once."""
    body = "\\clearpage\n".join("".join(tables) for tables in studies) or "No results.\n"
    preamble = "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}\n"
    return f"{preamble}\\begin{{document}}\n{body}\\end{{document}}\n"


def escape(text: str) -> str:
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


def _cell(cell: Cell) -> str:
    text = f"\\textbf{{{escape(cell.text)}}}" if cell.bold else escape(cell.text)
    marks = f"\\textsuperscript{{{letters(cell.marks)}}}" if cell.marks else ""
    text += f" {{\\scriptsize {cell.detail}}}" if cell.detail else ""
    return (re.sub(r"-(?=\d)", "$-$", text) if cell.is_number else text) + marks


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
