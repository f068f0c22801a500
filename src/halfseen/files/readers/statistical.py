"""Stata, SPSS and SAS files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from halfseen.errors import InputError
from halfseen.files.form import FileForm
from halfseen.files.readers.grid import Grid

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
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
    read = getattr(pyreadstat, READERS[path.suffix.lower()])
    try:
        columns, facts = read(str(path), encoding=form.encoding, output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as why:
        raise InputError(
            f"{grid.title} cannot be read: {why}.",
            "If its text is at fault, name its --encoding, such as cp1252. Else export it again.",
        ) from None
    formats = facts.original_variable_types
    padded = [_with_zeros(values, formats.get(name)) for name, values in columns.items()]
    grid.header = list(columns)
    grid.load_values(zip(*padded, strict=True), max(len(columns), 1))
    for place, name in enumerate(columns):
        if labels := facts.variable_value_labels.get(name):
            codes = map(grid.spelled, _with_zeros(list(labels), formats.get(name)))
            named = zip(codes, labels.values(), strict=True)
            grid.value_labels[place] = {code: text.strip() for code, text in named if text.strip()}


def _with_zeros(values: list[Any], display_format: str | None) -> list[Any]:
    if not (match := _PADDED.fullmatch(display_format or "")):
        return values
    return [
        str(int(value)).zfill(int(match[1]))
        if isinstance(value, int | float) and value % 1 == 0
        else value
        for value in values
    ]
