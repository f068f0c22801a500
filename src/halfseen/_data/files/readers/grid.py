"""A file's cells, with what its format tells of them."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta
from typing import Any

from halfseen._data.files.readers.cells import Cells
from halfseen.errors import InputError

_TOP_ROWS = 50  # hold any titles, the header, and enough data to tell them apart


class Grid(Cells):
    """The cells, with what the readers have found out about them.

    Attributes
    ----------
    header, header_line : the columns' names, and the line that held them
    separator : of a text file
    categories : the columns that the file stores as such
    value_labels : by a column's position, the label of each code
    durations : the positions of Parquet's durations, which are stored here as days
    stored_numbers, stored_texts : in a workbook or a statistical file, the positions of the
        columns in which some cell of the data was stored as a number, or as text
    """

    def __init__(self, title: str, decimal: str) -> None:
        super().__init__(title, decimal)
        self.header: list[str] = []
        self.header_line = -1
        self.separator: str | None = None
        self.categories: set[str] = set()
        self.value_labels: dict[int, dict[str, str]] = {}
        self.durations: set[int] = set()
        self.stored_numbers: set[int] = set()
        self.stored_texts: set[int] = set()

    def load_values(self, rows: Iterable[Sequence[Any]], width: int) -> None:
        """Load rows of Python values; a row's line is its position."""
        path = self.scratch / "values.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
            writer.writerows(map(self.spelled, row) for row in rows)
        self.load_text(path, width)

    def note_storage(self, columns: Iterable[Sequence[Any]]) -> None:
        for place, values in enumerate(columns):
            kinds = {type(value) for value in values if value != ""}
            if kinds & {int, float}:
                self.stored_numbers.add(place)
            if str in kinds:
                self.stored_texts.add(place)

    def spelled(self, value: Any) -> str:
        """A stored value as text: a date in ISO form, and a time or duration as H:MM:SS."""
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else str(value).replace(".", self.decimal)
        if isinstance(value, time):
            value = datetime.combine(datetime.min, value) - datetime.min
        if isinstance(value, timedelta):
            hours, rest = divmod(abs(value), timedelta(hours=1))
            return f"{'-' if value.days < 0 else ''}{hours}{str(rest).removeprefix('0')}"
        return "" if value is None else str(value)

    def top_rows(self) -> list[Any]:
        return list(self.top_lines().values())

    def top_lines(self) -> dict[int, Any]:
        if not (rows := self.outer_rows(_TOP_ROWS)):
            raise self.empty()
        return rows

    def empty(self) -> InputError:
        return InputError(f"{self.title} is empty.", "Check the export, and any --header-row.")
