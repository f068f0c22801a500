"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import python_calamine as calamine

from halfseen.errors import InputError, nearest
from halfseen.files.form import FileForm
from halfseen.files.readers.grid import Grid

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def load_sheet(grid: Grid, path: Path, form: FileForm) -> None:
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            name = _only_sheet(book, grid.title) if form.sheet is None else _named(book, form.sheet)
            has_merges = path.suffix.lower() != ".ods"  # the reader cannot list them there
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    except calamine.CalamineError as error:
        raise InputError(
            f"{grid.title} cannot be read as a workbook: {error}.",
            "Save the table alone as .xlsx, without a password. If the file holds text, rename it "
            "to .csv.",
        ) from None
    grid.title = f"Sheet {name!r} of {grid.title}"
    rows: list[list[Any]] = [
        [cell.value if isinstance(cell, calamine.CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    # A cell merged downwards shows its value for every row, but stores it in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    rows = rows[(form.header_row or 1) - 1 :]
    grid.load_values(rows, len(rows[0]) if rows else 1)


def _only_sheet(book: calamine.CalamineWorkbook, title: str) -> str:
    shown = [
        book.get_sheet_by_name(entry.name, load_merged_cells=False)
        for entry in book.sheets_metadata
        if entry.typ == calamine.SheetTypeEnum.WorkSheet
        and entry.visible == calamine.SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in shown if sheet.height]
    if len(filled) > 1:
        sizes = ", ".join(f"{s.name!r} ({s.height:,} rows, {s.width:,} columns)" for s in filled)
        raise InputError(f"{title} has several sheets: {sizes}.", "Name one with --sheet.")
    if not filled:
        raise InputError(f"{title} is empty.", "Check the export.")
    return filled[0].name


def _named(book: calamine.CalamineWorkbook, wanted: str) -> str:
    for name in book.sheet_names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    raise InputError(f"There is no sheet {wanted!r}.", nearest(wanted, book.sheet_names))
