"""Writing columns as CSV or Parquet, a block of rows at a time."""

from __future__ import annotations

import bz2
import csv
import gzip
import lzma
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.blocks import Blocked, block_lengths, stored
from halfseen.files.readers.parquet import SUFFIXES
from halfseen.outputs import atomic_path
from halfseen.progress import with_progress

_PACKERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


@dataclass(frozen=True)
class Carried:
    """The input's columns to write first; ``blocks(is_text, lengths)`` gives Arrow arrays."""

    names: list[str]
    blocks: Callable[[bool, list[int]], Iterator[list[Any]]]


def write_table(
    path: str | os.PathLike[str], columns: Mapping[str, Array], carried: Carried | None = None
) -> None:
    """As Parquet if the name ends so, and otherwise as CSV. It appears whole or not at all."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    names = [*(carried.names if carried else []), *columns]
    is_text = final.suffix.lower() not in SUFFIXES
    with atomic_path(final) as temporary:
        blocks = _blocks(columns, carried, is_text)
        if is_text:
            _write_text(temporary, names, blocks, _PACKERS.get(final.suffix.lower(), open))
        else:
            _write_parquet(temporary, names, blocks)


def write_csv(path: Path, columns: Mapping[str, Array]) -> None:
    _write_text(path, list(columns), _blocks(columns, None, True), open)


def _write_text(path: Path, names: list[str], blocks: Iterator[list[Any]], opener: Any) -> None:
    def cells(values: Array) -> Any:
        if values.dtype.kind == "f":
            return map("{:.9g}".format, values.tolist())
        return values.tolist() if values.dtype.kind in "iu" else map(_inert, values.tolist())

    with opener(path, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, names))
        for block in blocks:
            writer.writerows(zip(*(cells(np.asarray(each)) for each in block), strict=True))


def _write_parquet(path: Path, names: list[str], blocks: Iterator[list[Any]]) -> None:
    import pyarrow
    from pyarrow import parquet

    tables = (pyarrow.table(block, names) for block in blocks)
    first = next(tables)
    with path.open("wb") as file, parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))


def _blocks(columns: Mapping[str, Array], carried: Carried | None, is_text: bool) -> Iterator[Any]:
    arrays = stored(list(columns.values()))
    blocked = [each.lengths for each in arrays if isinstance(each, Blocked)]
    ends = np.unique(np.cumsum([0, *(blocked[0] if blocked else block_lengths(len(arrays[0])))]))
    spans = with_progress(list(pairwise(ends.tolist())), "Writing")
    first = carried.blocks(is_text, np.diff(ends).tolist()) if carried else [[]] * (len(ends) - 1)
    for (start, stop), own in zip(spans, first, strict=True):
        yield [*own, *(each[start:stop] for each in arrays)]


def _inert(value: Any) -> str:
    """Text that a spreadsheet will not run as a formula."""
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
