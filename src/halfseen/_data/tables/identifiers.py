"""Recognising columns that number or name the rows, from which nothing should be learned."""

from __future__ import annotations

import re

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables.levels import Coded

_FEWEST_ROWS = 20  # among fewer, any column may have no repeats
HEAD_ROWS = 64  # a glance at so many spares most columns a sort
_NEARLY_ALL = 0.98  # of the values differ in an identifier, since a few rows may be repeated
_MOST_MEASURED_VALUES = 120  # so that a file sorted by age keeps its ages
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|.*[\W_](no|nr|nbr|key|number)"
    r"|index|row[\W_]?(names?|number)?|unnamed: \d+)"
    r"|.*[a-z](Id|ID)"
)


def may_be_identifiers(matrix: Array) -> Array:
    """Which columns begin with whole numbers that mostly differ: a quick first look."""
    head = np.sort(matrix[:HEAD_ROWS], axis=0)
    whole = ~(head > np.floor(head)).any(axis=0)
    return whole & ((head[1:] > head[:-1]).sum(axis=0) >= len(head) // 8)


def numbers_identify(name: str, values: Array) -> bool:
    """Whether a column of numbers is a row number or an identifier."""
    values = values[np.isfinite(values)]
    count = len(values)
    if count < _FEWEST_ROWS or (values != np.floor(values)).any():
        return False
    ordered = np.sort(values)
    distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    if _ID_NAME.fullmatch(name) and distinct >= max(_FEWEST_ROWS, count / 10):
        return True
    span = float(ordered[-1]) - float(ordered[0]) + 1
    is_sorted = np.array_equal(values, ordered) or np.array_equal(values[::-1], ordered)
    if distinct < _NEARLY_ALL * count:  # numbers that count up through the file, a few rows to each
        return bool(is_sorted and distinct >= max(_MOST_MEASURED_VALUES, count / 5, 0.8 * span))
    # A measurement this tightly packed would be expected to repeat itself far more often.
    return bool(is_sorted or count * count / (2 * span) >= 10 + 10 * (count - distinct))


def levels_identify(found: Coded) -> bool:
    """Whether nearly every value is one that few people hold."""
    present = 1 - found.gap_share
    return round(present * len(found.codes)) >= _FEWEST_ROWS and found.unseen_share > 0.9 * present
