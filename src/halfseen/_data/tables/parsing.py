"""A column's cells as numbers, read by what they show or as a model read them in training.

With a model's reading, a cell has the same value alone as among any others, or is refused.
"""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables import dates
from halfseen._data.tables.columns import Column, recode, used_codes
from halfseen._data.tables.numerals import read_number, unit_of
from halfseen._data.tables.reading import (
    DATE,
    DECIMAL_MARKS,
    DURATION,
    NUMBER,
    NUMBER_OR_DURATION,
    PLAIN,
    Reading,
)
from halfseen._data.tables.text import is_marked, is_missing, level_text
from halfseen.errors import InputError, row_name

_CELLS_TO_TELL = 200  # distinct cells vote on a column's kind and unit
_THREE_DECIMALS = re.compile(r"-?\d+\.\d{3}")
_EXAMPLES = {NUMBER: "1234.5", DATE: "2024-12-31", DURATION: "36:00:00"}
_DECIMAL_ADVICE = (
    'Convert the column to numbers, or give open_table decimal="point" or decimal="comma".',
    "Say which mark the file has for decimals: --decimal point or --decimal comma.",
)

_Reader = Callable[[str, str], float | None]
"""A text's value in one way of reading it, such as a decimal mark; None where it has none."""


def as_numbers(column: Column) -> Array:
    """The column's numbers, NaN where missing. Dates count days from 1970."""
    return parsed(column).values


def holds_dates(column: Column) -> bool:
    if column.levels is None:
        return column.reading.kind == DATE
    return _kind_of(map(level_text, column.levels)) == DATE


def parsed(column: Column, trained: Reading | None = None, is_new_feature: bool = False) -> Column:
    """The column as numbers, with the reading that gave them; ``trained`` is a model's."""
    if column.is_hashed:
        raise InputError(f"Column {column.name!r} should hold numbers.", "It holds mostly text.")
    markers = (*column.reading.missing, *(trained or PLAIN).missing)
    found = (
        column
        if column.levels is None
        else _Cells(column, trained, markers, is_new_feature).parsed()
    )
    if markers:
        found = _without_codes(found, markers, trained or found.reading)
    if trained is not None:
        _require_as_trained(found, trained)
    return found


