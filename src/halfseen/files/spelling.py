"""How a file spells numbers and missing values, as SQL on its cells."""

from __future__ import annotations

import re
from functools import cached_property

from halfseen.files.readers.grid import Grid
from halfseen.tables.text import MISSING

NO_NUMBER = -1.2345e308
_STORED_NUMBER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DOUBLE|DECIMAL\(.*\)")
_PLAIN_MARKERS = ", ".join(f"'{marker}'" for marker in MISSING)

Query = tuple[str, dict[str, list[str]]]
"""An expression and its parameters."""


class Spelling:
    """``places`` has each column's place in the grid, by name.

    Attributes
    ----------
    missing : for each part of --missing, its column, or None for all, and its value
    """

    def __init__(self, grid: Grid, places: dict[str, int]) -> None:
        self._grid, self._places = grid, places
        self.missing: list[tuple[str | None, str]] = []

    def add_missing(self, parts: list[str]) -> None:
        for name, equals, value in (part.rpartition("=") for part in parts):
            self.missing.append((name.strip() if equals else None, value.strip()))

    def cell(self, name: str) -> Query:
        """The text, NULL where --missing says so."""
        place = self._places[name]
        markers = [value.lower() for column, value in self.missing if column in (name, None)]
        labels = self._grid.value_labels.get(place, {})
        markers += [code.lower() for code, label in labels.items() if label.lower() in markers]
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
        is_code = (
            f"contains({cell}, '_') OR ({cell} ^@ '0' AND regexp_matches({cell}, '^0[0-9][0-9]+$'))"
        )
        return (
            f"CASE WHEN {is_code} THEN {NO_NUMBER} ELSE coalesce(try_cast({cell} AS DOUBLE), "
            f"CASE WHEN lower({cell}) NOT IN ({_PLAIN_MARKERS}) THEN {NO_NUMBER} END, 'nan') END"
        ), markers

    def stored_number(self, name: str) -> str | None:
        """The column, if the file stores it as numbers and all are to be taken as such."""
        kind = self._grid.kinds[place := self._places[name]]
        kind = "DOUBLE" if _STORED_NUMBER.fullmatch(kind) else kind
        is_plain = kind in ("FLOAT", "DOUBLE") and not self.cell(name)[1]
        return f"coalesce(r{place}::{kind}, 'nan')" if is_plain else None

    def stored_flag_or_time(self, name: str) -> tuple[str, bool] | None:
        """Such a column as numbers, as it counts in a data frame, and whether they are days."""
        value, kind = f"r{self._places[name]}", self._grid.kinds[self._places[name]]
        is_date = kind.startswith(("DATE", "TIMESTAMP")) and not kind.endswith("]")
        if self.cell(name)[1] or not (is_date or kind == "BOOLEAN"):
            return None
        number = f"epoch_us({value}) / 86400e6" if is_date else f"{value}::FLOAT"
        return f"coalesce({number}, 'nan')", is_date

    def may_group_by_points(self, name: str) -> bool:
        """Whether 1.234 could be a thousand and more: the column and the file leave it open."""
        if self._grid.kinds[self._places[name]] != "VARCHAR":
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
