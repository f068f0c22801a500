"""What text cells mean: missing, a number, a date or a category."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.errors import InputError, row_name
from halfseen.tables import dates
from halfseen.tables.columns import Column, recode, used_codes
from halfseen.tables.numerals import looks_like_number, read_number, unit_of

MISSING = frozenset({"", "?", ".", "na", "n/a", "#n/a", "nan", "null", "<na>"})
# These are missing among numbers, but can be real values of a category.
_MISSING_NUMBER = MISSING | {"none", "-", "--"}

_DECIMAL_MARKS = (".", ",")
_PADDED_CODE = re.compile(r"0\d+")
_LETTER_CODE = re.compile(r"[A-Za-z]\d[\d.]*")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?([^\W\d_]{1,8})")
_MANY_VALUES = 12
_FLOATS = (float, np.floating)

# The value of each text under one way of reading a column; None where it does not fit.
_Reading = dict[str, float | None]


def level_text(value: Any) -> str:
    """The text that stands for a value, the same for 1, 1.0, "1.0" and " 1"."""
    if isinstance(value, _FLOATS) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def is_missing(text: str, among_numbers: bool = False) -> bool:
    """Whether the text is a usual way to write that there is no value."""
    return text.casefold() in (_MISSING_NUMBER if among_numbers else MISSING)


def is_empty(column: Column) -> bool:
    """Whether every cell is missing."""
    if column.levels is None:
        return bool(np.isnan(column.values).all())
    used = used_codes(column.values, len(column.levels))
    return all(is_missing(level_text(column.levels[code])) for code in used)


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


def holds_dates(column: Column) -> bool:
    return column.is_date or _are_dates([*map(level_text, (column.levels or [])[:200])])


def as_numbers(column: Column) -> Array:
    """The column's numbers, NaN where missing. Dates count days from 1970."""
    return read_spelled(column)[0]


def read_spelled(column: Column, usual: str | None = None) -> tuple[Array, str | None]:
    """The same, and the decimal mark or the order of dates, if the cells chose among several.

    The ``usual`` one of those holds if it fits every cell, unless the column states its own.
    """
    if column.is_hashed:
        raise InputError(f"Column {column.name!r} should hold numbers.", "It holds mostly text.")
    if column.levels is None:
        return column.values, None
    used = np.bincount(column.values[column.values >= 0], minlength=len(column.levels)) > 0
    texts = [level_text(v) if use else "" for v, use in zip(column.levels, used, strict=True)]
    present = [text for text in texts if not is_missing(text, among_numbers=True)]
    is_dates = _are_dates(present)
    # One way of reading serves the whole column, since a cell alone can be ambiguous.
    readings = _readings(column, present, is_dates, usual)
    unread = {way: [t for t in present if each[t] is None] for way, each in readings.items()}
    way = min(readings, key=lambda way: len(unread[way]))
    values = readings[way]
    if unread[way]:
        raise _unreadable(column.name, _first(column, texts, unread[way]), is_dates)
    for other in (reading for name, reading in readings.items() if not unread[name]):
        if doubtful := [text for text in present if other[text] != values[text]]:
            raise _ambiguous(column.name, _first(column, texts, doubtful), is_dates)
    if is_dates and (doubtful := [t for t in present if dates.has_unclear_century(t, way)]):
        text, row = _first(column, texts, doubtful)
        cause = f"Column {column.name!r} has {text!r} in {row}, whose century is not clear."
        raise InputError(cause, "Write years with four digits.")
    numbers = recode(column.values, [values.get(text, np.nan) for text in texts], np.nan)
    return numbers, way if any(unread.values()) else None


def _looks_numeric(text: str) -> bool:
    if not dates.may_start_date(text) and text[:3].lower() not in ("inf", "tru", "fal"):
        return False  # most words, of which a category can have very many
    return looks_like_number(text) or dates.looks_like_date(text)


def _are_dates(texts: list[str]) -> bool:
    present = [text for text in texts[:200] if not is_missing(text, among_numbers=True)]
    return 2 * sum(map(dates.looks_like_date, present)) > len(present)


def _readings(
    column: Column, texts: list[str], is_dates: bool, usual: str | None
) -> dict[str, _Reading]:
    """The usual way if it fits every text, and only otherwise all the ways that are possible."""
    read = _date_readings if is_dates else _number_readings
    if usual in (dates.ORDERS if is_dates else _DECIMAL_MARKS):
        order, marks = column.date_order or usual, column.decimal_marks or usual
        found = read(replace(column, date_order=order, decimal_marks=marks), texts)
        if not any(None in each.values() for each in found.values()):
            return found
    return read(column, texts)


def _date_readings(column: Column, texts: list[str]) -> dict[str, _Reading]:
    orders = dates.date_orders(next(filter(dates.looks_like_date, texts)), column.date_order)
    return {order: {text: dates.read_date(text, order) for text in texts} for order in orders}


def _number_readings(column: Column, texts: list[str]) -> dict[str, _Reading]:
    marks = column.decimal_marks or (".," if any("," in text for text in texts) else ".")
    units = Counter(map(unit_of, texts[:200]))
    unit = max(units, key=units.__getitem__, default="")
    return {mark: {text: read_number(text, mark, unit) for text in texts} for mark in marks}


def _first(column: Column, texts: list[str], among: list[str]) -> tuple[str, str]:
    """The first of these texts in the column, and its row."""
    wanted = set(among)
    row = int(recode(column.values, [text in wanted for text in texts], False).argmax())
    return texts[column.values[row]], row_name(row)


def _unreadable(name: str, cell: tuple[str, str], is_dates: bool) -> InputError:
    text, row = cell
    kind, example = ("dates", "2024-12-31") if is_dates else ("numbers", "1234.5")
    cause = f"Column {name!r} should hold {kind}, but {row} has {text!r}."
    repair = f"Write them all alike, such as {example}"
    marker = shlex.quote(f'"{text}"' if "," in text else text)
    return InputError(
        cause,
        f"{repair}, and leave unknown cells empty or, if the column is a category, give it a "
        "categorical type.",
        f"{repair}. If that cell means no value, add --missing {marker}; if the column is a "
        "category, name it in --categorical.",
    )


def _ambiguous(name: str, cell: tuple[str, str], is_dates: bool) -> InputError:
    cause = f"Column {name!r} has {cell[0]!r} in {cell[1]}"
    if is_dates:
        return InputError(
            f"{cause}, and no cell shows the order of day, month and year.",
            "Convert the column to dates, or write them as 2024-12-31.",
            "Give --dates dmy, --dates mdy or --dates ymd.",
        )
    return InputError(
        f"{cause}, which could have decimals or thousands.",
        "Write plain numbers such as 1234.5.",
        "Say which mark the file has for decimals: --decimal point or --decimal comma.",
    )
