"""Loops that turn a design's columns into one byte a feature."""

from __future__ import annotations

from typing import Any

from numba import types, uint64

from halfseen.arrays import Array
from halfseen.trees.kernels import inlined, kernel

_ROWS_AT_ONCE = 64


@inlined
def _search(line: Array, value: float, steps: int) -> Any:
    """A binary search with no branch for the processor to guess wrong."""
    found = uint64(0)
    for step in range(steps):
        half = uint64(1) << uint64(steps - 1 - step)
        found += half * uint64(line[found + half - uint64(1)] < value)
    return found + uint64(1)


@kernel(
    *(
        types.void(types.Array(kind, 2, "A", readonly=True), types.f8[:, ::1], types.u1[:, ::1])
        for kind in (types.f4, types.f8)
    ),
)
def bin_numbers(numbers: Array, edges: Array, bins: Array) -> None:
    """Each number's bin: 1 plus the count of its column's edges below it.

    A line of ``edges`` has a length that is a power of two, and ends in a number above any.
    """
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        rows = range(uint64(first), uint64(min(first + _ROWS_AT_ONCE, len(numbers))))
        for column in range(uint64(numbers.shape[1])):
            line = edges[column]
            if len(line) == 64:  # the default, for which the search is then unrolled
                for row in rows:
                    bins[row, column] = _search(line, numbers[row, column], 6)
            else:
                steps = 0
                while 1 << steps < len(line):
                    steps += 1
                for row in rows:
                    bins[row, column] = _search(line, numbers[row, column], steps)


@kernel("void(i8[::1], i8[::1], i8[::1], u1[::1], u1[:, ::1])")
def bin_flags(starts: Array, columns: Array, feature: Array, bin_of: Array, bins: Array) -> None:
    """For each entry of a CSR matrix of levels and missing-value flags, set its feature's bin."""
    for row in range(len(bins)):
        for entry in range(starts[row], starts[row + 1]):
            bins[row, feature[columns[entry]]] = bin_of[columns[entry]]