@dataclass(frozen=True)
class _Cells:
    """A column of text. One way of reading serves it all, since a cell alone can be ambiguous."""

    column: Column
    trained: Reading | None
    markers: tuple[str, ...]
    may_be_category: bool

    @cached_property
    def texts(self) -> dict[int, str]:
        """By code, those in use that stand for a value."""
        levels = self.column.levels or []
        used = used_codes(self.column.values, len(levels)).tolist()
        return {
            code: text
            for code in used
            if not is_missing(text := _spelled(levels[code]), among_numbers=True)
            and not (self.markers and is_marked(text, self.markers))
        }

    def parsed(self) -> Column:
        kind = _kind_of(self.texts.values())
        if kind == DATE:
            values, reading = self._dates()
        elif kind == DURATION:
            values = self._chosen(lambda text, _: dates.read_duration(text), [""], None, kind)[1]
            reading, short = Reading(kind), [t for t in self.texts.values() if t.count(":") == 1]
            if 0 < len(short) < len(values):  # 59:30 beside 1:02:03 is minutes and seconds
                raise self._unreadable(short, kind)
        else:
            values, reading = self._numbers()
        by_code = np.full(len(self.column.levels or []), np.nan)
        by_code[list(self.texts)] = values
        reading = replace(reading, missing=self.column.reading.missing)
        return Column(
            self.column.name, recode(self.column.values, by_code, np.nan), reading=reading
        )

    def _dates(self) -> tuple[list[Any], Reading]:
        stated, trained = self.column.reading.order, self.trained or PLAIN
        first = next(filter(dates.looks_like_date, self.texts.values()))
        orders = dates.date_orders(first, stated)
        if len(orders) == 1:  # 24-Jan-31 has its day first unless something says otherwise
            orders = dates.date_orders(first, stated or trained.order)
        read = partial(dates.read_date, years=trained.years)
        order, values, is_shown = self._chosen(read, orders, trained.order, DATE)
        is_unclear = partial(dates.has_unclear_century, order=order, years=trained.years)
        if unclear := list(filter(is_unclear, self.texts.values())):
            cause = f"{self._cell(unclear)}, whose century is not clear."
            raise InputError(cause, "Write years with four digits.")
        return values, Reading(DATE, order=order if is_shown or order == stated else None)

    def _numbers(self) -> tuple[list[Any], Reading]:
        stated, likely = self.column.reading.decimal, self.column.likely_decimal
        usual = (self.trained or PLAIN).decimal
        is_open = "," in (likely, usual) or any("," in text for text in self.texts.values())
        marks = [stated] if stated else DECIMAL_MARKS if is_open else ["."]
        units = Counter(map(unit_of, islice(self.texts.values(), _CELLS_TO_TELL)))
        unit = max(units, key=units.__getitem__, default="")
        read = partial(read_number, unit=unit)
        trusted = usual if likely in (None, usual) else None
        mark, values, is_shown = self._chosen(read, marks, trusted, NUMBER)
        if self.trained and len(marks) > 1 and mark == "," != usual:
            # Alone, 1.250 would have had a decimal point.
            dotted = [text for text in self.texts.values() if "." in text]
            self._require_clear(read, mark, ["."], dotted, NUMBER)
        return values, Reading(decimal=mark if is_shown or stated else None, unit=unit)

    def _chosen(
        self, read: _Reader, ways: Sequence[str], usual: str | None, kind: str
    ) -> tuple[str, list[Any], bool]:
        """The way that fits every cell, their values, and whether they rule other ways out."""
        texts = list(self.texts.values())
        values = cache(lambda way: [read(text, way) for text in texts])
        if usual in ways and None not in values(usual):
            return str(usual), values(usual), len(ways) > 1
        way = min(ways, key=lambda way: values(way).count(None))
        if unread := [
            text for text, value in zip(texts, values(way), strict=True) if value is None
        ]:
            raise self._unreadable(unread, kind)
        rivals = [each for each in ways if each != way and None not in values(each)]
        is_shown = len(rivals) < len(ways) - 1
        # Alone, a cell would be read in the usual way, whatever the others show.
        rivals += [usual] if usual in ways and usual else []
        self._require_clear(read, way, rivals, texts, kind)
        return way, values(way), is_shown

    def _require_clear(
        self, read: _Reader, way: str, rivals: list[str], texts: list[str], kind: str
    ) -> None:
        unclear = [t for t in texts for r in rivals if read(t, r) not in (None, read(t, way))]
        if unclear and kind == DATE:
            raise InputError(
                f"{self._cell(unclear)}, whose order of day, month and year is not clear.",
                "Convert the column to dates, or write them as 2024-12-31.",
                "Give --dates dmy, --dates mdy or --dates ymd.",
            )
        if unclear:
            raise InputError(
                f"{self._cell(unclear)}, which could have decimals or thousands.",
                *_DECIMAL_ADVICE,
            )

    def _first(self, among: list[str]) -> tuple[str, str]:
        """The first of these texts in the column, and its row."""
        wanted, is_wanted = set(among), np.zeros(len(self.column.levels or []), bool)
        is_wanted[[code for code, text in self.texts.items() if text in wanted]] = True
        row = int(recode(self.column.values, is_wanted, False).argmax())
        return self.texts[int(self.column.values[row])], row_name(row)

    def _cell(self, among: list[str]) -> str:
        text, row = self._first(among)
        return f"Column {self.column.name!r} has {text!r} in {row}"

    def _unreadable(self, unread: list[str], kind: str) -> InputError:
        text, row = self._first(unread)
        if self.trained and self.trained.kind in _EXAMPLES and len(unread) == len(self.texts):
            kind = self.trained.kind
        repair = f"Write them all alike, such as {_EXAMPLES[kind]}"
        if len(unread) == len(self.texts) > 1 and not self.may_be_category:
            return InputError(
                f"Column {self.column.name!r} should hold {kind}, but {row} has {text!r}.",
                f"{repair}, with no units or words; for yes and no, write 1 and 0.",
            )
        marker = shlex.quote(f'"{text}"' if "," in text else text)
        in_python, in_command = "", ""
        if self.may_be_category:
            in_python = " or, if the column is a category, give it a categorical type"
            in_command = "; if the column is a category, name it in --categorical"
        return InputError(
            f"Column {self.column.name!r} should hold {kind}, but {row} has {text!r}.",
            f"{repair}, and leave unknown cells empty{in_python}.",
            f"{repair}. If that cell means no value, add --missing {marker}{in_command}.",
        )


