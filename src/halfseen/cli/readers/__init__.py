"""From a file of any known format to a grid of text cells."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory

from halfseen.cli.file_form import FileForm
from halfseen.cli.readers import statistical, workbooks
from halfseen.cli.readers.delimited import load_delimited
from halfseen.cli.readers.grid import NO_HIVE, Grid
from halfseen.cli.readers.unpacking import inner_suffix, unpacked
from halfseen.errors import InputError

_PARQUET = {".parquet", ".pq"}
_TYPED = {*_PARQUET, *workbooks.SUFFIXES, *statistical.READERS}
_UNSUPPORTED = {
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".pdf", ".docx", ".numbers", ".feather"),
    *(".arrow", ".rds", ".rda", ".rdata", ".pkl", ".db", ".sqlite", ".7z", ".rar", ".tar", ".tgz"),
}


def load_grid(path: Path, form: FileForm) -> Grid:
    """The file's cells below its header. The name's ending tells the format."""
    path.open("rb").close()  # for the system's own message where the file cannot be read
    with TemporaryDirectory(prefix="halfseen-") as folder:
        grid = Grid(str(path), Path(folder), "," if form.decimal == "comma" else ".")
        if path.suffix == ".zst" and (
            inner_suffix(path) in _TYPED or form.encoding or form.header_row
        ):
            raise InputError(f"{path} can be read only as a plain table in UTF-8.", "Unpack it.")
        source = unpacked(path, grid.scratch)
        suffix = inner_suffix(source)
        if suffix in _UNSUPPORTED:
            raise InputError(f"{suffix} files cannot be read.", "Save it as CSV or Parquet.")
        if form.sheet is not None and suffix not in workbooks.SUFFIXES:
            raise InputError(f"{path} is not a workbook.", "Leave out --sheet.")
        if form.header_row is not None and suffix in (*_PARQUET, *statistical.READERS):
            raise InputError(f"{path} holds its columns' names itself.", "Leave out --header-row.")
        if suffix in _PARQUET:
            grid.header = grid.load(f"read_parquet(?, {NO_HIVE})", source)
        elif suffix in statistical.READERS:
            statistical.load_statistical(grid, source, form)
        else:
            load = workbooks.load_sheet if suffix in workbooks.SUFFIXES else load_delimited
            load(grid, source, form)
            grid.take_header(is_first_row=form.header_row is not None)
            grid.drop_totals()
    return grid
