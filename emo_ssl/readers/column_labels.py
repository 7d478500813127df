"""The classes in a column of a user's table, which must not be ratings that lack a rule."""

import re
from collections.abc import Sequence

import numpy as np

from emo_ssl.errors import UserError
from emo_ssl.names import natural_key
from emo_ssl.readers.base import Labels
from emo_ssl.readers.tables import decimal_text

MAX_CLASSES = 100
MOST_CODES = 4  # whole numbers that pass for classes; the shortest usual rating scale has five

_IDENTIFIERS = ("subject", "session", "stimulus", "marker")
_RATING_NAME = re.compile("valence|arousal|dominance|liking|familiarity|(?<![a-z])(rating|score)")
_WORDED_NUMBER = re.compile(r"-?\d+\W+[^\W\d].*|\D+\(-?\d+\)")  # "9 - very pleasant", "very pleasant (9)"
_MISSING_CODE = re.compile(r"-[19]|-?(9+[789]|77+|88+)")


def column_labels(values: Sequence[str], column: str, as_classes: bool) -> Labels:
    """A class for each different value. A blank, where data.ratings has no row, leaves its trial out."""
    classes = sorted(set(values) - {""}, key=natural_key)
    numbers = [float(number) for number in map(decimal_text, classes) if number]
    is_numeric = 2 * len(numbers) > len(classes) and column not in _IDENTIFIERS  # a stray "skipped" aside
    is_rating = bool(_RATING_NAME.search(column))
    most_codes = MOST_CODES if all(map(float.is_integer, numbers)) and not is_rating else 2
    worded = [value for value in classes if _WORDED_NUMBER.fullmatch(value) and column not in _IDENTIFIERS]
    if worded and (numbers or is_rating) and len(numbers) + len(worded) > most_codes and not as_classes:
        raise UserError(
            f"The column '{column}' looks like ratings with words, such as '{worded[0][:40]}'. Keep only the numbers, "
            "and set data.threshold. If each value is a class of its own, pass data.as_classes=true."
        )
    if is_numeric and len(numbers) > most_codes and not as_classes:
        raise UserError(
            f"The column '{column}' holds {len(numbers)} different numbers, from {min(numbers):g} to "
            f"{max(numbers):g}. If they are ratings, split them into low and high with data.threshold=NUMBER or "
            "data.threshold=median. If each is a class of its own, pass data.as_classes=true."
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"The column '{column}' has {len(classes)} different values; at most {MAX_CLASSES} can be "
            "classes. If they are ratings, split them into low and high with data.threshold=NUMBER."
        )
    codes = np.array([classes.index(value) if value else -1 for value in values], dtype=int)
    rule = f"each number in {column} is a class" if is_numeric else ""
    return Labels(tuple(classes), codes, rule, rated=is_rating and is_numeric)


def refuse_missing_codes(values: Sequence[str], column: str) -> None:
    """Statistics packages write 999 or -99 for no answer. Such a number is a rating only if the scale reaches it."""
    codes = {value for value in values if _MISSING_CODE.fullmatch(value)}
    if not (others := [float(value) for value in {*values} - codes - {""}]):
        return
    lowest, highest = min(others), max(others)
    for code in sorted(map(int, codes)):
        is_below_scale = code < 0 <= lowest and (code < -1 or (lowest > 0 and highest >= 5))  # -1 to 1 is a scale too
        if is_below_scale or abs(code) > 4 * max(highest, -lowest, 1):
            raise UserError(
                f"The column '{column}' holds {code} among ratings from {lowest:g} to {highest:g}. "
                "That looks like a code for a missing rating. Leave those cells blank, or delete their rows."
            )
