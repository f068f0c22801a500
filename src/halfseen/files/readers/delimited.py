"""CSV, TSV and other text with separators."""

from __future__ import annotations

import csv
from itertools import islice
from pathlib import Path

from halfseen.errors import InputError
from halfseen.files.form import FileForm
from halfseen.files.readers.cells import NO_HIVE
from halfseen.files.readers.grid import Grid

# The header is read as a row, or DuckDB would rename columns that repeat.
_OPTIONS = "header = false, all_varchar = true, comment = ''"


def load_delimited(grid: Grid, path: Path, form: FileForm) -> None:
    if path.suffix != ".zst":  # which only DuckDB can open
        path = _evened(grid, path, form)
    sniffing = f"SELECT Delimiter, Quote, Escape, len(Columns) FROM sniff_csv(?, {_OPTIONS})"
    grid.separator, quote, escape, width = grid.query(sniffing, path)[0]
    # Where its sample has no quotes, DuckDB would take later ones as part of the text.
    quote = quote if quote == "'" else '"'
    dialect = (grid.separator, quote, escape if escape == "\\" else quote)
    source = f"read_csv(?, {_OPTIONS}, {NO_HIVE}, delim = ?, quote = ?, escape = ?)"
    grid.load(source, width, path, *dialect)
    # Two stray apostrophes, as in '90s and 80s', pass for quotes and join the rows between them.
    if quote == "'" and grid.has_row(f"contains(concat({grid.all_texts}), chr(10))"):
        grid.load(source, width, path, grid.separator, '"', '"')
    top = grid.top_rows()
    # DuckDB falls back to one column where rows are ragged or spaces part the cells. Told
    # the layout, it reads the latter and names the line that is wrong with the former.
    marks = [mark for mark in ",;\t| " if len(top[0]) == 1 and all(mark in r[0] for r in top[:2])]
    if marks and len(cells := next(csv.reader([top[0][0]], delimiter=marks[0]))) > 1:
        grid.separator = marks[0]
        grid.load_layout(path, marks[0], len(cells))


def _evened(grid: Grid, path: Path, form: FileForm) -> Path:
    """A copy in UTF-8 with one kind of line end, and no lines of spaces: DuckDB needs all three."""
    copy, encoding = grid.scratch / "evened.txt", form.encoding or "utf-8"
    try:
        with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8") as target:
            lines = islice(source, (form.header_row or 1) - 1, None)
            target.writelines(line if line.strip(" \n") else "\n" for line in lines)
    except LookupError:
        cause = f"There is no encoding {encoding!r}."
        raise InputError(cause, "Give a name such as cp1252 or utf-16.") from None
    except UnicodeError:
        raise InputError(
            f"{grid.title} is not text in {encoding}.",
            "Name its encoding, such as --encoding cp1252 for CSV from Excel on Windows in "
            "Western countries, or --encoding utf-16 for Excel's Unicode Text.",
        ) from None
    return copy
