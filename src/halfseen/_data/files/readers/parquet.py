"""Which files make up a Parquet table, and what their footers and folders say of its columns."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from halfseen.errors import InputError, listed, warn

SUFFIXES = (".parquet", ".pq", ".parq")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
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
    names : the table's columns, of which the last are the ``keys``
    width, places : how many columns the first file has, and which of them are not an index
    keys : for each column that folders such as arm=B stand for, its value in each file
    ticks_per_day : for each column of durations, which Parquet itself stores as whole numbers
    categories : the columns of text that were saved as categories
    widened : the columns that have whole numbers in some files and floats in others
    """

    files: list[Path]
    sizes: list[int]
    names: list[str]
    width: int
    places: list[int]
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
    fields = [footers[file][1] for file in files]
    stored = [[each for each in own if not _PANDAS_INDEX.fullmatch(each.name)] for own in fields]
    names = [[each.name for each in own] for own in stored]
    if not names[0]:
        raise InputError(f"{title} has no columns.", "Check the export.")
    _require_same_columns(files, [[*a, *b] for a, b in zip(names, keys, strict=True)])
    _require_clear_order(files, names)
    kinds = defaultdict(set)
    for field in (each for own in stored for each in own):
        kinds[field.name].add(field.type)
    by_key = {name: [each.get(name) for each in keys] for name in keys[0] if name not in kinds}

    def having(is_kind: Any) -> list[str]:
        return [name for name, each in kinds.items() if any(map(is_kind, each))]

    durations = having(types.is_duration)
    return Parts(
        files,
        [footers[file][0] for file in files],
        [*names[0], *by_key],
        len(fields[0]),
        [place for place, each in enumerate(fields[0]) if each.name in kinds],
        by_key,
        {name: _ticks_per_day(name, kinds[name]) for name in durations},
        set(having(types.is_dictionary)),
        sorted({*having(types.is_integer)} & {*having(types.is_floating)}),
    )


def _files_in(folder: Path) -> list[Path]:
    """The parts in and below it, with part.2 before part.10."""
    found, skipped = [], []
    for file in _walk(folder, {}):
        below = file.relative_to(folder)
        # Writers keep their own notes and unfinished parts under names that start with _ or a dot.
        if any(part[0] in "._" and "=" not in part for part in below.parts):
            if file.suffix.lower() in SUFFIXES and _is_parquet(file):
                skipped.append(str(below))
        # Hive and Athena give their parts no ending.
        elif file.suffix.lower() in SUFFIXES or (not file.suffix and _is_parquet(file)):
            found.append(file)
        elif not file.exists():
            raise InputError(f"{file} is a link that leads nowhere.", "Mend or remove it.")
        elif file.stat().st_size:
            skipped.append(str(below))
    if not found:
        raise InputError(
            f"{folder} is a folder with no .parquet file in it.", "Give the data file."
        )
    if skipped:
        warn(
            f"Left out {listed(skipped)} in {folder}. The name of a part ends in .parquet, and "
            "neither it nor its folder starts with _ or a dot."
        )
    return sorted(found, key=_by_numbers)


def _walk(folder: Path, seen: dict[Path, Path]) -> Iterator[Path]:
    """All files below the folder, also through links."""
    if (other := seen.setdefault(folder.resolve(), folder)) != folder:
        cause = f"{other} and {folder} are the same folder, whose rows would count twice."
        raise InputError(cause, "Remove the link.")
    for name, log in _LOGS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is a {name} table, whose files also hold rows that were removed.",
                "Export its current rows as plain Parquet.",
            )
    for entry in sorted(folder.iterdir()):
        yield from _walk(entry, seen) if entry.is_dir() else [entry]


def _is_parquet(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(4) == b"PAR1"


def _by_numbers(path: Path) -> list[Any]:
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _footer(file: Path, title: object) -> tuple[int, list[Any]]:
    """The number of rows, and each column's Arrow field."""
    import pyarrow.parquet

    try:
        with file.open("rb") as opened:
            found = pyarrow.parquet.ParquetFile(opened)
            schema, n_rows = found.schema_arrow, found.metadata.num_rows
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        cause = f"{title} cannot be read: {str(error).strip().rstrip('.')}."
        raise InputError(cause, "Export or copy it again.") from None
    return n_rows, list(schema)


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


def _require_clear_order(files: list[Path], names: list[list[str]]) -> None:
    """DuckDB matches the files' columns without regard to case, and so by order where that ties."""
    first = sorted(names[0], key=str.lower)
    for file, own in zip(files, names, strict=True):
        if moved := [a for a, b in zip(first, sorted(own, key=str.lower), strict=False) if a != b]:
            raise InputError(
                f"{files[0]} and {file} have {listed(moved)} in different orders.",
                "Give those columns names that differ in more than letter case.",
            )


def _ticks_per_day(name: str, kinds: set[Any]) -> int:
    units = {getattr(kind, "unit", None) for kind in kinds if kind != "null"}
    if len(units) > 1:
        cause = f"The files differ in the unit of the durations in {name!r}."
        raise InputError(cause, "Save them all alike.")
    return 86_400 * _TICKS_PER_SECOND[str(units.pop())]
