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


def column_labels(values: Sequence[str], column: str, as_classes: bool) -> Labels:
    """A class for each different value. A blank, where data.ratings has no row, leaves its trial out."""
    classes = sorted(set(values) - {""}, key=natural_key)
    numbers = [float(number) for number in map(decimal_text, classes) if number]
    is_numeric = 2 * len(numbers) > len(classes) and column not in _IDENTIFIERS  # a stray "skipped" aside
    is_rating = bool(_RATING_NAME.search(column))
    most_codes = MOST_CODES if all(map(float.is_integer, numbers)) and not is_rating else 2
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
