"""Queries on a file's cells, which DuckDB holds if they are few, and otherwise reads as needed."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from halfseen._data.files.readers.database import Database
from halfseen._data.files.readers.parquet import Parts, parquet_parts
from halfseen.errors import InputError

# By default a folder named arm=B on the path would add, or overwrite, a column arm.
_NO_HIVE = "hive_partitioning = false"
MOST_HELD_BYTES = 50_000_000  # a larger file is queried from disk, and not from memory
# About how much smaller Parquet is than the values that it holds.
_PACKING_RATIO = 10
# These keep a batch, and DuckDB's buffers, well below the size of a block.
_BATCH_ROWS, _BATCH_CELLS, _MEGABYTES_PER_THREAD = 2**16, 4_000_000, 500
# With more, the time to plan a query grows faster than its columns.
_COLUMNS_AT_ONCE = 50
_COLUMN = re.compile(r"\b([cr])([0-9]+)\b")


class Cells(Database):
    """In SQL, the texts are c0, c1 and so on, the values as stored r0, r1, and the row's ``line``.

    SQL promises no order of rows, so whatever has a value for each row is fetched with its line.

    Attributes
    ----------
    kinds : the type in which each column is stored
    decimal : the mark with which stored numbers are spelled, so that they match the file's text
    """

    def __init__(self, title: str, decimal: str) -> None:
        super().__init__(title)
        self.decimal = decimal
        self.kinds: list[str] = []
        self._ahead: dict[str, Any] = {}

    @property
    def all_texts(self) -> str:
        return ", ".join(f"c{place}" for place in range(len(self.kinds)))

    def rows(self, expressions: str, ending: str = "", **parameters: Any) -> list[Any]:
        """The query's rows, in no particular order unless its ``ending`` gives one."""
        return self._run(self._select(expressions, ending), parameters)

    def outer_rows(self, count: int, at_end: bool = False) -> dict[int, Any]:
        """The texts of the first or the last rows, by line and in order."""
        # Sorting the lines alone is much quicker than sorting whole rows.
        ending = f"ORDER BY line {'DESC' if at_end else 'ASC'} LIMIT {count}"
        if not (lines := [line for (line,) in self.rows("line", ending)]):
            return {}
        ending = f"WHERE line BETWEEN {min(lines)} AND {max(lines)} LIMIT {len(lines)}"
        texts = f"[{self.all_texts}]"
        if set(self.kinds) == {"VARCHAR"}:  # one trim is planned far sooner than thousands
            texts = f"[trim(cell) FOR cell IN {_stored_texts(range(len(self.kinds)))}]"
        return {line: tuple(row) for line, row in sorted(self.rows(f"line, {texts}", ending))}

    def has_row(self, condition: str, **parameters: Any) -> bool:
        """Whether any row meets the condition; the search stops at the first."""
        return bool(self.rows("1", f"WHERE {condition} LIMIT 1", **parameters))

    def fetch(self, expression: str, **parameters: Any) -> Any:
        """An array of the expression's value for each row in order, or of a single count."""
        if expression.startswith("count("):
            return np.array(self.rows(expression, **parameters)[0])
        if expression in self._ahead:
            return self._ahead.pop(expression)
        return self._in_order(self._select(_with_line([expression])), parameters)[0]

    def fetch_ahead(self, expressions: list[str]) -> None:
        """For later fetches, many to a query: each query costs time for every column there is."""
        for some in _batches(expressions):
            found = self._in_order(self._select(_with_line(some)), {})
            self._ahead |= dict(zip(some, found, strict=True))

    def fetch_each_ahead(self, places: list[int], expression: Callable[[str], str]) -> None:
        """The same for one expression of each of these columns of text, which is planned once."""
        for some in _batches(places):
            numbered = f"line * {len(some)} + unnest(range({len(some)})) AS cell_number"
            cells = self._select(f"{numbered}, trim(unnest({_stored_texts(some)})) AS cell")
            (found,) = self._in_order(
                f"SELECT cell_number, {expression('cell')} FROM ({cells})", {}
            )
            for place, values in zip(some, found.reshape(-1, len(some)).T.copy(), strict=True):
                self._ahead[expression(f"c{place}")] = values

    def _in_order(self, query: str, parameters: dict[str, Any]) -> list[Any]:
        """The query's other columns, in the order of its first."""
        found = self._call(lambda: self._connection.execute(query, parameters).fetchnumpy())
        lines, *columns = found.values()
        if _rises(lines):
            return columns
        order = np.argsort(lines)
        return [column[order] for column in columns]

    def stream(
        self, expressions: list[str], lengths: list[int], **parameters: Any
    ) -> Iterator[Any]:
        """For one block of rows after another, an Arrow array for each expression.

        Sorting would hold all rows, so any that are out of order are an error, which comes
        before the last block.
        """
        import pyarrow

        query = self._select(_with_line(expressions))
        for name, value in parameters.items():  # a query with parameters would be run whole
            self._run(f"SET VARIABLE {name} = ?", [value])
            query = query.replace(f"${name}", f"getvariable('{name}')")
        rows = self._call(lambda: self._connection.sql(query))
        # Older versions of DuckDB have only the second name.
        reader = getattr(rows, "to_arrow_reader", None) or rows.fetch_arrow_reader
        batches = self._call(lambda: reader(_BATCH_ROWS))
        waiting, last = batches.schema.empty_table(), -1
        for length in lengths:
            while len(waiting) < length:
                if (batch := self._call(lambda: next(batches, None))) is None:
                    raise InputError(f"{self.title} changed while it was read.", "Try again.")
                lines = batch["line"].to_numpy()
                if lines[0] <= last or not _rises(lines):
                    raise InputError(
                        f"DuckDB {duckdb.__version__} gave the rows of {self.title} out of order.",
                        "Install one that keeps it: pip install duckdb==2.0.1",
                    )
                waiting, last = pyarrow.concat_tables([waiting, pyarrow.table(batch)]), lines[-1]
            yield waiting[:length].columns[1:]
            waiting = waiting[length:]
        self._call(batches.read_all)  # to the end, which frees the connection

    def keep(self, condition: str) -> None:
        """From now on, only the rows that also meet this condition."""
        self._conditions.append(condition)

    def load_text(
        self, path: Path, width: int, separator: str = ",", quote: str = '"', escape: str = '"'
    ) -> None:
        """Replace the cells by those of a text file in UTF-8, whose lines end in a line feed."""
        self._limit_memory(width)
        columns = {f"p{place}": "VARCHAR" for place in range(width)}
        # Left to detect the layout, DuckDB skips any number of lines that do not fit its guess.
        source = (
            f"SELECT * FROM read_csv(?, auto_detect = false, header = false, new_line = '\\n', "
            f"delim = ?, quote = ?, escape = ?, columns = {columns}, {_NO_HIVE})"
        )
        layout = [_pattern(path), separator, quote, escape]
        if path.stat().st_size > MOST_HELD_BYTES:
            copy = self.scratch / "cells.parquet"
            place = str(copy).replace("'", "''")
            group = f"ROW_GROUP_SIZE {min(2 * _BATCH_ROWS, max(2048, _BATCH_CELLS // width))}"
            self._run(f"COPY ({source}) TO '{place}' ({group})", layout)
            self.load_parquet(parquet_parts(copy, self.title))
        else:
            self._run(f"CREATE OR REPLACE TABLE held AS {source}", layout)
            self._use("held", "rowid")
        self.drop_blank_rows()

    def load_parquet(self, parts: Parts) -> None:
        """Let the cells be those of the files, end to end, and then those of their folders."""
        self._limit_memory(len(parts.names))
        self._run("SET VARIABLE files = ?", [list(map(_pattern, parts.files))])
        self._run("SET VARIABLE starts = ?::BIGINT[]", [list(accumulate(parts.sizes, initial=0))])
        of_file = "[file_index::BIGINT + 1]"
        columns = [f"p{place}" for place in parts.places]
        for number, values in enumerate(parts.keys.values()):
            self._run(f"SET VARIABLE key{number} = ?::VARCHAR[]", [values])
            columns.append(f"getvariable('key{number}'){of_file} AS key{number}")
        start = f"getvariable('starts'){of_file} + " if len(parts.files) > 1 else ""
        columns.append(f"{start}file_row_number AS line")
        # Columns go by position, since their own names could hide DuckDB's, such as file_index.
        aliases = ", ".join(f"p{place}" for place in range(parts.width))
        files = f"read_parquet(getvariable('files'), union_by_name = true, {_NO_HIVE})"
        source = f"(SELECT {', '.join(columns)} FROM {files} AS part({aliases}))"
        if _PACKING_RATIO * sum(each.stat().st_size for each in parts.files) <= MOST_HELD_BYTES:
            self._run(f"CREATE OR REPLACE TABLE held AS FROM {source}")
            source = "held"
        self._use(source, "line")
        for place, name in enumerate(parts.names):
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

    def drop_blank_rows(self) -> None:
        blanks = [
            f"coalesce(c{place}, '') = ''" if kind == "VARCHAR" else f"r{place} IS NULL"
            for place, kind in enumerate(self.kinds)
        ]
        is_blank, may_be = " AND ".join(blanks), " AND ".join(blanks[:_COLUMNS_AT_ONCE])
        if self.has_row(may_be) and (may_be == is_blank or self.has_row(is_blank)):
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

    def _use(self, source: str, line: str) -> None:
        """Take the cells from the source, in which ``line`` numbers the rows."""
        described = self._run(f"DESCRIBE FROM {source}")
        kinds = {name: kind for name, kind, *_ in described if name != line}
        self._source, self._line, self._conditions = source, line, ["true"]
        self._stored, self.kinds = [f"file.{name}" for name in kinds], [*kinds.values()]

    def _retype(self, place: int, value: str, kind: str) -> None:
        self._stored[place], self.kinds[place] = value, kind

    def _select(self, expressions: str, ending: str = "") -> str:
        """Only the columns in use are spelled out, or a wide file would make every query slow."""
        kept, columns = " AND ".join(self._conditions), [f"{self._line} AS line"]
        for letter, place in dict.fromkeys(_COLUMN.findall(f"{expressions} {ending} {kept}")):
            value = self._stored[int(place)]
            text = f"trim({value}::VARCHAR)"
            if self.kinds[int(place)].startswith(("FLOAT", "DOUBLE", "DECIMAL")):
                text = f"replace(regexp_replace({text}, '\\.0+$', ''), '.', '{self.decimal}')"
            columns.append(f"{value if letter == 'r' else text} AS {letter}{place}")
        stored = f"SELECT {', '.join(columns)} FROM {self._source} AS file"
        return f"SELECT {expressions} FROM (FROM ({stored}) WHERE {kept}) {ending}"


def _batches(items: list[Any]) -> list[list[Any]]:
    return [items[i : i + _COLUMNS_AT_ONCE] for i in range(0, len(items), _COLUMNS_AT_ONCE)]


def _stored_texts(places: Iterable[int]) -> str:
    return f"[{', '.join(f'r{place}' for place in places)}]"


def _with_line(expressions: list[str]) -> str:
    return ", ".join(["line", *(f"{each} AS v{n}" for n, each in enumerate(expressions))])


def _rises(lines: Any) -> bool:
    return bool((lines[1:] > lines[:-1]).all())


def _pattern(path: Path) -> str:
    return glob.escape(str(path.resolve()))
