"""Hashes in place of texts and numbers that are too many to list, such as people's ids."""

from __future__ import annotations

import zlib

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.text import is_missing, level_text
from halfseen._parallel.blocks import Blocked, rowwise
from halfseen.errors import InputError

MOST_LEVELS = 2_000_000
N_HASHED_GROUPS = 2**16


def hashes(column: Column) -> Array:
    """For each row a number below 2**32 that depends on its value alone; -1 where missing."""
    if column.is_hashed:
        return column.values
    if column.levels is None:
        return _of_numbers(column.values)
    texts = map(level_text, column.levels)
    found = [
        -1 if is_missing(text) else zlib.crc32(text.encode(errors="replace")) for text in texts
    ]
    return recode(column.values, found)


def hashed_groups(column: Column) -> Array | None:
    """Many groups in blocks, merged at random into few enough to sum by; else None.

    The merged groups are independent too, so intervals still hold.
    """
    if not isinstance(column.values, Blocked):
        return None
    found = hashes(column)
    # A checksum's bits are too regular for ids that count up.
    merged = np.where(found < 0, -1, _of_numbers(found) % N_HASHED_GROUPS)
    is_many = np.count_nonzero(np.bincount(merged + 1)) > N_HASHED_GROUPS // 2
    return merged if is_many or column.is_hashed else None


def too_many_levels(name: str) -> InputError:
    return InputError(
        f"Column {name!r} has more different values than the limit of {MOST_LEVELS:,} levels.",
        "Leave it out, or merge its values into fewer.",
    )


@rowwise
def _of_numbers(values: Array) -> Array:
    """SplitMix64's finaliser. Whole numbers hash alike whether or not they are stored as such."""
    is_gap = np.isnan(values)
    if values.dtype.kind == "f":
        exact = np.where(is_gap, 0, values).astype(float)
        is_whole = (exact == np.floor(exact)) & (np.abs(exact) < 2.0**62)
        values = np.where(
            is_whole, np.where(is_whole, exact, 0).astype(np.int64), exact.view(np.int64)
        )
    bits = values.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return np.where(is_gap, -1, (bits >> 32).astype(np.int64))
