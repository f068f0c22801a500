"""What text cells mean: missing, a number, a date or a category."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import takewhile
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables import dates
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.numerals import looks_like_number

MISSING = frozenset({"", "?", ".", "na", "n/a", "#n/a", "nan", "null", "<na>"})
# These are missing among numbers, but can be real values of a category.
MISSING_NUMBER = MISSING | {"none", "-", "--"}

_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]00?$")
_PADDED_CODE = re.compile(r"0\d+")
_LETTER_CODE = re.compile(r"[A-Za-z]\d[\d.]*")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?([^\W\d_]{1,8})")
_MANY_VALUES = 12  # so many different numbers are a measurement, and not codes
_FLOATS = (float, np.floating)


def level_text(value: Any) -> str:
    """The text that stands for a value, the same for 1, 1.0, "1.0" and " 1"."""
    if isinstance(value, _FLOATS) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def is_missing(text: str, among_numbers: bool = False) -> bool:
    """Whether the text is a usual way to write that there is no value."""
    return text.casefold() in (MISSING_NUMBER if among_numbers else MISSING)


def is_marked(text: str, markers: Collection[str]) -> bool:
    """Whether the text is one of a column's own ways to write no value; 99 covers 99.00."""
    return text.lower() in markers or _ZERO_DECIMALS.sub("", text) in markers


def is_present(column: Column) -> Array:
    """Which cells hold a value."""
    if column.levels is None:
        return column.values >= 0 if column.is_hashed else ~np.isnan(column.values)
    return recode(column.values, [not is_missing(level_text(v)) for v in column.levels], False)


def holds_numbers(column: Column) -> bool:
    """Whether the column is meant as numbers, even if some cells cannot be read as such."""
    if column.levels is None:
        return True
    if column.is_category:
        return False
    counts = np.bincount(column.values[column.values >= 0], minlength=len(column.levels))
    numbers: dict[str, int] = {}
    words: dict[str, int] = {}
    for value, count in zip(column.levels, counts.tolist(), strict=True):
        if count and not is_missing(text := level_text(value), among_numbers=True):
            kind = numbers if _looks_numeric(text) else words
            kind[text] = kind.get(text, 0) + count
    padded = sum(n for text, n in numbers.items() if len(text) > 2 and _PADDED_CODE.fullmatch(text))
    if padded and (len(set(map(len, numbers))) == 1 or 20 * padded > sum(numbers.values())):
        return False  # postcodes or the like
    if len(words) >= 5 and all(map(_LETTER_CODE.fullmatch, words)):
        return False  # codes such as ICD-9, where some start with a letter
    if len(numbers) >= _MANY_VALUES > 3 * len(words):
        return True  # a measurement that is often "unknown"
    units = [match[1] for match in takewhile(bool, map(_WITH_UNIT.fullmatch, words)) if match]
    if len(units) == len(words) >= _MANY_VALUES and len(set(units)) == 1:
        return True
    return sum(numbers.values()) >= sum(words.values())


def _looks_numeric(text: str) -> bool:
    if not dates.may_start_date(text) and text[:3].lower() not in ("inf", "tru", "fal"):
        return False  # most words, of which a category can have very many
    is_duration = dates.read_duration(text) is not None
    return looks_like_number(text) or is_duration or dates.looks_like_date(text)
