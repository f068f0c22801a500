"""A file's cells as text, held in DuckDB."""

from __future__ import annotations

import csv
import glob
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb

from halfseen.errors import InputError, warn

_OFFLINE: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# By default a folder named arm=B on the path would add, or overwrite, a column arm.
NO_HIVE = "hive_partitioning = false"
_ROWS_TO_FIND_HEADER = 50
_TOTALS = {"total", "totals", "grand total", "sum"}


class Grid:
    """The table ``cells``: columns c0, c1 and so on, and each row's ``line`` in the source.

    Attributes
    ----------
    title : what messages call the file
    scratch : a folder that lasts while the file is loaded
    decimal : the mark with which stored numbers are spelled, so that they match the file's text
    header, header_line : the columns' names, and the line that held them
    separator : of a text file
    value_labels : by a column's position, the label of each code
    """

    def __init__(self, title: str, scratch: Path, decimal: str) -> None:
        self.title, self.scratch, self.decimal = title, scratch, decimal
        self.header: list[str] = []
        self.header_line = -1
        self.separator: str | None = None
        self.value_labels: dict[int, dict[str, str]] = {}
        self._database = duckdb.connect(config=_OFFLINE | {"temp_directory": f"{scratch}-spill"})
        self._database.execute("SET enable_progress_bar = false")

    def fetch(self, expression: str, **parameters: Any) -> Any:
        query = f"SELECT {expression} AS value FROM cells"
        return self._database.execute(query, parameters).fetchnumpy()["value"]

    def has_row(self, condition: str, **parameters: Any) -> bool:
        """Whether any row meets the condition; the search stops at the first."""
        query = f"SELECT 1 FROM cells WHERE {condition} LIMIT 1"
        return self._database.execute(query, parameters).fetchone() is not None

    def query(self, sql: str, path: Path, *arguments: Any) -> list[Any]:
        """Run a query whose first parameter is a file."""
        try:
            parameters = [glob.escape(str(path.resolve())), *arguments]
            return self._database.execute(sql, parameters).fetchall()
        except duckdb.Error as error:
            raise self._unreadable(str(error)) from None

    def load(self, source: str, path: Path, *arguments: Any) -> list[str]:
        """Replace the cells by the source's, without blank rows, and return its columns' names."""
        self.query(f"CREATE TABLE raw AS SELECT * FROM {source}", path, *arguments)
        described = self._database.execute("DESCRIBE raw").fetchall()
        cells = [f"c{place}" for place in range(len(described))]
        texts = [
            f"replace(regexp_replace({cell}::VARCHAR, '\\.0+$', ''), '.', '{self.decimal}')"
            if kind.startswith(("FLOAT", "DOUBLE", "DECIMAL"))
            else f"trim({cell}::VARCHAR)"
            for cell, (_, kind, *_) in zip(cells, described, strict=True)
        ]
        named = ", ".join(f"{text} AS {cell}" for text, cell in zip(texts, cells, strict=True))
        listed = ", ".join(cells)
        self._database.execute(
            f"CREATE OR REPLACE TABLE cells AS FROM (SELECT {named}, rowid AS line "
            f"FROM raw AS raw({listed})) WHERE concat({listed}) <> ''; DROP TABLE raw"
        )
        return [name.strip() for name, *_ in described]

    def load_layout(self, path: Path, separator: str, width: int) -> None:
        """Load a text file whose layout is known."""
        columns = {f"c{place}": "VARCHAR" for place in range(width)}
        options = f"""quote = '"', escape = '"', delim = ?, columns = {columns}"""
        source = f"read_csv(?, header = false, auto_detect = false, {options}, {NO_HIVE})"
        self.load(source, path, separator)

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
        query = f"SELECT * EXCLUDE line FROM cells LIMIT {_ROWS_TO_FIND_HEADER}"
        if not (rows := self._database.execute(query).fetchall()):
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
        self.header_line = int(self.fetch("line")[start])
        self._database.execute(f"DELETE FROM cells WHERE line <= {self.header_line}")

    def drop_totals(self) -> None:
        """Drop a last row that starts with "Total", unless that is a value of its column."""
        last = self._database.execute("FROM cells ORDER BY line DESC LIMIT 1").fetchone() or ()
        place, word = next(((p, cell) for p, cell in enumerate(last[:-1]) if cell), (0, ""))
        if word.lower().rstrip(":") not in _TOTALS:
            return
        if self.fetch(f"count(*) FILTER (c{place} = $word)", word=word)[0] == 1:
            self._database.execute(f"DELETE FROM cells WHERE line = {last[-1]}")
            warn(f"Left out the last row, {word!r}, as a row of totals.")

    def _unreadable(self, error: str) -> InputError:
        # DuckDB's account of what is wrong, without its advice on options that we do not offer.
        lines = error.split("\n\n")[0].split("Possible")[0].splitlines()
        gist = " ".join(line.strip()[:200] for line in lines[:3])
        gist = gist.removeprefix("Invalid Input Error: ").rstrip(".")
        return InputError(
            f"{self.title} cannot be read: {gist}.",
            "It needs as many cells in every row, from the header on; --header-row N skips the "
            "lines above that.",
        )
