"""Stata, SPSS and SAS files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from halfseen._data.files.form import FileForm
from halfseen._data.files.readers.date_formats import as_times
from halfseen._data.files.readers.grid import Grid
from halfseen.errors import InputError

READERS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
# Stata's, SPSS's and SAS's formats for a whole number with leading zeros.
_PADDED = re.compile(r"(?:%0|N|Z)(\d\d?)(?:\.0?f?)?")


def load_statistical(grid: Grid, path: Path, form: FileForm) -> None:
    """Values that the file declares missing, such as Stata's .a, are empty cells."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            "Stata, SPSS and SAS files need halfseen's stats extra.",
            "Add it with: pip install pyreadstat",
        ) from None
    program, reader = READERS[path.suffix.lower()]
    try:
        # The library knows only some formats of dates, and wraps durations round at 24 hours.
        columns, facts = getattr(pyreadstat, reader)(
            str(path),
            encoding=form.encoding,
            output_format="dict",
            disable_datetime_conversion=True,
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as why:
        raise InputError(
            f"{grid.title} cannot be read: {why}.",
            "If its text is at fault, name its --encoding, such as cp1252. Else export it again.",
        ) from None
    formats = {name: facts.original_variable_types.get(name) or "" for name in columns}
    meant = [as_times(values, program, formats[name]) for name, values in columns.items()]
    grid.header = list(columns)
    grid.note_storage(meant)
    grid.load_values(zip(*map(_with_zeros, meant, formats.values()), strict=True), len(meant) or 1)
    for place, name in enumerate(columns):
        if labels := facts.variable_value_labels.get(name):
            codes = _with_zeros(as_times(list(labels), program, formats[name]), formats[name])
            named = zip(map(grid.spelled, codes), labels.values(), strict=True)
            grid.value_labels[place] = {code: text.strip() for code, text in named if text.strip()}


def _with_zeros(values: list[Any], display_format: str) -> list[Any]:
    if not (match := _PADDED.fullmatch(display_format)):
        return values
    return [
        str(int(value)).zfill(int(match[1]))
        if isinstance(value, int | float) and value % 1 == 0
        else value
        for value in values
    ]
