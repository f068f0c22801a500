"""Writing columns as CSV, TSV or Parquet, a block of rows at a time."""

from __future__ import annotations

import bz2
import csv
import gzip
import lzma
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.outputs import atomic_path, making_folder
from halfseen._base.progress import with_progress
from halfseen._data.files.readers.parquet import SUFFIXES
from halfseen._parallel.blocks import Blocked, block_lengths, stored
from halfseen.errors import InputError, listed, warn

_PACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A name with no ending promises no other format.
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


@dataclass(frozen=True)
class Carried:
    """The input's columns to write first; ``blocks(is_text, lengths)`` gives Arrow arrays."""

    names: list[str]
    blocks: Callable[[bool, list[int]], Iterator[list[Any]]]


def write_table(
    path: str | os.PathLike[str],
    columns: Mapping[str, Array],
    carried: Carried | None = None,
    check: Callable[[], object] | None = None,
) -> None:
    """In the format that the name promises. It appears whole, if ``check`` passes, or never."""
    final = Path(path)
    separator_for(final)
    with making_folder(final.parent), atomic_path(final, check) as temporary:
        note = write_in_place(temporary, columns, carried)
    if note:
        warn(f"{note} For an exact copy, give the output a name that ends in .parquet.")


def separator_for(path: Path) -> str | None:
    """What parts the cells in a file of this name: None for Parquet. Other names are refused."""
    ending = path.suffix.lower()
    if ending in SUFFIXES:
        return None
    if ending in _PACKERS:
        ending = Path(path.stem).suffix.lower()
    if ending not in _SEPARATORS:
        raise InputError(
            f"The name {path.name} promises a format that cannot be written.",
            "End it in .parquet, .csv, .tsv or .txt; the last three may add .gz, .bz2 or .xz.",
        )
    return _SEPARATORS[ending]


def write_in_place(
    path: Path, columns: Mapping[str, Array], carried: Carried | None = None
) -> str | None:
    """Write straight to the path. Returns a note if any text had to be altered."""
    names, separator = [*(carried.names if carried else []), *columns], separator_for(path)
    blocks = _blocks(columns, carried, separator is not None)
    if separator is None:
        _write_parquet(path, names, blocks)
    elif altered := _write_text(path, names, blocks, separator):
        count = altered.total()
        return (
            f"An apostrophe was put before {count:,} cell{'s' * (count > 1)} of {listed(altered)}, "
            "since a spreadsheet would run text that starts with =, +, - or @ as a formula."
        )
    return None


def _write_text(
    path: Path, names: list[str], blocks: Iterator[list[Any]], separator: str
) -> Counter[str]:
    """Returns how many cells of each column gained an apostrophe."""
    altered: Counter[str] = Counter()

    def inert(name: str, value: Any) -> str:
        text = str(value)
        if not _FORMULA.match(text) or _PLAIN_NUMBER.fullmatch(text):
            return text
        altered[name] += 1
        return f"'{text}"

    def cells(name: str, values: Array) -> Any:
        plain = values.tolist()
        if values.dtype.kind == "f" and np.isnan(values).any():
            return (f"{each:.9g}" if each == each else "" for each in plain)
        if values.dtype.kind == "f":
            return map("{:.9g}".format, plain)
        if values.dtype.kind in "iu":
            return plain
        texts = list(map(str, plain))
        return map(inert, repeat(name), texts) if any(map(_FORMULA.match, set(texts))) else texts

    opener = _PACKERS.get(path.suffix.lower(), open)
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(map(inert, names, names))
        for block in blocks:
            writer.writerows(zip(*map(cells, names, map(np.asarray, block)), strict=True))
    return altered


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