def _spelled(value: Any) -> str:
    """A cell's text. A fourth decimal keeps a stored 1.234 from passing for a thousand and more."""
    text = level_text(value)
    return text if isinstance(value, str) or not _THREE_DECIMALS.fullmatch(text) else f"{text}0"


def _kind_of(texts: Iterable[str]) -> str:
    present = list(islice((t for t in texts if not is_missing(t, True)), _CELLS_TO_TELL))
    if 2 * sum(dates.read_duration(text) is not None for text in present) > len(present):
        return DURATION
    return DATE if 2 * sum(map(dates.looks_like_date, present)) > len(present) else NUMBER


def missing_codes(markers: tuple[str, ...], spelling: Reading) -> list[float]:
    """A code for no value is known by its number too, as a data frame has lost its text."""
    codes: set[float] = set()
    for marker in markers:
        if spelling.kind == DATE:
            code = dates.read_date(marker.upper(), "ymd")
            code = dates.read_date(marker, spelling.order or "ymd") if code is None else code
        elif spelling.kind == DURATION:
            code = dates.read_duration(marker)
        else:
            text = f"{marker.rstrip('%')}%" if spelling.unit == "%" else marker
            code = read_number(text, spelling.decimal or ".", unit_of(text))
            code = read_number(text, ".", unit_of(text)) if code is None else code
        if code is not None:
            with np.errstate(over="ignore"):  # a file may have stored it in single precision
                single = float(np.float32(code)) if code % 1 and spelling.kind != DATE else code
            codes |= {code, single}
    return sorted(codes)


def _without_codes(column: Column, markers: tuple[str, ...], spelling: Reading) -> Column:
    values = column.values
    for code in missing_codes(markers, spelling):
        with np.errstate(over="ignore"):
            values = np.where(values == code, np.nan, values)
    return replace(column, values=values)


def _require_as_trained(column: Column, trained: Reading) -> None:
    """Refuse what would be another quantity to the model, even though it is a number."""
    kind, unit, name = column.reading.kind, column.reading.unit or "", column.name
    is_alike = kind == trained.kind or (trained.kind == NUMBER_OR_DURATION and kind != DATE)
    if not is_alike and not np.isnan(column.values).all():
        held = NUMBER if trained.kind == NUMBER_OR_DURATION else trained.kind
        raise InputError(
            f"Column {name!r} held {held} in training, but holds {kind} here.",
            "Give plain numbers in the unit that training stored, or fit the model again."
            if held == NUMBER
            else f"Give {held}, or text such as {_EXAMPLES[held]}.",
        )
    if column.likely_decimal == "." and trained.decimal == ",":
        cause = f"Column {name!r} had decimal commas in training, so its points may be thousands."
        raise InputError(cause, *_DECIMAL_ADVICE)
    signs = {unit, trained.unit}
    # A missing currency sign changes no number, and zero is zero in any unit.
    if None in signs or len(signs) == 1 or ("" in signs and "%" not in signs):
        return
    if (np.abs(column.values) > 0).any():
        was, now = (f"the sign {sign}" if sign else "no sign" for sign in (trained.unit, unit))
        way_out = "Write it as in training"
        if trained.unit == "%":
            way_out += ", as text such as 45%, since a bare number may be a share or a percentage"
        raise InputError(
            f"Column {name!r} had {was} in training, but has {now} here.", f"{way_out}."
        )
