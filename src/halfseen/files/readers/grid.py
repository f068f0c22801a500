"""A file's cells as text, in DuckDB: held there if they are few, and else read as needed."""

from __future__ import annotations

import csv
import glob
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import accumulate
from pathlib import Path
from typing import Any

import duckdb

from halfseen.errors import InputError, full_disk, warn

_OFFLINE: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# By default a folder named arm=B on the path would add, or overwrite, a column arm.
NO_HIVE = "hive_partitioning = false"
_ROWS_TO_FIND_HEADER = 50
_MOST_HELD_BYTES = 50_000_000
_DATABASE_MEMORY = "1GB"
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_TOTALS = {"total", "totals", "grand total", "sum"}


class Grid:
    """The view ``cells``: texts c0, c1 and so on, each row's ``line``, and values r0, r1 as stored.

    Attributes
    ----------
    title : what messages call the file
    scratch : a folder that lasts until :meth:`close`
    kinds : the type in which each column is stored
    decimal : the mark with which stored numbers are spelled, so that they match the file's text
    header, header_line : the columns' names, and the line that held them
    separator : of a text file
    value_labels : by a column's position, the label of each code
    """

    def __init__(self, title: str, decimal: str) -> None:
        self.title, self.decimal = title, decimal
        self.scratch = Path(tempfile.mkdtemp(prefix="halfseen-"))
        self.kinds: list[str] = []
        self.header: list[str] = []
        self.header_line = -1
        self.separator: str | None = None
        self.value_labels: dict[int, dict[str, str]] = {}
        limits = {"memory_limit": _DATABASE_MEMORY, "temp_directory": str(self.scratch / "spill")}
        self._database = duckdb.connect(config=_OFFLINE | limits)
        self.close = weakref.finalize(self, _close, self._database, self.scratch)
        self._database.execute("SET enable_progress_bar = false")
        self._texts: list[str] = []
        self._conditions: list[str] = []

    def fetch(self, expression: str, **parameters: Any) -> Any:
        with self._reading():
            query = f"SELECT {expression} AS value FROM cells"
            return self._database.execute(query, parameters).fetchnumpy()["value"]

    def stream(
        self, expressions: list[str], lengths: list[int], **parameters: Any
    ) -> Iterator[Any]:
        """For one block of rows after another, an Arrow array for each expression."""
        import pyarrow

        expression = ", ".join(f"{each} AS v{place}" for place, each in enumerate(expressions))
        with self._reading():
            for name, value in parameters.items():  # a query with parameters would be run whole
                self._database.execute(f"SET VARIABLE {name} = ?", [value])
                expression = expression.replace(f"${name}", f"getvariable('{name}')")
            relation = self._database.sql(f"SELECT {expression} FROM cells")
            batches = pyarrow.RecordBatchReader.from_stream(relation)
            waiting = batches.schema.empty_table()
            for length in lengths:
                while len(waiting) < length:
                    if (batch := next(batches, None)) is None:
                        raise InputError(f"{self.title} changed while it was read.", "Try again.")
                    waiting = pyarrow.concat_tables([waiting, pyarrow.table(batch)])
                yield waiting[:length].columns
                waiting = waiting[length:]
            batches.read_all()  # to the end, which frees the connection

    def has_row(self, condition: str, **parameters: Any) -> bool:
        """Whether any row meets the condition; the search stops at the first."""
        with self._reading():
            query = f"SELECT 1 FROM cells WHERE {condition} LIMIT 1"
            return bool(self._database.execute(query, parameters).fetchall())

    def query(self, sql: str, path: Path, *arguments: Any) -> list[Any]:
        """Run a query whose first parameter is a file."""
        with self._reading():
            return self._database.execute(sql, [_pattern(path), *arguments]).fetchall()

    def load(self, source: str, path: Path, *arguments: Any) -> None:
        """Replace the cells by those of a source of text."""
        if path.stat().st_size * (10 if path.suffix == ".zst" else 1) > _MOST_HELD_BYTES:
            copy = self.scratch / "cells.parquet"
            place = str(copy).replace("'", "''")
            self.query(f"COPY (SELECT * FROM {source}) TO '{place}'", path, *arguments)
            self.view_parquet([copy])
        else:
            self.query(f"CREATE OR REPLACE TABLE raw AS SELECT * FROM {source}", path, *arguments)
            self._view("raw", "rowid")

    def view_parquet(self, files: list[Path], has_keys: bool = False) -> list[str]:
        """Let the cells be those of the files, end to end; returns the columns' names.

        ``has_keys`` says that folders named like arm=B stand for a column.
        """
        run, patterns = self._database.execute, list(map(_pattern, files))
        with self._reading():
            run("SET VARIABLE files = ?", [patterns])
            count = "SELECT num_rows FROM parquet_file_metadata(?)"
            sizes = [run(count, [each]).fetchall()[0][0] for each in patterns]
            run("SET VARIABLE starts = ?::BIGINT[]", [list(accumulate(sizes, initial=0))])
            options = f"union_by_name = true, hive_partitioning = {has_keys}"
            line = "getvariable('starts')[file_index::BIGINT + 1] + file_row_number"
            return self._view(f"read_parquet(getvariable('files'), {options})", line)

    def _view(self, source: str, line: str) -> list[str]:
        """Set the cells, without blank rows, and return the source's names for the columns."""
        run = self._database.execute
        described = run(f"DESCRIBE FROM {source}").fetchall()
        used = [each for each in described if not _PANDAS_INDEX.fullmatch(each[0])]
        self.kinds = [kind for _, kind, *_ in used]
        quoted = ['"' + name.replace('"', '""') + '"' for name, *_ in used]
        values = ", ".join(f"{name} AS r{place}" for place, name in enumerate(quoted))
        run(f"CREATE OR REPLACE VIEW stored AS SELECT {values}, {line} AS line FROM {source}")
        self._texts = [
            f"replace(regexp_replace(r{place}::VARCHAR, '\\.0+$', ''), '.', '{self.decimal}')"
            if kind.startswith(("FLOAT", "DOUBLE", "DECIMAL"))
            else f"trim(r{place}::VARCHAR)"
            for place, kind in enumerate(self.kinds)
        ]
        is_blank = " AND ".join(
            f"coalesce(trim(r{place}), '') = ''" if kind == "VARCHAR" else f"r{place} IS NULL"
            for place, kind in enumerate(self.kinds)
        )
        has_blanks = run(f"SELECT 1 FROM stored WHERE {is_blank} LIMIT 1").fetchall()
        self._conditions = []
        self._narrow(f"NOT ({is_blank})" if has_blanks else "true")
        return [name.strip() for name, *_ in used]

    def _narrow(self, condition: str) -> None:
        """Keep only the rows that also meet this condition."""
        self._conditions.append(condition)
        texts = ", ".join(f"{text} AS c{place}" for place, text in enumerate(self._texts))
        kept = " AND ".join(self._conditions)
        self._database.execute(
            f"CREATE OR REPLACE VIEW cells AS SELECT {texts}, * FROM stored WHERE {kept}"
        )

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
        query = f"SELECT COLUMNS('^c') FROM cells LIMIT {_ROWS_TO_FIND_HEADER}"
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
        self.header_line = self._database.execute(
            f"SELECT line FROM cells LIMIT {start + 1}"
        ).fetchall()[start][0]
        self._narrow(f"line > {self.header_line}")

    def drop_totals(self) -> None:
        """Drop a last row that starts with "Total", unless that is a value of its column."""
        query = "SELECT COLUMNS('^c'), line FROM cells WHERE line = ?"
        line = self._database.execute("SELECT max(line) FROM cells").fetchall()[0][0]
        last = next(iter(self._database.execute(query, [line]).fetchall()), ())
        place, word = next(((p, cell) for p, cell in enumerate(last[:-1]) if cell), (0, ""))
        if word.lower().rstrip(":") not in _TOTALS:
            return
        if self.fetch(f"count(*) FILTER (c{place} = $word)", word=word)[0] == 1:
            self._narrow(f"line < {line}")
            warn(f"Left out the last row, {word!r}, as a row of totals.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:  # the latter from Arrow's stream
            if "No space left" in str(error):
                raise full_disk() from None
            raise self._unreadable(str(error)) from None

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


def _pattern(path: Path) -> str:
    return glob.escape(str(path.resolve()))


def _close(database: Any, scratch: Path) -> None:
    database.close()
    shutil.rmtree(scratch, ignore_errors=True)
