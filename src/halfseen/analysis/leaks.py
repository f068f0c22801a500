"""Finding features that give the outcome or the label away."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import sampled
from halfseen._data.tables.columns import Column
from halfseen._data.tables.text import is_present

# The share of the outcome's variance that no feature known beforehand explains alone.
_GIVEN_AWAY = 0.9
# With fewer rows, or fewer off the usual outcome, a feature could fit them by chance.
_FEWEST_ROWS, _FEWEST_UNUSUAL = 20, 5
_MOST_BINS, _ROWS_A_BIN = 64, 5  # each row is predicted from the others of its bin


def gives_away(feature: Column, outcome: Array) -> bool:
    """Whether the feature alone all but fixes the outcome: by presence, value, range or cut."""
    feature, outcome = replace(feature, values=sampled(feature.values)), sampled(outcome)
    feature, outcome = feature.take(known := ~np.isnan(outcome)), outcome[known]
    if len(outcome) < _FEWEST_ROWS or (outcome != np.median(outcome)).sum() < _FEWEST_UNUSUAL:
        return False
    centred = outcome - outcome.mean()
    most = (1 - _GIVEN_AWAY) * (centred @ centred)
    if _unexplained(is_present(feature).astype(int), centred) < most:
        return True
    if feature.levels is not None:
        return _unexplained(feature.values + 1, centred) < most
    values = feature.values
    present = np.flatnonzero(~np.isnan(values))
    if len(present) == 0:
        return False
    distinct, rank, sizes = np.unique(values[present], return_inverse=True, return_counts=True)
    n_bins = min(_MOST_BINS, len(outcome) // _ROWS_A_BIN)
    position = (
        np.arange(len(distinct))
        if len(distinct) <= n_bins
        else sizes.cumsum() * n_bins // len(present)
    )
    # The best single cut also catches an outcome too rare to fill a bin.
    sums, counts = np.bincount(rank, centred[present]).cumsum(), sizes.cumsum()
    between = sums**2 / counts + (sums[-1] - sums) ** 2 / np.maximum(len(present) - counts, 1)
    cells = np.zeros(len(values), int)
    cells[present] = 1 + 2 * position[rank] + (rank > between.argmax())
    coarse = np.zeros(len(values), int)
    coarse[present] = 1 + (rank > between.argmax())
    return min(_unexplained(cells, centred), _unexplained(coarse, centred)) < most


def _unexplained(cell: Array, centred: Array) -> float:
    """The squared error of predicting each row by the mean of the others in its cell."""
    others = np.bincount(cell)[cell] - 1
    predicted = (np.bincount(cell, centred)[cell] - centred) / np.maximum(others, 1)
    return float(np.square(centred - predicted).sum())
