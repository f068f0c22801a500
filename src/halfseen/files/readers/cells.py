"""Queries on a file's cells, which DuckDB holds if they are few, and otherwise reads as needed."""

from __future__ import annotations

import glob
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import duckdb

from halfseen.errors import InputError, full_disk
from halfseen.files.readers.parquet import PANDAS_INDEX, Parts, parquet_parts

_SETTINGS: Any = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,  # the system caches files already
}
# By default a folder named arm=B on the path would add, or overwrite, a column arm.
NO_HIVE = "hive_partitioning = false"
MOST_HELD_BYTES = 50_000_000
_PACKING_RATIO = 10
_BATCH_ROWS, _BATCH_CELLS = 2**16, 4_000_000
_MEGABYTES_PER_THREAD = 500
_COLUMNS_AT_ONCE = 50
_LINE = "__line__"
_COLUMN = re.compile(r"\b[cr]([0-9]+)\b")


class Cells:
    """In SQL, the texts are c0, c1 and so on, the values as stored r0, r1, and the row's ``line``.

    Attributes
    ----------
    title : what messages call the file
    scratch : a folder that lasts until ``close()``
    kinds : the type in which each column is stored
    decimal : the mark with which stored numbers are spelled, so that they match the file's text
    """

    def __init__(self, title: str, decimal: str) -> None:
        self.title, self.decimal = title, decimal
        self.scratch = Path(tempfile.mkdtemp(prefix="halfseen-"))
        self.kinds: list[str] = []
        self._ahead: dict[str, Any] = {}
        spill = {"temp_directory": str(self.scratch / "spill")}
        self._database = duckdb.connect(config=_SETTINGS | spill)
        self.close = weakref.finalize(self, _close, self._database, self.scratch)
        # Prefetching would hold a whole row group, which can be gigabytes.
        self._run("SET disable_parquet_prefetching = true; SET parquet_metadata_cache = true")
        self._run("SET enable_progress_bar = false")

    @property
    def all_texts(self) -> str:
        return ", ".join(f"c{place}" for place in range(len(self.kinds)))

    def rows(self, expressions: str, ending: str = "", **parameters: Any) -> list[Any]:
        return self._run(self._select(expressions, ending), parameters)

    def has_row(self, condition: str, **parameters: Any) -> bool:
        """Whether any row meets the condition; the search stops at the first."""
        return bool(self.rows("1", f"WHERE {condition} LIMIT 1", **parameters))

    def fetch(self, expression: str, **parameters: Any) -> Any:
        if expression in self._ahead:
            return self._ahead.pop(expression)
        return self._fetch_all([expression], parameters)[0]

    def fetch_ahead(self, expressions: list[str]) -> None:
        """For later fetches, many to a query: each query costs time for every column there is."""
        for first in range(0, len(expressions), _COLUMNS_AT_ONCE):
            some = expressions[first : first + _COLUMNS_AT_ONCE]
            self._ahead |= dict(zip(some, self._fetch_all(some, {}), strict=True))

    def _fetch_all(self, expressions: list[str], parameters: dict[str, Any]) -> list[Any]:
        with self._reading():
            found = self._database.execute(self._select(_named(expressions)), parameters)
            return list(found.fetchnumpy().values())

    def stream(
        self, expressions: list[str], lengths: list[int], **parameters: Any
    ) -> Iterator[Any]:
        """For one block of rows after another, an Arrow array for each expression."""
        import pyarrow

        query = self._select(_named(expressions))
        for name, value in parameters.items():  # a query with parameters would be run whole
            self._run(f"SET VARIABLE {name} = ?", [value])
            query = query.replace(f"${name}", f"getvariable('{name}')")
        with self._reading():
            rows = self._database.sql(query)
            # Older versions of DuckDB have only the second name.
            batches = (getattr(rows, "to_arrow_reader", None) or rows.fetch_arrow_reader)(
                _BATCH_ROWS
            )
            waiting = batches.schema.empty_table()
            for length in lengths:
                while len(waiting) < length:
                    if (batch := next(batches, None)) is None:
                        raise InputError(f"{self.title} changed while it was read.", "Try again.")
                    waiting = pyarrow.concat_tables([waiting, pyarrow.table(batch)])
                yield waiting[:length].columns
                waiting = waiting[length:]
            batches.read_all()  # to the end, which frees the connection

    def keep(self, condition: str) -> None:
        """From now on, only the rows that also meet this condition."""
        self._conditions.append(condition)

    def query(self, sql: str, path: Path, *arguments: Any) -> list[Any]:
        """Run a query whose first parameter is a file."""
        return self._run(sql, [_pattern(path), *arguments])

    def load(self, source: str, width: int, path: Path, *arguments: Any) -> None:
        """Replace the cells by those of a source of text, which has so many columns."""
        self._limit_memory(width)
        if path.stat().st_size * (_PACKING_RATIO if path.suffix == ".zst" else 1) > MOST_HELD_BYTES:
            copy = self.scratch / "cells.parquet"
            place = str(copy).replace("'", "''")
            group = f"ROW_GROUP_SIZE {min(2 * _BATCH_ROWS, max(2048, _BATCH_CELLS // width))}"
            self.query(f"COPY (SELECT * FROM {source}) TO '{place}' ({group})", path, *arguments)
            self.load_parquet(parquet_parts(copy, self.title))
        else:
            self.query(f"CREATE OR REPLACE TABLE held AS SELECT * FROM {source}", path, *arguments)
            self._use("held", "rowid")
        self.drop_blank_rows()

    def load_parquet(self, parts: Parts) -> list[str]:
        """Let the cells be those of the files, end to end; returns the columns' names."""
        self._limit_memory(parts.width)
        self._run("SET VARIABLE files = ?", [list(map(_pattern, parts.files))])
        self._run("SET VARIABLE starts = ?::BIGINT[]", [list(accumulate(parts.sizes, initial=0))])
        of_file = "[file_index::BIGINT + 1]"
        columns = ["*", f"getvariable('starts'){of_file} + file_row_number AS {_LINE}"]
        for number, (name, values) in enumerate(parts.keys.items()):
            self._run(f"SET VARIABLE key{number} = ?::VARCHAR[]", [values])
            columns.append(f"getvariable('key{number}'){of_file} AS {_quoted(name)}")
        files = f"read_parquet(getvariable('files'), union_by_name = true, {NO_HIVE})"
        source = f"(SELECT {', '.join(columns)} FROM {files})"
        if _PACKING_RATIO * sum(each.stat().st_size for each in parts.files) <= MOST_HELD_BYTES:
            self._run(f"CREATE OR REPLACE TABLE held AS FROM {source}")
            source = "held"
        names = self._use(source, _LINE)
        for place, name in enumerate(names):
            if ticks := parts.ticks_per_day.get(name):
                self._retype(place, f"({self._stored[place]} / {ticks})", "DOUBLE")
            elif self.kinds[place].startswith("TIMESTAMPTZ_"):  # which few functions take
                self._retype(place, f"{self._stored[place]}::TIMESTAMPTZ", "TIMESTAMPTZ")
            elif name in parts.widened and self.has_row(f"{2**53} < abs(r{place})"):
                raise InputError(
                    f"Column {name!r} has whole numbers in some files and floats in others, and "
                    "some are too long for a float.",
                    "Save it as whole numbers, or as text, in all.",
                )
        return [name.strip() for name in names]

    def drop_blank_rows(self) -> None:
        is_blank = " AND ".join(
            f"coalesce(c{place}, '') = ''" if kind == "VARCHAR" else f"r{place} IS NULL"
            for place, kind in enumerate(self.kinds)
        )
        if self.has_row(is_blank):
            if self._source == "held":
                lines = self._select("line", f"WHERE {is_blank}")
                self._run(f"DELETE FROM held WHERE {self._line} IN ({lines})")
            else:
                self.keep(f"NOT ({is_blank})")

    def _limit_memory(self, width: int) -> None:
        """Past this DuckDB uses the disk, but each thread needs buffers for every column."""
        ((threads,),) = self._run("SELECT current_setting('threads')")
        each = max(_MEGABYTES_PER_THREAD, 2 * width)
        self._run(f"SET memory_limit = '{threads * each}MB'")

    def _use(self, source: str, line: str) -> list[str]:
        """Take the cells from the source; returns its names for the columns."""
        described = self._run(f"DESCRIBE FROM {source}")
        kinds = {
            n: kind for n, kind, *_ in described if n != line and not PANDAS_INDEX.fullmatch(n)
        }
        self._source, self._line, self._conditions = source, line, ["true"]
        self._stored, self.kinds = [f"file.{_quoted(name)}" for name in kinds], [*kinds.values()]
        return list(kinds)

    def _retype(self, place: int, value: str, kind: str) -> None:
        self._stored[place], self.kinds[place] = value, kind

    def _select(self, expressions: str, ending: str = "") -> str:
        """Only the columns in use are spelled out, or a wide file would make every query slow."""
        kept, columns = " AND ".join(self._conditions), [f"{self._line} AS line"]
        for place in sorted(set(map(int, _COLUMN.findall(f"{expressions} {ending} {kept}")))):
            value = self._stored[place]
            text = f"trim({value}::VARCHAR)"
            if self.kinds[place].startswith(("FLOAT", "DOUBLE", "DECIMAL")):
                text = f"replace(regexp_replace({text}, '\\.0+$', ''), '.', '{self.decimal}')"
            columns.append(f"{value} AS r{place}, {text} AS c{place}")
        stored = f"SELECT {', '.join(columns)} FROM {self._source} AS file"
        return f"SELECT {expressions} FROM (FROM ({stored}) WHERE {kept}) {ending}"

    def _run(self, sql: str, parameters: Any = None) -> list[Any]:
        with self._reading():
            return self._database.execute(sql, parameters).fetchall()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:  # the latter from Arrow's stream
            if not self.close.alive:
                raise InputError(f"{self.title} has been closed.", "Open it again.") from None
            if "Out of Memory" in str(error):
                cause = f"There is not enough memory to read {self.title}."
                raise InputError(
                    cause, "Save it as Parquet with just the columns needed."
                ) from None
            if "No space left" in str(error):
                raise full_disk() from None
            # DuckDB's account of what is wrong, without its advice on options that we lack.
            lines = str(error).split("\n\n")[0].split("Possible")[0].splitlines()
            gist = " ".join(line.strip()[:200] for line in lines[:3])
            gist = gist.removeprefix("Invalid Input Error: ").rstrip(".")
            raise InputError(
                f"{self.title} cannot be read: {gist}.",
                "It needs as many cells in every row, from the header on; --header-row N skips "
                "the lines above that.",
            ) from None


def _named(expressions: list[str]) -> str:
    return ", ".join(f"{each} AS v{number}" for number, each in enumerate(expressions))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _pattern(path: Path) -> str:
    return glob.escape(str(path.resolve()))


def _close(database: Any, scratch: Path) -> None:
    database.close()
    shutil.rmtree(scratch, ignore_errors=True)
