"""What the headings and cells of a user's tables mean, however they were typed."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from emo_ssl.errors import UserError
from emo_ssl.names import plain_text
from emo_ssl.readers.tables import Row, Table, decimal_text

_SECONDS = "(_?time)?(_in)?(_(s|secs?|seconds?))?"
_OTHER_UNITS = "(_?time)?(_in)?_(ms|msecs?|milliseconds?|mins?|minutes?|samples?|index|idx|frames?)"
_UNIT = f"({_SECONDS}|{_OTHER_UNITS})"
_ANY_TIME = "((trial|stim|stimulus|clip|video|event|marker|trigger|eeg)_)?(t|time|timestamp|secs?|seconds)"
LIKE_START = re.compile(
    rf"((.*_|t)?(start|onset|begin|beginning)(_.*)?|(.*_)?(latency|skip|delay)|from|t_?(0|min)|{_ANY_TIME}){_UNIT}"
)
LIKE_END = re.compile(
    rf"((.*_|t)?(end|stop|finish|offset|duration|dur|length|len)(_.*)?|to|until|t_?(1|max)|{_ANY_TIME}){_UNIT}"
)
_NO_TRIAL_TIME = re.compile(
    r"(^|_)(age|years?|date|day|reaction|response|sleep|disease|illness|recording|file)(_|$)|_(marker|trigger|code)$"
)


def category(text: str) -> str:
    """One spelling for " Happy." and "happy", and for "1", "1.0" and "1,0". Clip "1.10" is not clip "1.1"."""
    number = decimal_text(text)
    if number is None:
        return plain_text(text).rstrip(".") or text
    if float(number).is_integer():
        return str(int(float(number)))
    return str(float(number)) if "e" in number.lower() else number


def annotations_of(row: Row, but: Collection[str]) -> dict[str, str]:
    """A formula that failed, as "#REF!", counts as blank."""
    return {name: category(text) if row.has(name) else "" for name, text in row.cells.items() if name not in but}


def time_columns(table: Table, words: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The table's heading for each time, such as "onset" for start_s, given the words that mean it.

    A time that was ignored would train on other samples, so a heading in doubt is refused.
    """
    headings = {}
    others = [column for column in table.columns if column not in words]
    for name, synonyms in words.items():
        stem = f"((trial|stim|stimulus)_)?({'|'.join(synonyms)})"
        found = [name] if name in table.columns else [c for c in others if re.fullmatch(stem + _SECONDS, c)]
        if len(found) > 1:
            raise UserError(f"{table.path}: both '{found[0]}' and '{found[1]}' could be {name}. Rename one to {name}.")
        headings[name] = found[0] if found else name
    unused = [column for column in others if column not in headings.values()]
    for name in (name for name, heading in headings.items() if heading not in table.columns):
        stem = f"((trial|stim|stimulus)_)?({'|'.join(words[name])})"
        doubtful = [column for column in unused if re.fullmatch(stem + _OTHER_UNITS, column)]
        doubtful += get_close_matches(name, [column for column in unused if column.endswith("_s")], cutoff=0.8)
        if doubtful:
            raise _in_doubt(table, doubtful[0], name)
    return headings


def refuse_unread_time(table: Table, read: Collection[str], like: re.Pattern[str], lacking: str) -> None:
    """For a table that lacks a time: no column of numbers or clock times may have a heading `like` that time's."""
    for column in table.columns:
        is_like = column not in read and like.fullmatch(column) and not _NO_TRIAL_TIME.search(column)
        if is_like and any(re.fullmatch(r"[+-]?[\d.,:]+ ?(s|sec|ms|min)?", row.cells[column]) for row in table.rows):
            raise _in_doubt(table, column, lacking)


def _in_doubt(table: Table, column: str, name: str) -> UserError:
    unit = "seconds from the marker" if name == "offset_s" else "seconds"
    return UserError(
        f"{table.path} has a column '{column}' but no {name}. Give that time in {unit} and name it "
        f"{name}, or give the column a name that is clearly different."
    )
