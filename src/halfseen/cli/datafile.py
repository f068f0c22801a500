"""The user's file, read by DuckDB and handed out column by column."""

from __future__ import annotations

import csv
import glob
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from halfseen.arrays import Array
from halfseen.errors import InputError, listed, nearest
from halfseen.tables.columns import Column, read_column
from halfseen.tables.text import MISSING, as_numbers, holds_dates, holds_numbers
from halfseen.tables.vectors import require_finite

_UNSUPPORTED = {".xls", ".xlsx", ".ods", ".dta", ".sav", ".sas7bdat", ".xpt", ".zip", ".json"}
_OFFLINE: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


class DataFile:
    """A table whose cells are all text until a column is asked for.

    The input layer then decides what they mean, so the command and the library agree.
    """

    def __init__(self, path: Path) -> None:
        path.open("rb").close()  # for the system's own message where the file cannot be read
        if path.suffix.lower() in _UNSUPPORTED:
            raise InputError(f"{path.suffix} files cannot be read.", "Save it as CSV or Parquet.")
        self.path, self._database = path, duckdb.connect(config=_OFFLINE)
        self._database.execute("SET enable_progress_bar = false")
        self._header_line = -1
        header = self._load()
        self.names = [name or f"column {place}" for place, name in enumerate(header, start=1)]
        if repeated := sorted({name for name in self.names if self.names.count(name) > 1}):
            raise InputError(f"Several columns are called {listed(repeated)}.", "Rename them.")
        self.n_rows = int(self._fetch("count(*)")[0])
        if self.n_rows == 0:
            raise InputError(f"{path} has no rows below its header.", "Check the export.")

    @property
    def row_numbers(self) -> Array:
        """From 1, below the header. A row of empty cells is skipped but keeps its number."""
        return np.asarray(self._fetch("line")) - self._header_line

    def find(self, name: str, option: str) -> str:
        if name.strip() not in self.names:
            cause = f"{option} names {name!r}, which is not a column of {self.path.name}."
            raise InputError(cause, nearest(name, self.names))
        return name.strip()

    def find_all(self, names: str | None, option: str) -> list[str]:
        """The columns in a list separated by commas; a name with a comma goes in quotes."""
        parts = [names] if names in self.names else split_list(names or "")
        return list(dict.fromkeys(self.find(part, option) for part in parts if part))

    def text(self, name: str) -> Array:
        """The cells as written, "" where empty."""
        return np.asarray(self._fetch(f"coalesce(c{self.names.index(name)}, '')"))

    def column(self, name: str, is_category: bool = False) -> Column:
        """Numbers where every cell plainly is one or is missing; text otherwise."""
        cell = f"c{self.names.index(name)}"
        markers = ", ".join(f"'{marker}'" for marker in MISSING)
        is_text = (
            f"CASE WHEN try_cast({cell} AS DOUBLE) IS NULL THEN lower({cell}) NOT IN ({markers}) "
            f"ELSE regexp_matches({cell}, '^0[0-9][0-9]+$|_') END"
        )
        if not is_category and not self._fetch(f"coalesce(bool_or({is_text}), false)")[0]:
            return Column(
                name, np.asarray(self._fetch(f"coalesce(try_cast({cell} AS DOUBLE), 'nan')"))
            )
        found = read_column(self.text(name), name)
        return Column(name, found.values, found.levels, is_category)

    def feature(self, name: str, is_category: bool = False) -> Column:
        """The column as a model will take it; a bad cell is named by its row in the file."""
        column = self.column(name, is_category)
        if not holds_numbers(column):
            return Column(name, column.values, column.levels, is_category=True)
        return Column(name, self._finite(column), is_date=holds_dates(column))

    def numbers(self, name: str) -> Array:
        """A column that must hold numbers; NaN where missing."""
        return self._finite(self.column(name))

    def _finite(self, column: Column) -> Array:
        numbers = as_numbers(column)
        require_finite(np.where(np.isnan(numbers), 0, numbers), f"column {column.name!r}")
        return numbers

    def _load(self) -> list[str]:
        """Fill the table `cells`, without its blank rows, and return the header."""
        if self.path.suffix.lower() in (".parquet", ".pq"):
            return self._read("read_parquet(?)")
        # The header is read as a row, or DuckDB would rename columns that repeat.
        options = "header = false, all_varchar = true, comment = ''"
        self._read(f"read_csv(?, {options})")
        top = self._top_rows()
        # DuckDB falls back to one column where rows are ragged or spaces part the cells. Told
        # the layout, it reads the latter and names the line that is wrong with the former.
        marks = [
            mark for mark in ",;\t| " if len(top[0]) == 1 and all(mark in r[0] for r in top[:2])
        ]
        if marks and len(cells := next(csv.reader([top[0][0]], delimiter=marks[0]))) > 1:
            columns = {f"c{place}": "VARCHAR" for place in range(len(cells))}
            self._read(
                f"read_csv(?, header = false, auto_detect = false, delim = ?, columns = {columns})",
                marks[0],
            )
            top = self._top_rows()
        # A title above the header fills one cell of its row.
        start = next((i for i, row in enumerate(top) if sum(map(bool, row)) > 1), 0)
        self._header_line = int(self._fetch("line")[start])
        self._database.execute(f"DELETE FROM cells WHERE line <= {self._header_line}")
        return list(top[start])

    def _read(self, source: str, *arguments: str) -> list[str]:
        """Replace `cells` by the source's rows as text, and return the source's column names."""
        database, parameters = self._database, [glob.escape(str(self.path.resolve())), *arguments]
        try:
            database.execute(
                f"CREATE TABLE raw AS SELECT trim(COLUMNS(*)::VARCHAR) FROM {source}", parameters
            )
        except duckdb.Error as error:
            raise InputError(
                f"{self.path} cannot be read: {_gist(error)}",
                "Save it as CSV in UTF-8, with one header row and as many cells in every row.",
            ) from None
        names = [row[0].strip() for row in database.execute("DESCRIBE raw").fetchall()]
        cells = ", ".join(f"c{place}" for place in range(len(names)))
        database.execute(
            f"CREATE OR REPLACE TABLE cells AS SELECT *, rowid AS line FROM raw AS raw({cells}) "
            f"WHERE concat({cells}) <> ''; DROP TABLE raw"
        )
        return names

    def _top_rows(self) -> list[Any]:
        if not (
            rows := self._database.execute("SELECT * EXCLUDE line FROM cells LIMIT 20").fetchall()
        ):
            raise InputError(f"{self.path} is empty.", "Check the export.")
        return rows

    def _fetch(self, expression: str) -> Any:
        return self._database.execute(f"SELECT {expression} AS value FROM cells").fetchnumpy()[
            "value"
        ]


def split_list(text: str) -> list[str]:
    return [
        part.strip()
        for part in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    ]


def _gist(error: Exception) -> str:
    """DuckDB's account of what is wrong, without its advice on options that we do not offer."""
    lines = [line.strip() for line in str(error).split("\n\n")[0].split("Possible")[0].splitlines()]
    return (
        " ".join(line[:200] for line in lines[:3]).removeprefix("Invalid Input Error: ").rstrip(".")
        + "."
    )
