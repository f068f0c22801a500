"""How a file spells numbers and missing values, as SQL on its cells."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from halfseen._data.files.readers.grid import Grid
from halfseen._data.tables.reading import DATE, NUMBER
from halfseen._data.tables.text import MISSING
from halfseen.errors import InputError

NO_NUMBER = -1.2345e308
_STORED_NUMBER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DOUBLE|DECIMAL\(.*\)")
_PLAIN_MARKERS = ", ".join(f"'{marker}'" for marker in MISSING)
# With fewer, a query takes longer to plan for a column than to run.
_FEW_ROWS = 5000

Query = tuple[str, dict[str, list[str]]]
"""An expression and its parameters."""
Marker = tuple[str | None, str]
"""A part of --missing: its column, or None for all, and its value."""


def split_list(text: str) -> list[str]:
    parts = csv.reader([text.replace("\n", " ")], skipinitialspace=True)
    return [part.strip() for part in next(parts, [])]


def join_list(parts: Iterable[str]) -> str:
    """What :func:`split_list` takes apart."""
    csv.writer(text := io.StringIO(), lineterminator="").writerow(parts)
    return text.getvalue()


def missing_parts(option: str) -> list[Marker]:
    parts = (part.rpartition("=") for part in split_list(option))
    return [(name.strip() if equals else None, value.strip()) for name, equals, value in parts]


def markers_for(name: str, parts: list[Marker]) -> list[str]:
    return [value.lower() for column, value in parts if column in (name, None)]


def _as_number(cell: str) -> str:
    is_code = (
        f"contains({cell}, '_') OR ({cell} ^@ '0' AND regexp_matches({cell}, '^0[0-9][0-9]+$'))"
    )
    return (
        f"CASE WHEN {is_code} THEN {NO_NUMBER} ELSE coalesce(try_cast({cell} AS DOUBLE), "
        f"CASE WHEN lower({cell}) NOT IN ({_PLAIN_MARKERS}) THEN {NO_NUMBER} END, 'nan') END"
    )


def _points(cell: str) -> str:
    """1 where the text's points could group thousands, 2 where they cannot, and 0 for none."""
    is_grouped = f"regexp_matches({cell}, '^[^0-9]*[1-9][0-9]{{0,2}}(\\.[0-9]{{3}})+[^0-9]*$')"
    has_point = f"contains({cell}, '.') AND regexp_matches({cell}, '\\.[0-9]')"
    return f"(CASE WHEN {has_point} THEN 2 - {is_grouped}::INTEGER ELSE 0 END)"


