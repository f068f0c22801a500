"""How a file is written, as far as it cannot say so itself."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class FileForm:
    """Each is asked for where it is needed; see the command's options of the same names."""

    sheet: str | None = None
    header_row: int | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: str | None = None
    codes: str | None = None
