"""The user's file, handed out column by column."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._base.progress import stage
from halfseen._data.files.form import FileForm
from halfseen._data.files.readers import load_grid
from halfseen._data.files.readers.workbooks import FORMULA_ERRORS
from halfseen._data.files.spelling import NO_NUMBER, Spelling, missing_parts, split_list
from halfseen._data.files.value_labels import LabelledCodes
from halfseen._data.tables.columns import Column, read_column
from halfseen._data.tables.dates import ORDERS
from halfseen._data.tables.parsing import parsed
from halfseen._data.tables.reading import DURATION, NUMBER, PLAIN, Reading
from halfseen._data.tables.staging import staged_column
from halfseen._data.tables.text import holds_numbers
from halfseen._data.tables.vectors import require_finite
from halfseen._parallel.blocks import Store, from_blocks, split
from halfseen.errors import InputError, listed, nearest, row_name

_DECIMAL_MARKS = {"point": ".", "comma": ","}


class DataFile:
    """A table whose cells are all text until a column is asked for.

    The input layer then decides what they mean, so the command and the library agree.
    """

    def __init__(self, table: Any, form: FileForm, is_frame: bool = False) -> None:
        require_choice("--decimal", form.decimal or "point", _DECIMAL_MARKS)
        require_choice("--dates", form.dates or "ymd", ORDERS)
        self.path = table if isinstance(table, Path) else None
        self.name = "the table" if self.path is None else self.path.name
        with stage(f"Reading {self.name}"):
            self._form, self._grid = form, load_grid(table, form, is_frame)
        self.close, self.categories, self._store = self._grid.close, self._grid.categories, None
        try:
            self._read_header()
        except BaseException:
            self.close()
            raise

    _store: Store | None

    def _read_header(self) -> None:
        form, self.n_rows = self._form, int(self._grid.fetch("count(*)")[0])
        if self.n_rows == 0:
            cause = f"{self._grid.title} has no rows below its header."
            raise InputError(cause, "Check the export.")
        # Spreadsheets leave columns with neither a name nor a value around their tables.
        places = [
            (name or f"column {place + 1}", place)
            for place, name in enumerate(self._grid.header)
            if name or self._grid.has_row(f"c{place} <> ''")
        ]
        if repeated := [n for n, count in Counter(n for n, _ in places).items() if count > 1]:
            raise InputError(
                f"Several columns are called {listed(repeated)}.",
                "Rename them or, if their names are in another row, give it with --header-row.",
            )
        self._places = dict(places)
        self.names = list(self._places)
        self._by_code = self.find_all(form.codes, "--codes")
        self._spelling = Spelling(self._grid, self._places)
        self._spelling.missing += missing_parts(form.missing or "")
        for name in (name for name, _ in self._spelling.missing if name is not None):
            self.find(name, "--missing")
        self._spelling.require_whole_markers()

    @property
    def row_numbers(self) -> Array:
        """From 1, below the header. A row of empty cells is skipped but keeps its number."""
        return self._values("line") - self._grid.header_line

    def read_into(self, store: Store) -> None:
        """From now on, hand out columns in the store's blocks."""
        self._store = store

    def read_ahead(self, names: list[str]) -> None:
        """Say which columns will be asked for as numbers; they are quicker to read together."""
        if self._store is None and self._form.decimal != "comma":
            self._spelling.read_ahead(names, self.n_rows)

    def constant(self, value: Any) -> Array:
        """The same value for each row, in the form that the columns have."""
        values: Any = np.broadcast_to(value, self.n_rows)
        return values if self._store is None else split(values, self._store)

    def is_source(self, path: Path) -> bool:
        """Whether writing there would change the file, or add to the folder."""
        return self.path is not None and path.resolve().is_relative_to(self.path.resolve())

    def adopt(self, missing: str, codes: str) -> None:
        """Take on another file's --missing and --codes, for the columns that this one has."""
        self._by_code += split_list(codes)
        self._spelling.missing += missing_parts(missing)

    def is_row_index(self, name: str) -> bool:
        """Whether it is a first column with no heading, as pandas and R write their row names."""
        return self._places[name] == 0 and not self._grid.header[0]

    def find(self, name: str, option: str) -> str:
        if name.strip() not in self.names:
            cause = f"{option} names {name!r}, which is not a column of {self.name}."
            way_out = nearest(name, self.names)
            if not way_out.endswith("?") and self._grid.header_line >= 0:
                way_out += " If their names are in another row, give it with --header-row."
            raise InputError(cause, way_out)
        return name.strip()

    def find_all(self, names: str | None, option: str) -> list[str]:
        """The columns in a list separated by commas; a name with a comma goes in quotes."""
        parts = [names] if names in self.names else split_list(names or "")
        return list(dict.fromkeys(self.find(part, option) for part in parts if part))

    def text(self, name: str) -> Array:
        """The cells as written, "" where empty."""
        return self._values(f"coalesce(c{self._places[name]}, '')")

    def identifiers(self, name: str) -> Array:
        """For an output to be joined on: whole numbers and text as the file stores them."""
        place = self._places[name]
        kind = self._grid.kinds[place]
        if kind in ("INTEGER", "BIGINT") and not self._grid.has_row(f"r{place} IS NULL"):
            return self._values(f"r{place}")
        is_stored_text = kind == "VARCHAR" and self._grid.separator is None
        return self._values(f"coalesce(r{place}, '')") if is_stored_text else self.text(name)

    def as_stored(self, names: list[str], is_text: bool, lengths: list[int]) -> Iterator[Any]:
        """Blocks of these lengths, with an Arrow array for each column: as stored, or its text."""
        form = "coalesce(c{}, '')" if is_text else "r{}"
        return self._grid.stream([form.format(self._places[name]) for name in names], lengths)

    def loses_digits(self, name: str, numbers: Array) -> bool:
        """Whether the column's ``numbers`` are floats of longer ones, as identifiers can be."""
        is_float = self._grid.kinds[self._places[name]] in ("FLOAT", "DOUBLE")
        return not is_float and bool((np.abs(numbers) >= 2**53).any())

    def count_distinct(self, name: str) -> tuple[int, int]:
        """How many different values the column has, and how many cells that are not empty."""
        place = self._places[name]
        cell = f"nullif(c{place}, '')" if self._grid.kinds[place] == "VARCHAR" else f"r{place}"
        return int(self._grid.fetch(f"count(DISTINCT {cell})")[0]), int(
            self._grid.fetch(f"count({cell})")[0]
        )

    def column(self, name: str, is_category: bool = False) -> Column:
        """Numbers where every cell plainly is one or is missing; text otherwise."""
        if labelled := self._labelled(name, is_category):
            return labelled.named if is_category else labelled.as_meant()
        return (not is_category and self._plain(name)) or self._text_column(name, is_category)

    def labels(self, name: str, named: str | None) -> Column:
        """An arm, outcome or label, by its value labels or its codes as the user ``named`` it."""
        labelled = self._labelled(name)
        if labelled is None or named is None:
            return self.column(name)
        return labelled.holding([named, *split_list(named)])

    def unparsed_feature(self, name: str, is_category: bool = False) -> Column:
        """For a model yet unknown, which will read any text as it did in training."""
        if is_category or self._is_labelled(name):
            return self.column(name, is_category)
        found = self._stored_flag_or_time(name) or self._plain(name)
        return found or self._text_column(name, False)

    def feature(self, name: str, is_category: bool = False) -> Column:
        """The column as a model will learn it; a bad cell is named by its row in the file."""
        column = (not is_category and self._stored_flag_or_time(name)) or self.column(
            name, is_category
        )
        if column.is_hashed:
            return column
        if not holds_numbers(column):
            return replace(column, is_category=True)
        return _finite(parsed(column, is_new_feature=True))

    def as_trained(self, name: str, levels: list[str] | None, trained: Reading | None) -> Column:
        """The column as a model knows it: a category with these levels, or numbers."""
        if labelled := self._labelled(name, levels is not None):
            column = labelled.as_numbers() if levels is None else labelled.holding(levels)
        elif levels is not None:
            column = self._text_column(name, True)
        else:
            may_be_plain = (trained or PLAIN).decimal != "," or not self._is_text(name)
            found = self._stored_flag_or_time(name) or (may_be_plain and self._plain(name))
            column = found or self._text_column(name, False, trained)
        return column if levels is not None else _finite(parsed(column, trained))

    def matrix(self, names: list[str]) -> Array | None:
        """The columns side by side in blocks, if all are stored numbers; that saves a copy."""
        stored = [each for name in names if (each := self._spelling.stored_number(name))]
        is_special = self._spelling.missing or self._grid.durations & {
            *map(self._places.get, names)
        }
        if self._store is None or not names or len(stored) < len(names) or is_special:
            return None
        blocks = self._grid.stream(stored, self._store.lengths)
        return from_blocks(map(_side_by_side, blocks), self._store)

    def numbers(self, name: str) -> Array:
        """A column that must hold numbers; NaN where missing."""
        return self.as_trained(name, None, None).values

    def _is_labelled(self, name: str) -> bool:
        return bool(self._grid.value_labels.get(self._places[name])) and name not in self._by_code

    def _is_text(self, name: str) -> bool:
        spelling = self._spelling
        return not (spelling.stored_number(name) or spelling.has_only_stored_numbers(name))

    def _labelled(self, name: str, is_category: bool = False) -> LabelledCodes | None:
        if not self._is_labelled(name):
            return None
        labels = self._grid.value_labels[self._places[name]]
        return LabelledCodes(self._text_column(name, is_category), labels)

    def _plain(self, name: str) -> Column | None:
        """The quick way, which takes only what can have no other meaning."""
        spelling, stated = self._spelling, self._stated(name)
        if stored := spelling.stored_number(name):
            kind = DURATION if self._places[name] in self._grid.durations else NUMBER
            return self._stored(name, stored, kind)
        if stated.decimal == ",":
            return None
        number, markers = spelling.plain_number(name)
        numbers = self._values(number, **markers)
        if (numbers == NO_NUMBER).any():
            return None
        # Such as 0.5 or 1.2345 show that a point is the decimal mark.
        first = numbers[:1000]
        first = np.abs(first[np.isfinite(first)]).clip(max=1e9)
        has_decimals = ((first > 0) & (first < 1) | (np.round(first, 3) != first)).any()
        is_open = not (has_decimals or stated.decimal) and spelling.leaves_points_open(name)
        if is_open and spelling.likely_decimal(name) == ",":
            return None
        reading, likely = replace(stated, order=None), "." if is_open else None
        return parsed(Column(name, numbers, reading=reading, likely_decimal=likely))

    def _stored_flag_or_time(self, name: str) -> Column | None:
        found = self._spelling.stored_flag_or_time(name)
        return found and self._stored(name, *found)

    def _stored(self, name: str, expression: str, kind: str) -> Column:
        reading = Reading(kind, self._stated(name).missing)
        return parsed(Column(name, self._values(expression), reading=reading))

    def _stated(self, name: str) -> Reading:
        """What the user has said of the column."""
        decimal = _DECIMAL_MARKS.get(self._form.decimal or "")
        markers = self._spelling.markers(name)
        return Reading(missing=tuple(markers), decimal=decimal, order=self._form.dates)

    def _values(self, expression: str, **parameters: Any) -> Array:
        if self._store is None:
            return np.asarray(self._grid.fetch(expression, **parameters))
        blocks = self._grid.stream([expression], self._store.lengths, **parameters)
        return from_blocks((np.array(column) for (column,) in blocks), self._store)

    def _text_column(self, name: str, is_category: bool, trained: Reading | None = None) -> Column:
        cell, markers = self._spelling.cell(name)
        stated = self._stated(name)
        likely = None if stated.decimal or is_category else self._spelling.likely_decimal(name)
        form = partial(replace, is_category=is_category, reading=stated, likely_decimal=likely)
        texts = f"coalesce(replace({cell}, chr(160), ' '), '')"
        if self._store is None:
            found = form(read_column(self._values(texts, **markers), name))
        else:
            blocks = self._grid.stream([texts], self._store.lengths, **markers)
            columns = (form(read_column(each, name)) for (each,) in blocks)
            found = staged_column(self._store, columns, trained)
        levels = found.levels or []
        if failed := next((level for level in levels if level in FORMULA_ERRORS), None):
            row = row_name(int((found.values == levels.index(failed)).argmax()))
            raise InputError(
                f"Column {name!r} has the spreadsheet error {failed} in {row}.",
                f"Repair its formula or, if it means no value, add --missing {shlex.quote(failed)}",
            )
        return found


def _side_by_side(columns: list[Any]) -> Array:
    kind = f"f{max(column.type.byte_width for column in columns)}"
    matrix = np.empty((len(columns[0]), len(columns)), kind, order="F")
    for column, out in zip(columns, matrix.T, strict=True):
        np.concatenate([chunk.to_numpy() for chunk in column.chunks], out=out)
    return matrix


def _finite(column: Column) -> Column:
    if np.isinf(numbers := column.values).any():
        require_finite(np.where(np.isnan(numbers), 0, numbers), f"column {column.name!r}")
    return column
