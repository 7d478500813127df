"""The rows of the Markdown table."""

from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    baseline: str = ""
    result: str = ""

    def __str__(self):
        return f"| {' | '.join(self)} |"


def header(*headings):
    return f"{Row(*headings)}\n|{'---|' * len(headings)}"


HEADER = header(*map(str.capitalize, Row._fields))


def duration(seconds):
    if seconds < 1:
        return f"{1e3 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def gigabytes(n_bytes):
    return f"{n_bytes / 1e9:.2f} GB"


def speedup(work, ours_s, baseline, baseline_s):
    return Row(work, duration(ours_s), f"{baseline}, {duration(baseline_s)}", f"{baseline_s / ours_s:.1f}x")
