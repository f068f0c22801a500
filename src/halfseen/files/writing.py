"""Writing columns as CSV or Parquet, a block of rows at a time."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.blocks import Blocked, block_lengths, stored
from halfseen.files.readers.parquet import SUFFIXES
from halfseen.outputs import atomic_path
from halfseen.progress import with_progress

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def write_table(path: str | os.PathLike[str], columns: Mapping[str, Array]) -> None:
    """As Parquet if the name ends so, and otherwise as CSV. It appears whole or not at all."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(final) as temporary:
        (_write_parquet if final.suffix.lower() in SUFFIXES else write_csv)(temporary, columns)


def write_csv(path: Path, columns: Mapping[str, Array]) -> None:
    def cells(values: Array) -> Any:
        if values.dtype.kind == "f":
            return map("{:.9g}".format, values.tolist())
        return values.tolist() if values.dtype.kind in "iu" else map(_inert, values.tolist())

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        for block in _blocks(columns):
            writer.writerows(zip(*map(cells, block), strict=True))


def _write_parquet(path: Path, columns: Mapping[str, Array]) -> None:
    import pyarrow
    from pyarrow import parquet

    tables = (pyarrow.table(block, list(columns)) for block in _blocks(columns))
    first = next(tables)
    with path.open("wb") as file, parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))


def _blocks(columns: Mapping[str, Array]) -> Iterator[list[Array]]:
    arrays = stored(list(columns.values()))
    blocked = [each.lengths for each in arrays if isinstance(each, Blocked)]
    ends = np.cumsum([0, *(blocked[0] if blocked else block_lengths(len(arrays[0])))])
    for start, stop in with_progress(list(pairwise(np.unique(ends).tolist())), "Writing"):
        yield [each[start:stop] for each in arrays]


def _inert(value: Any) -> str:
    """Text that a spreadsheet will not run as a formula."""
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
