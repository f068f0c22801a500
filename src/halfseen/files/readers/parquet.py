"""Which files make up a Parquet table, and what their footers and folders say of its columns."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from halfseen.errors import InputError, listed

SUFFIXES = (".parquet", ".pq", ".parq")
PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
# These formats keep rows that were deleted or replaced, and list the current ones in a log.
_LOGS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


@dataclass(frozen=True)
class Parts:
    """The files of one table.

    Attributes
    ----------
    sizes : each file's rows
    keys : for each column that folders such as arm=B stand for, its value in each file
    ticks_per_day : for each column of durations, which Parquet itself stores as whole numbers
    categories : the columns of text that were saved as categories
    widened : the columns that have whole numbers in some files and floats in others
    """

    files: list[Path]
    sizes: list[int]
    width: int
    keys: dict[str, list[str | None]]
    ticks_per_day: dict[str, int]
    categories: set[str]
    widened: list[str]


def parquet_parts(path: Path, title: str) -> Parts:
    """Of a file or a folder, whose files must have the same columns."""
    from pyarrow import types

    files = _files_in(path) if path.is_dir() else [path]
    footers = {file: _footer(file, file if path.is_dir() else title) for file in files}
    files = [file for file in files if footers[file][0]] or files[:1]
    keys = [_keys_of(file.relative_to(path).parent) for file in files]
    stored = [footers[file][1] for file in files]
    _require_same_columns(files, [[*a, *b] for a, b in zip(stored, keys, strict=True)])
    kinds = defaultdict(set)
    for name, kind in (pair for columns in stored for pair in columns.items()):
        kinds[name].add(kind)

    def having(is_kind: Any) -> list[str]:
        return [name for name, each in kinds.items() if any(map(is_kind, each))]

    durations = having(types.is_duration)
    return Parts(
        files,
        [footers[file][0] for file in files],
        len(kinds),
        {name: [each.get(name) for each in keys] for name in keys[0] if name not in kinds},
        {name: _ticks_per_day(name, kinds[name]) for name in durations},
        set(having(types.is_dictionary)),
        sorted({*having(types.is_integer)} & {*having(types.is_floating)}),
    )


def _files_in(folder: Path) -> list[Path]:
    """Those in and below it, with part.2 before part.10."""
    for name, log in _LOGS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is a {name} table, whose files also hold rows that were removed.",
                "Export its current rows as plain Parquet.",
            )
    # Writers keep their own notes and unfinished parts under names that start with _ or a point.
    found = [
        each
        for each in folder.rglob("*")
        if each.suffix.lower() in SUFFIXES
        and each.is_file()
        and not any(part[0] in "._" and "=" not in part for part in each.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(
            f"{folder} is a folder with no .parquet file in it.", "Give the data file."
        )
    return sorted(found, key=_by_numbers)


def _by_numbers(path: Path) -> list[Any]:
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _footer(file: Path, title: object) -> tuple[int, dict[str, Any]]:
    """The number of rows, and each column's Arrow type."""
    import pyarrow.parquet

    try:
        with file.open("rb") as opened:
            found = pyarrow.parquet.ParquetFile(opened)
            schema, n_rows = found.schema_arrow, found.metadata.num_rows
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        cause = f"{title} cannot be read: {str(error).strip().rstrip('.')}."
        raise InputError(cause, "Export or copy it again.") from None
    return n_rows, {
        each.name: each.type for each in schema if not PANDAS_INDEX.fullmatch(each.name)
    }


def _keys_of(folder: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in folder.parts if "=" in part)
    return {unquote(name): None if value == _NO_KEY else unquote(value) for name, value in pairs}


def _require_same_columns(files: list[Path], names: list[list[str]]) -> None:
    for file, own in zip(files, names, strict=True):
        if differing := sorted({*own} ^ {*names[0]}):
            raise InputError(
                f"Only one of {files[0]} and {file} has {listed(differing)}.",
                "Give every file of the folder the same columns.",
            )


def _ticks_per_day(name: str, kinds: set[Any]) -> int:
    units = {getattr(kind, "unit", None) for kind in kinds if kind != "null"}
    if len(units) > 1:
        cause = f"The files differ in the unit of the durations in {name!r}."
        raise InputError(cause, "Save them all alike.")
    return 86_400 * _TICKS_PER_SECOND[str(units.pop())]
