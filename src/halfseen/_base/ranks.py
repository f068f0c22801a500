"""The ranks of values, in memory or in blocks."""

from __future__ import annotations

from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import spread_rows
from halfseen._parallel.blocks import Blocked, look_up, rowwise

# Pooling the rows between so many quantiles moves a Qini by a ten-thousandth of its error.
_CLASS_BOUNDS = 2**15


def ranks_within(values: Array, folds: Array | None = None) -> Array:
    """Each value's mid-rank in its fold, or else among all, from 0 to 1."""
    folds = np.zeros_like(values, np.int8) if folds is None else folds
    if isinstance(values, Blocked):
        tie = narrow_classes(values)
        width = int(tie.max()) + 1
        cell = folds * width + tie
        counts = np.bincount(cell, None, width * (int(folds.max()) + 1)).reshape(-1, width)
        sizes = counts.sum(axis=1, keepdims=True).clip(1)
        return look_up((counts.cumsum(axis=1) - counts / 2) / sizes, cell)
    ranks = np.empty(len(values))
    for rows in np.split(
        np.argsort(folds, kind="stable"), np.flatnonzero(np.diff(np.sort(folds))) + 1
    ):
        _, tie, count = np.unique(values[rows], return_inverse=True, return_counts=True)
        ranks[rows] = ((np.cumsum(count) - count / 2) / len(rows))[tie]
    return ranks


def narrow_classes(values: Any) -> Array:
    """In place of a sort of blocked values: each one's class, among tens of thousands in order.

    A value that many rows share has a class of its own.
    """
    bounds = np.unique(values[spread_rows(len(values), _CLASS_BOUNDS)])
    classes = _class_among(values, np.append(bounds, np.inf))
    return look_up((np.bincount(classes) > 0).cumsum() - 1, classes)


@rowwise
def _class_among(values: Array, bounds: Array) -> Array:
    below = np.searchsorted(bounds, values)
    return (2 * below + (bounds[below] == values)).astype(np.int32)
