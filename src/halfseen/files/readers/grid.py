"""A file's cells as a table: its header, and what lies above and below the data."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from halfseen.errors import InputError, warn
from halfseen.files.readers.cells import NO_HIVE, Cells

_ROWS_TO_FIND_HEADER = 50
_TOTALS = {"total", "totals", "grand total", "sum"}


class Grid(Cells):
    """The cells, with what the readers have found out about them.

    Attributes
    ----------
    header, header_line : the columns' names, and the line that held them
    separator : of a text file
    categories : the columns that the file stores as such
    value_labels : by a column's position, the label of each code
    """

    def __init__(self, title: str, decimal: str) -> None:
        super().__init__(title, decimal)
        self.header: list[str] = []
        self.header_line = -1
        self.separator: str | None = None
        self.categories: set[str] = set()
        self.value_labels: dict[int, dict[str, str]] = {}

    def load_layout(self, path: Path, separator: str, width: int) -> None:
        """Load a text file whose layout is known."""
        columns = {f"c{place}": "VARCHAR" for place in range(width)}
        options = f"""quote = '"', escape = '"', delim = ?, columns = {columns}"""
        source = f"read_csv(?, header = false, auto_detect = false, {options}, {NO_HIVE})"
        self.load(source, width, path, separator)

    def load_values(self, rows: Iterable[Sequence[Any]], width: int) -> None:
        """Load rows of Python values."""
        path = self.scratch / "values.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(self.spelled, row) for row in rows)
        self.load_layout(path, ",", width)

    def spelled(self, value: Any) -> str:
        """A stored value as text. A duration counts days, as a date does."""
        if isinstance(value, timedelta):
            value = value / timedelta(days=1)
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else str(value).replace(".", self.decimal)
        return "" if value is None else str(value)

    def top_rows(self) -> list[Any]:
        if not (rows := self.rows(self.all_texts, f"LIMIT {_ROWS_TO_FIND_HEADER}")):
            raise InputError(f"{self.title} is empty.", "Check the export, and any --header-row.")
        return rows

    def take_header(self, is_first_row: bool) -> None:
        """Move the header out of the cells, and drop the titles and notes above it."""
        top = self.top_rows()
        filled = [sum(map(bool, row)) for row in top]
        usual = sorted(filled)[len(filled) * 3 // 4]
        # A title, or a line such as "Exported on: ...", fills few cells of its row.
        is_full = [count > 1 and 2 * count > usual for count in filled]
        start = is_full.index(True) if any(is_full) and not is_first_row else 0
        self.header = [re.sub(r"[\r\n\xa0]+", " ", name or "") for name in top[start]]
        (self.header_line,) = self.rows("line", f"LIMIT {start + 1}")[start]
        self.keep(f"line > {self.header_line}")

    def drop_totals(self) -> None:
        """Drop a last row that starts with "Total", unless that is a value of its column."""
        ((line,),) = self.rows("max(line)")
        last = next(iter(self.rows(self.all_texts, "WHERE line = $last", last=line)), ())
        place, word = next(((p, cell) for p, cell in enumerate(last) if cell), (0, ""))
        if word.lower().rstrip(":") not in _TOTALS:
            return
        if self.fetch(f"count(*) FILTER (c{place} = $word)", word=word)[0] == 1:
            self.keep(f"line < {line}")
            warn(f"Left out the last row, {word!r}, as a row of totals.")
