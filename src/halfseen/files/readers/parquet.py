"""Which files make up a Parquet table."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from halfseen.errors import InputError

SUFFIXES = (".parquet", ".pq", ".parq")


def parquet_files(path: Path) -> list[Path]:
    """The file, or those in and below a folder, with part.2 before part.10."""
    if not path.is_dir():
        return [path]
    # Writers keep their own notes and unfinished parts under names that start with _ or a point.
    found = [
        each
        for each in path.rglob("*")
        if each.suffix.lower() in SUFFIXES
        and each.is_file()
        and not any(part[0] in "._" and "=" not in part for part in each.relative_to(path).parts)
    ]
    if not found:
        raise InputError(f"{path} is a folder with no .parquet file in it.", "Give the data file.")
    return sorted(found, key=_by_numbers)


def _by_numbers(path: Path) -> list[Any]:
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
