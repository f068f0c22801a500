"""Loops that turn a design's columns into one byte a feature."""

from __future__ import annotations

import numpy as np
from numba import types, uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import fitted, kernel
from halfseen._engines.trees.kernels.machine import count_below

_ROWS_AT_ONCE = 64


def _bin_numbers(numbers: Array, edges: Array, bins: Array) -> None:
    """Each number's bin: 1 plus the count of its column's edges below it.

    A line of ``edges`` is up to 16 runs of 16, and ends in a number above any. One comparison
    finds the run and a second the place in it.
    """
    run_ends = np.empty((len(edges), 16))
    for column in range(len(edges)):
        for run in range(16):
            run_ends[column, run] = edges[column, min(16 * run + 15, edges.shape[1] - 1)]
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        for column in range(uint64(numbers.shape[1])):
            line, ends = edges[column], run_ends[column]
            for row in range(uint64(first), uint64(min(first + _ROWS_AT_ONCE, len(numbers)))):
                value = np.float64(numbers[row, column])
                start = uint64(16) * count_below(ends, 0, min(value, ends[15]))
                bins[row, column] = start + count_below(line, start, value) + uint64(1)


bin_numbers = {
    np.dtype(kind): kernel(
        types.void(
            types.Array(getattr(types, kind), 2, "A", readonly=True),
            fitted("f8", 2),
            types.u1[:, ::1],
        ),
        allocates=True,
    )(_bin_numbers)
    for kind in ("f4", "f8")
}
"""By the numbers' type."""


@kernel(types.void(*[types.i8[::1]] * 2, fitted("i8", 1), fitted("u1", 1), types.u1[:, ::1]))
def bin_flags(starts: Array, columns: Array, feature: Array, bin_of: Array, bins: Array) -> None:
    """For each entry of a CSR matrix of levels and missing-value flags, set its feature's bin."""
    for row in range(len(bins)):
        for entry in range(starts[row], starts[row + 1]):
            bins[row, feature[columns[entry]]] = bin_of[columns[entry]]
