"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import python_calamine as calamine

from halfseen._data.files.form import FileForm
from halfseen._data.files.readers.footers import drop_footers
from halfseen._data.files.readers.grid import Grid
from halfseen._data.files.readers.headers import take_header
from halfseen._data.files.readers.unpacking import DAMAGE
from halfseen.errors import InputError, nearest

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
# Those of Excel, Google Sheets and LibreOffice. The reader spells #GETTING_DATA as #DATA!.
FORMULA_ERRORS = {
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#BUSY!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#PYTHON!", "#TIMEOUT!", "#EXTERNAL!", "#UNKNOWN!"),
    *("#GETTING_DATA", "#DATA!", "#ERROR!", *(f"Err:{code}" for code in range(501, 541))),
}
_HIDDEN_ERROR = re.compile(rb' office:string-value=""(?=[^<>]* calcext:value-type="error")')
_ISO_DURATION = re.compile(r"(-?)PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S")


def load_sheet(grid: Grid, path: Path, form: FileForm) -> None:
    is_ods = path.suffix.lower() == ".ods"
    try:
        source = _edited(path, grid.scratch, _with_errors_shown) if is_ods else path
        with calamine.CalamineWorkbook.from_path(source) as book:
            name = _only_sheet(book, grid.title) if form.sheet is None else _named(book, form.sheet)
            has_merges = not is_ods  # the reader cannot list them there
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    except (calamine.CalamineError, *DAMAGE) as error:
        raise InputError(
            f"{grid.title} cannot be read as a workbook: {error}.",
            "Save the table alone as .xlsx, without a password. If the file holds text, rename it "
            "to .csv.",
        ) from None
    grid.title = f"Sheet {name!r} of {grid.title}"
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    if is_ods:
        rows = [list(map(_with_long_duration, row)) for row in rows]
    elif zipfile.is_zipfile(path) and any(time in map(type, row) for row in rows):
        _restore_negative_times(rows, _edited(path, grid.scratch, _unstyled), name)
    # A cell merged downwards shows its value for every row, but stores it in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    columns = list(zip(*rows[(form.header_row or 1) - 1 :], strict=True))
    grid.load_values(zip(*map(_as_meant, columns), strict=True), max(len(columns), 1))
    end = drop_footers(grid, take_header(grid, form))
    grid.note_storage(column[grid.header_line + 1 : end] for column in columns)


def _edited(path: Path, folder: Path, edit: Callable[[str, bytes], bytes | None]) -> Path:
    """A copy of a zipped workbook, with each part edited or, for None, left out."""
    edited = folder / f"edited{path.suffix}"
    with zipfile.ZipFile(path) as book, zipfile.ZipFile(edited, "w") as copy:
        for name in book.namelist():
            if (part := edit(name, book.read(name))) is not None:
                copy.writestr(name, part)
    return edited


def _with_errors_shown(_: str, part: bytes) -> bytes:
    """The error cells of an .ods file would otherwise be read as their empty value."""
    return _HIDDEN_ERROR.sub(b"", part)


def _unstyled(name: str, part: bytes) -> bytes | None:
    return None if name.startswith("xl/styles.") else part


def _restore_negative_times(rows: list[list[Any]], unstyled: Path, sheet: str) -> None:
    """Formatted as h:mm, they come as times of day. With no formats, they are numbers of days."""
    with calamine.CalamineWorkbook.from_path(unstyled) as book:
        stored = book.get_sheet_by_name(sheet, load_merged_cells=False)
    for row, numbers in zip(rows, stored.to_python(skip_empty_area=False), strict=True):
        for place, days in enumerate(numbers):
            if isinstance(row[place], time) and isinstance(days, int | float) and days < 0:
                row[place] = timedelta(milliseconds=round(days * 86_400_000))


def _with_long_duration(cell: Any) -> Any:
    """The reader leaves a duration in .ods as text, unless it could be a time of day."""
    if not (isinstance(cell, str) and (match := _ISO_DURATION.fullmatch(cell))):
        return cell
    length = timedelta(hours=int(match[2]), minutes=int(match[3]), seconds=float(match[4]))
    return -length if match[1] else length


def _as_meant(cells: Sequence[Any]) -> Sequence[Any]:
    """A column, with the text of its errors and the length of its durations."""
    kinds = set(map(type, cells))
    if calamine.CellError in kinds:
        cells = [_error(cell) if isinstance(cell, calamine.CellError) else cell for cell in cells]
    # Formatted as h:mm, a day or more comes as a date just after the start of the calendar, which
    # is in 1900 or 1904. Real dates of those years would have later ones beside them.
    if kinds & {time, timedelta, datetime}:
        years = {cell.year for cell in cells if isinstance(cell, date)}
        if years and (years <= {1900, 1901} or years <= {1904, 1905}):
            return [_duration(cell) if isinstance(cell, date) else cell for cell in cells]
    return cells


def _error(cell: calamine.CellError) -> str:
    return cell.value if cell.value == "#N/A" or cell.value in FORMULA_ERRORS else "#UNKNOWN!"


def _duration(cell: date) -> timedelta:
    moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    if moment.year >= 1904:
        return moment - datetime(1904, 1, 1)
    # Excel counts a 29 February 1900, which never was.
    return moment - datetime(1899, 12, 31 if moment < datetime(1900, 3, 1) else 30)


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