class Spelling:
    """``places`` has each column's place in the grid, by name."""

    def __init__(self, grid: Grid, places: dict[str, int]) -> None:
        self._grid, self._places = grid, places
        self.missing: list[Marker] = []
        # By place: whether points are left open, and the columns to find that out for together.
        self._is_open: dict[int, bool] = {}
        self._unsettled: list[int] = []

    def require_whole_markers(self) -> None:
        """Commas part the codes, so 99,9 would be two, and would blank real cells."""
        for (name, first), (other, second) in pairwise(self.missing):
            joined = f"{first},{second}".replace('"', "")
            if other is not None or not re.fullmatch(r"-?\d+,\d+", joined):
                continue
            cells = ", ".join(f"c{p}" for each, p in self._places.items() if name in (each, None))
            if self._grid.has_row(f"list_contains([{cells}], $code)", code=joined):
                code = (f"{name}=" if name else "") + joined.replace(",", ".")
                raise InputError(
                    f"--missing takes {joined} as two codes, but the file has a cell {joined}.",
                    f"Write a code with decimals as {code}, or two codes in the other order.",
                )

    def markers(self, name: str) -> list[str]:
        """The column's own ways to write no value, with the codes whose labels are such."""
        markers = markers_for(name, self.missing)
        labels = self._grid.value_labels.get(self._places[name], {})
        markers += [code.lower() for code, label in labels.items() if label.lower() in markers]
        return list(dict.fromkeys(markers))

    def cell(self, name: str) -> Query:
        """The text, NULL where --missing says so."""
        place, markers = self._places[name], self.markers(name)
        if not markers:
            return f"c{place}", {}
        is_marked = (
            f"list_contains($markers, lower(c{place})) OR "
            f"list_contains($markers, regexp_extract(c{place}, '^(-?[0-9]+)[.,]0{{1,2}}$', 1))"
        )
        return f"CASE WHEN {is_marked} THEN NULL ELSE c{place} END", {"markers": markers}

    def plain_number(self, name: str) -> Query:
        """The text as a number, or ``NO_NUMBER`` where it could have another meaning."""
        cell, markers = self.cell(name)
        return _as_number(cell), markers

    def read_ahead(self, names: list[str], n_rows: int) -> None:
        """Fetch what it takes to read these columns as numbers, in few queries."""
        grid, places, others = self._grid, [], []
        for name in names:
            if stored := self.stored_number(name):
                others.append(stored)
            elif self.markers(name):
                continue
            elif n_rows < _FEW_ROWS and grid.kinds[self._places[name]] == "VARCHAR":
                places.append(self._places[name])
            else:
                others.append(self.plain_number(name)[0])
        grid.fetch_ahead(others)
        grid.fetch_each_ahead(places, _as_number)
        self._unsettled = places

    def stored_number(self, name: str) -> str | None:
        """The column, if the file stores it as numbers."""
        kind = self._grid.kinds[place := self._places[name]]
        kind = "DOUBLE" if _STORED_NUMBER.fullmatch(kind) else kind
        return f"coalesce(r{place}::{kind}, 'nan')" if kind in ("FLOAT", "DOUBLE") else None

    def stored_flag_or_time(self, name: str) -> tuple[str, str] | None:
        """Such a column as numbers, as it counts in a data frame, and their kind."""
        value, kind = f"r{self._places[name]}", self._grid.kinds[self._places[name]]
        if kind.startswith(("DATE", "TIMESTAMP")) and not kind.endswith("]"):
            return f"coalesce(epoch_us({value}) / 86400e6, 'nan')", DATE
        return (f"coalesce({value}::FLOAT, 'nan')", NUMBER) if kind == "BOOLEAN" else None

    def leaves_points_open(self, name: str) -> bool:
        """Whether the column's text has points, and each could group thousands as in 1.234."""
        place = self._places[name]
        if self._grid.kinds[place] != "VARCHAR" or self.has_only_stored_numbers(name):
            return False
        if place in self._unsettled:
            some, self._unsettled = self._unsettled, []
            self._grid.fetch_each_ahead(some, _points)
            self._is_open |= {p: self._grid.fetch(_points(f"c{p}")).max() == 1 for p in some}
        if place not in self._is_open:
            points, has_row = _points(f"c{place}"), self._grid.has_row
            self._is_open[place] = not has_row(f"{points} = 2") and has_row(f"{points} = 1")
        return bool(self._is_open[place])

    def has_only_stored_numbers(self, name: str) -> bool:
        """In a workbook or a statistical file, whose numbers we spelled ourselves."""
        place = self._places[name]
        return place in self._grid.stored_numbers and place not in self._grid.stored_texts

    def likely_decimal(self, name: str) -> str | None:
        """The mark that the rest of the file suggests, where the column leaves it open."""
        if not self.leaves_points_open(name):
            return None
        shown = self._shown_decimal_marks
        if "," in shown or (not shown and self._grid.separator == ";"):
            return ","
        return "." if shown or self._places[name] in self._grid.stored_numbers else None

    @cached_property
    def _shown_decimal_marks(self) -> str:
        """The marks that some number in the file has, and that cannot group thousands there."""

        def is_shown(mark: str) -> bool:
            pattern = f"^-?(0[{mark}][0-9]+|[0-9]+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}}))$"
            anywhere = " OR ".join(f"regexp_matches(c{p}, $form)" for p in self._places.values())
            return self._grid.has_row(anywhere, form=pattern)

        return "".join(filter(is_shown, ".,"))
