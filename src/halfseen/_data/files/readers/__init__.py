"""From a file of any known format to a grid of text cells."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from halfseen._data.files.form import FileForm
from halfseen._data.files.readers import statistical, workbooks
from halfseen._data.files.readers.delimited import load_delimited
from halfseen._data.files.readers.grid import Grid
from halfseen._data.files.readers.parquet import SUFFIXES as _PARQUET
from halfseen._data.files.readers.parquet import parquet_parts
from halfseen._data.files.readers.unpacking import inner_suffix, unpacked
from halfseen.errors import InputError

_UNSUPPORTED = {
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".pdf", ".docx", ".numbers", ".feather"),
    *(".arrow", ".rds", ".rda", ".rdata", ".pkl", ".db", ".sqlite", ".7z", ".rar", ".tar", ".tgz"),
}


def load_grid(table: Any, form: FileForm, is_frame: bool = False) -> Grid:
    """A data frame's cells, or a file's below its header. The name's ending tells the format.

    ``is_frame`` keeps a Parquet file's rows of nulls, as a data frame of it would.
    """
    grid = Grid(
        str(table) if isinstance(table, Path) else "The table",
        "," if form.decimal == "comma" else ".",
    )
    try:
        if isinstance(table, Path):
            _load(grid, table, form, is_frame)
        else:
            from halfseen._data.files.readers.frames import save_frame

            categories = save_frame(table, copy := grid.scratch / "frame.parquet")
            _load(grid, copy, form, True)
            grid.categories = categories
    except BaseException:
        grid.close()
        raise
    return grid


def _load(grid: Grid, path: Path, form: FileForm, is_frame: bool) -> None:
    source, suffix = path, _PARQUET[0]
    if not path.is_dir():
        path.open("rb").close()  # for the system's own message where the file cannot be read
        source = unpacked(path, grid.scratch)
        suffix = inner_suffix(source)
    if suffix in _UNSUPPORTED:
        raise InputError(f"{suffix} files cannot be read.", "Save it as CSV or Parquet.")
    if form.sheet is not None and suffix not in workbooks.SUFFIXES:
        raise InputError(f"{grid.title} is not a workbook.", "Leave out --sheet.")
    if form.header_row is not None and suffix in (*_PARQUET, *statistical.READERS):
        raise InputError(
            f"{grid.title} holds its columns' names itself.", "Leave out --header-row."
        )
    if suffix in _PARQUET:
        parts = parquet_parts(source, grid.title)
        grid.load_parquet(parts)
        grid.header, grid.categories = [name.strip() for name in parts.names], parts.categories
        grid.durations = {p for p, name in enumerate(parts.names) if name in parts.ticks_per_day}
        if not is_frame:
            grid.drop_blank_rows()
    elif suffix in statistical.READERS:
        statistical.load_statistical(grid, source, form)
    elif suffix in workbooks.SUFFIXES:
        workbooks.load_sheet(grid, source, form)
    else:
        load_delimited(grid, source, form)
