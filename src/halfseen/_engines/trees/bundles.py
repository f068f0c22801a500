"""Features with few bins, put together in one byte: a row then adds to one cell for them all.

A byte holds its features' bins as the digits of a number, so nothing is lost.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array
from halfseen._parallel.blocks import each_block, rowwise
from halfseen._parallel.partitions import run_all, split_rows

MOST_VALUES = 64
"""A bundle then needs no more room, in a histogram or a mask, than a feature of the usual size."""
# Bundles copy the bins and cost each node a little, so they must shorten the rows to this share.
_WORTHWHILE_WIDTH = 0.8
_ROWS_IN_LINE = 64


@dataclass(frozen=True)
class Bundles:
    """The rows' ``bytes``, and where each feature is to be found in them.

    Attributes
    ----------
    by_column : the same, stored column by column
        Parting a node's rows reads one byte of each, and would otherwise fetch them whole.
    members : (features, 4) array
        Its byte, its lowest bin, its count of bins, and the byte's values that each bin has. The
        last is 0 where the byte is the bin.
    values : (features, MOST_VALUES) array
        The byte's values, in order of the feature's bins.
    """

    bytes: Array
    by_column: Array
    members: Array
    values: Array

    @classmethod
    def of(cls, bins: Array, n_bins: Array) -> Bundles:
        members = np.zeros((bins.shape[1], 4), np.int64)
        members[:, 0], values = np.arange(len(members)), np.zeros((len(members), MOST_VALUES), "u1")
        if np.mean(2 * (n_bins - 1) > MOST_VALUES) <= _WORTHWHILE_WIDTH:
            bins = _bundled(bins, members, values)
        return cls(bins, by_column(bins), members, values)


@rowwise
def by_column(bins: Array) -> Array:
    """A copy that is stored column by column; NumPy takes several times as long over it."""
    from halfseen._engines.trees.kernels.bins import copy_bins

    found = np.empty(bins.shape, np.uint8, order="F")
    run_all(lambda rows: copy_bins(bins[rows], found[rows]), split_rows(*bins.shape))
    return found


def _bundled(bins: Array, members: Array, values: Array) -> Array:
    """Largest first, each feature joins the first byte with room for it. Fills in the tables."""
    ends = np.vstack(each_block(_ends, bins)).astype(np.int64)
    low, size = ends.min(axis=0), np.ptp(ends, axis=0) + 1
    byte, unit, taken = np.empty_like(low), np.empty_like(low), np.ones_like(low)
    for feature in np.argsort(-size, kind="stable"):
        byte[feature] = np.argmax((taken * size[feature] <= MOST_VALUES) | (taken == 1))
        unit[feature] = taken[byte[feature]]
        taken[byte[feature]] *= size[feature]
    if byte.max() + 1 > _WORTHWHILE_WIDTH * len(byte):
        return bins
    each = taken[byte] // size * (taken[byte] > size)
    for feature in np.flatnonzero(each):
        digits = np.arange(taken[byte[feature]]) // unit[feature] % size[feature]
        values[feature, : len(digits)] = np.argsort(digits, kind="stable")
    members[:] = np.column_stack([byte, low * (each > 0), size, each])
    return _joined(bins, members, unit)


def _ends(bins: Array) -> Array:
    # NumPy is quick only along long lines, so many rows are first laid end to end.
    whole = len(bins) // _ROWS_IN_LINE * _ROWS_IN_LINE
    lines = bins[:whole].reshape(-1, _ROWS_IN_LINE * bins.shape[1])
    ends = [end(lines, axis=0).reshape(_ROWS_IN_LINE, -1) for end in (np.min, np.max) if whole]
    return np.vstack([*ends, bins[whole:]])


@rowwise
def _joined(bins: Array, members: Array, unit: Array) -> Array:
    from halfseen._engines.trees.kernels.bins import join_bins

    found = np.zeros((len(bins), members[:, 0].max() + 1), np.uint8)
    run_all(lambda rows: join_bins(bins[rows], members, unit, found[rows]), split_rows(*bins.shape))
    return found
