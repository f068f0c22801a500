"""Loops that turn a design's columns into one byte a feature."""

from __future__ import annotations

import numpy as np
from numba import types, uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import fitted, kernel
from halfseen._engines.trees.kernels.machine import count_below

_ROWS_AT_ONCE = 64


def _bin_numbers(numbers: Array, edges: Array, run_ends: Array, bins: Array) -> None:
    """Each number's bin: 1 plus the count of its column's edges below it.

    A line of ``edges`` is made of runs of 8, and ends in a number above any. So does one of
    ``run_ends``, which are compared first, 8 at a time.
    """
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        for column in range(uint64(numbers.shape[1])):
            line, ends = edges[column], run_ends[column]
            for row in range(uint64(first), uint64(min(first + _ROWS_AT_ONCE, len(numbers)))):
                value = min(np.float64(numbers[row, column]), line[-1])
                run = count_below(ends, 0, value)
                if len(ends) > 8:
                    run += count_below(ends, 8, value)
                if len(ends) > 16:
                    run += count_below(ends, 16, value) + count_below(ends, 24, value)
                start = uint64(8) * run
                bins[row, column] = start + count_below(line, start, value) + uint64(1)


bin_numbers = {
    np.dtype(kind): kernel(
        types.void(
            fitted(kind, 2, "A"),
            *[fitted("f8", 2)] * 2,
            types.u1[:, ::1],
        )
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


@kernel("void(u1[:, :], u1[:, :])")
def copy_bins(bins: Array, out: Array) -> None:
    for first in range(0, len(bins), _ROWS_AT_ONCE):
        for feature in range(uint64(bins.shape[1])):
            for row in range(uint64(first), uint64(min(first + _ROWS_AT_ONCE, len(bins)))):
                out[row, feature] = bins[row, feature]


@kernel("void(u1[:, ::1], i8[:, ::1], i8[::1], u1[:, ::1])")
def join_bins(bins: Array, members: Array, unit: Array, out: Array) -> None:
    """Add each feature's digit to its byte; see ``bundles``."""
    for first in range(0, len(bins), _ROWS_AT_ONCE):
        for feature in range(uint64(len(members))):
            byte, low, step = uint64(members[feature, 0]), members[feature, 1], unit[feature]
            for row in range(uint64(first), uint64(min(first + _ROWS_AT_ONCE, len(bins)))):
                out[row, byte] += (bins[row, feature] - low) * step
