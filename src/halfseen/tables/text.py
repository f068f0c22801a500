"""What text cells mean: missing, a number, a date or a category."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.errors import InputError, row_name
from halfseen.tables.columns import Column, recode

MISSING = frozenset({"", "?", ".", "na", "n/a", "#n/a", "nan", "null", "<na>"})
# These are missing among numbers, but can be real values of a category.
_MISSING_NUMBER = MISSING | {"none", "-", "--"}

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DRESSED_NUMBER = re.compile(r"[-+(\u2212]?[$€£¥]?\s?-?[\d.,'\s]*\d\s?[%$€£¥]?\)?")
_PADDED_CODE = re.compile(r"0\d+")
_LETTER_CODE = re.compile(r"[A-Za-z]\d[\d.]*")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?([^\W\d_]{1,8})")
_MANY_VALUES = 12
_TRUTH = {"true": 1.0, "false": 0.0}


def level_text(value: Any) -> str:
    """The text that stands for a value, the same for 1, 1.0, "1.0" and " 1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def is_missing(text: str, among_numbers: bool = False) -> bool:
    """Whether the text is a usual way to write that there is no value."""
    return text.casefold() in (_MISSING_NUMBER if among_numbers else MISSING)


def holds_numbers(column: Column) -> bool:
    """Whether the column is meant as numbers, even if some cells cannot be read as such."""
    if column.levels is None:
        return True
    if column.is_category:
        return False
    counts = np.bincount(column.values[column.values >= 0], minlength=len(column.levels))
    numbers: Counter[str] = Counter()
    words: Counter[str] = Counter()
    for value, count in zip(column.levels, counts.tolist(), strict=True):
        if count and not is_missing(text := level_text(value), among_numbers=True):
            (numbers if _looks_numeric(text) else words)[text] += count
    padded = sum(n for text, n in numbers.items() if len(text) > 2 and _PADDED_CODE.fullmatch(text))
    if padded and (len(set(map(len, numbers))) == 1 or 20 * padded > numbers.total()):
        return False  # postcodes or the like
    if len(words) >= 5 and all(map(_LETTER_CODE.fullmatch, words)):
        return False  # codes such as ICD-9, where some start with a letter
    if len(numbers) >= _MANY_VALUES > 3 * len(words):
        return True  # a measurement that is often "unknown"
    units = {match[1] if (match := _WITH_UNIT.fullmatch(text)) else None for text in words}
    if len(words) >= _MANY_VALUES and len(units) == 1 and None not in units:
        return True
    return numbers.total() >= words.total()


def holds_dates(column: Column) -> bool:
    return column.is_date or _are_dates(
        [level_text(value) for value in (column.levels or [])[:200]]
    )


def as_numbers(column: Column) -> Array:
    """The column's numbers, NaN where missing. Dates count days from 1970."""
    if column.levels is None:
        return column.values
    used = np.bincount(column.values[column.values >= 0], minlength=len(column.levels)) > 0
    texts = [level_text(v) if use else "" for v, use in zip(column.levels, used, strict=True)]
    parse = _parser([text for text in texts if text.casefold() not in _MISSING_NUMBER])
    numbers = [np.nan if text.casefold() in _MISSING_NUMBER else parse(text) for text in texts]
    if None in numbers:
        unread = recode(column.values, [number is None for number in numbers], False)
        row = int(unread.argmax())
        raise _unreadable(column.name, texts[column.values[row]], row)
    return recode(column.values, numbers, np.nan)


def _looks_numeric(text: str) -> bool:
    patterns = (_NUMBER, _DRESSED_NUMBER, _COMMA_NUMBER, _ISO_DATE)
    return text.casefold() in _TRUTH or any(pattern.fullmatch(text) for pattern in patterns)


def _parser(texts: list[str]) -> Callable[[str], float | None]:
    """One way of reading for the whole column, since a cell alone can be ambiguous."""
    if _are_dates(texts):
        return _days
    commas = [text for text in texts if _COMMA_NUMBER.fullmatch(text)]
    if not all(map(_THOUSANDS.fullmatch, commas)) and not any("." in text for text in texts):
        return lambda text: _number(text.replace(",", "."))
    return _number


def _are_dates(texts: list[str]) -> bool:
    present = [text for text in texts if not is_missing(text, among_numbers=True)]
    return 2 * sum(bool(_ISO_DATE.fullmatch(text)) for text in present) > len(present)


def _number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else _TRUTH.get(text.casefold())


def _days(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400


def _unreadable(name: str, text: str, row: int) -> InputError:
    cause = f"Column {name!r} should hold numbers, but {row_name(row)} has {text!r}."
    if _THOUSANDS.fullmatch(text):
        cause += " Its comma could mark decimals or thousands."
    repair = "Write plain numbers such as 1234.5 and leave unknown cells empty"
    return InputError(
        cause,
        f"{repair} or, if the column is a category, give it a categorical type.",
        f"{repair} or, if the column is a category, name it in --categorical.",
    )
