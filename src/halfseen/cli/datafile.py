"""The user's file, handed out column by column."""

from __future__ import annotations

import csv
import shlex
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from halfseen.arrays import Array
from halfseen.cli.file_form import FileForm
from halfseen.cli.readers import load_grid
from halfseen.cli.value_labels import LabelledCodes
from halfseen.errors import InputError, listed, nearest, row_name
from halfseen.progress import stage
from halfseen.settings import require_choice
from halfseen.tables.columns import Column, read_column
from halfseen.tables.dates import ORDERS
from halfseen.tables.text import MISSING, as_numbers, holds_dates, holds_numbers
from halfseen.tables.vectors import require_finite

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_FORMULA_ERRORS = {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_PLAIN_MARKERS = ", ".join(f"'{marker}'" for marker in MISSING)


class DataFile:
    """A table whose cells are all text until a column is asked for.

    The input layer then decides what they mean, so the command and the library agree.
    """

    def __init__(self, path: Path, form: FileForm) -> None:
        require_choice("--decimal", form.decimal or "point", _DECIMAL_MARKS)
        require_choice("--dates", form.dates or "ymd", ORDERS)
        with stage(f"Reading {path.name}"):
            self.path, self._form, self._grid = path, form, load_grid(path, form)
        self.n_rows = int(self._grid.fetch("count(*)")[0])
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
        self._missing = [_marker(part) for part in split_list(form.missing or "")]
        for name in (name for name, _ in self._missing if name is not None):
            self.find(name, "--missing")

    @property
    def row_numbers(self) -> Array:
        """From 1, below the header. A row of empty cells is skipped but keeps its number."""
        return np.asarray(self._grid.fetch("line")) - self._grid.header_line

    def adopt(self, missing: str, codes: str) -> None:
        """Take on another file's --missing and --codes, for the columns that this one has."""
        self._by_code += split_list(codes)
        self._missing += map(_marker, split_list(missing))

    def find(self, name: str, option: str) -> str:
        if name.strip() not in self.names:
            cause = f"{option} names {name!r}, which is not a column of {self.path.name}."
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
        return np.asarray(self._grid.fetch(f"coalesce(c{self._places[name]}, '')"))

    def column(self, name: str, is_category: bool = False) -> Column:
        """Numbers where every cell plainly is one or is missing; text otherwise."""
        if labelled := self._labelled(name, is_category):
            return labelled.named if is_category else labelled.as_meant()
        if is_category or (numbers := self._plain_numbers(name)) is None:
            return self._text_column(name, is_category)
        return Column(name, numbers)

    def labels(self, name: str, named: str | None) -> Column:
        """An arm, outcome or label, by its value labels or its codes as the user ``named`` it."""
        labelled = self._labelled(name)
        if labelled is None or named is None:
            return self.column(name)
        return labelled.holding([named, *split_list(named)])

    def as_trained(self, name: str, levels: list[str] | None) -> Column:
        """The column as a model knows it: a category with these levels, or numbers."""
        labelled = self._labelled(name, levels is not None)
        if labelled is None:
            return self.column(name, levels is not None)
        return labelled.as_numbers() if levels is None else labelled.holding(levels)

    def feature(self, name: str, is_category: bool = False) -> Column:
        """The column as a model will take it; a bad cell is named by its row in the file."""
        column = self.column(name, is_category)
        if not holds_numbers(column):
            return Column(name, column.values, column.levels, is_category=True)
        return Column(name, _finite(column), is_date=holds_dates(column))

    def numbers(self, name: str) -> Array:
        """A column that must hold numbers; NaN where missing."""
        return _finite(self.as_trained(name, None))

    def _labelled(self, name: str, is_category: bool = False) -> LabelledCodes | None:
        labels = self._grid.value_labels.get(self._places[name])
        if not labels or name in self._by_code:
            return None
        return LabelledCodes(self._text_column(name, is_category), labels)

    def _plain_numbers(self, name: str) -> Array | None:
        """The quick way, which takes only what can have no other meaning."""
        cell, markers = self._cell(name)
        is_text = (
            f"CASE WHEN try_cast({cell} AS DOUBLE) IS NULL "
            f"THEN lower({cell}) NOT IN ({_PLAIN_MARKERS}) "
            f"ELSE regexp_matches({cell}, '^0[0-9][0-9]+$|_') END"
        )
        if self._grid.has_row(is_text, **markers):
            return None
        if self._form.decimal == "comma" or self._may_group_by_points(name):
            return None
        return np.asarray(
            self._grid.fetch(f"coalesce(try_cast({cell} AS DOUBLE), 'nan')", **markers)
        )

    def _text_column(self, name: str, is_category: bool) -> Column:
        cell, markers = self._cell(name)
        texts = self._grid.fetch(f"coalesce(replace({cell}, chr(160), ' '), '')", **markers)
        found = read_column(np.asarray(texts), name)
        levels = found.levels or []
        if failed := next((level for level in levels if level in _FORMULA_ERRORS), None):
            row = row_name(int((found.values == levels.index(failed)).argmax()))
            raise InputError(
                f"Column {name!r} has the spreadsheet error {failed} in {row}.",
                f"Repair its formula or, if it means no value, add --missing {shlex.quote(failed)}",
            )
        marks = _DECIMAL_MARKS.get(self._form.decimal or "")
        marks = marks or (".," if self._may_group_by_points(name) else None)
        return replace(
            found, is_category=is_category, decimal_marks=marks, date_order=self._form.dates
        )

    def _cell(self, name: str) -> tuple[str, dict[str, list[str]]]:
        """SQL for the column's cell, NULL where --missing says so, and that SQL's parameters."""
        place = self._places[name]
        markers = [value.lower() for column, value in self._missing if column in (name, None)]
        labels = self._grid.value_labels.get(place, {})
        markers += [code.lower() for code, label in labels.items() if label.lower() in markers]
        if not markers:
            return f"c{place}", {}
        is_marked = (
            f"list_contains($markers, lower(c{place})) OR "
            f"list_contains($markers, regexp_extract(c{place}, '^(-?[0-9]+)[.,]0{{1,2}}$', 1))"
        )
        return f"CASE WHEN {is_marked} THEN NULL ELSE c{place} END", {"markers": markers}

    def _may_group_by_points(self, name: str) -> bool:
        """Whether 1.234 could be a thousand and more: the column and the file leave it open."""
        if self._form.decimal is not None:
            return False
        cell = f"c{self._places[name]}"
        is_grouped = f"regexp_matches({cell}, '^[^0-9]*[1-9][0-9]{{0,2}}(\\.[0-9]{{3}})+[^0-9]*$')"
        has_point = f"contains({cell}, '.') AND regexp_matches({cell}, '\\.[0-9]')"
        has_row = self._grid.has_row
        if has_row(f"{has_point} AND NOT {is_grouped}") or not has_row(has_point):
            return False
        shown = self._shown_decimal_marks
        return "," in shown or (not shown and self._grid.separator == ";")

    @cached_property
    def _shown_decimal_marks(self) -> str:
        """The marks that some number in the file has, and that cannot group thousands there."""

        def is_shown(mark: str) -> bool:
            pattern = f"^-?(0[{mark}][0-9]+|[0-9]+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}}))$"
            anywhere = " OR ".join(f"regexp_matches(c{p}, $form)" for p in self._places.values())
            return self._grid.has_row(anywhere, form=pattern)

        return "".join(filter(is_shown, ".,"))


def split_list(text: str) -> list[str]:
    return [
        part.strip()
        for part in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    ]


def _marker(given: str) -> tuple[str | None, str]:
    """From one part of --missing: its column, or None for all, and the value."""
    name, equals, value = given.rpartition("=")
    return name.strip() if equals else None, value.strip()


def _finite(column: Column) -> Array:
    numbers = as_numbers(column)
    require_finite(np.where(np.isnan(numbers), 0, numbers), f"column {column.name!r}")
    return numbers
