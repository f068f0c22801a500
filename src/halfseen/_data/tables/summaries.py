"""Coarse summaries of the training features, against which new rows are checked for drift.

Every value is rounded to a grid, so that none is a person's own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array, Rows, State
from halfseen._base.folds import spread_rows
from halfseen._data.tables.levels import Coded

FEWEST_ROWS = 100
"""Fewer new rows are not compared with the summaries."""
SIZE_SHARES = np.array([0.005, 0.1, 0.5, 0.9, 0.995])
_TYPICAL_SHARES = np.arange(0.05, 1, 0.1)
# A pass over all of a large table would add half to the time of a linear fit.
_SAMPLE_ROWS, _CELLS_FOR_RANGES = 1000, 2_500_000
_GRID_STEPS, _STEPS_PER_DOUBLING = 8, 4
_LARGEST = np.finfo(float).max / 8


@dataclass(frozen=True)
class Summaries:
    """Of the numeric features, and then of the categories.

    Attributes
    ----------
    ranges : (2, numbers) array, which holds all their values, or a large sample's
    typical : (10, numbers) array, the middle of each tenth
    sizes : (5, numbers) array
        The quantiles at ``SIZE_SHARES`` of the binary logarithms of the sizes other than zero.
    gap_share, rare_share : (numbers + categories,) arrays
        The shares of the rows with no value, and with a level that was too rare to keep.
    """

    n_rows: int
    ranges: Array
    typical: Array
    sizes: Array
    gap_share: Array
    rare_share: Array

    @classmethod
    def of(cls, numbers: Any, categories: list[Coded]) -> Summaries:
        many = numbers[
            sample_rows(
                len(numbers), max(_CELLS_FOR_RANGES // (numbers.shape[1] or 1), _SAMPLE_ROWS)
            )
        ]
        ends, gaps = _extremes_and_gaps(many)
        ends = np.nan_to_num(ends).clip(-_LARGEST, _LARGEST)
        step, sample = _grid_step(ends), even_sample(many, _SAMPLE_ROWS)
        typical = _quantiles(sample, _TYPICAL_SHARES)
        fine = np.where(typical[-1] > typical[0], _grid_step(typical), step)
        return cls(
            len(numbers),
            np.array([np.floor(ends[0] / step), np.ceil(ends[1] / step)]) * step,
            (typical / fine).round() * fine,
            (size_quantiles(sample) * _STEPS_PER_DOUBLING).round() / _STEPS_PER_DOUBLING,
            np.append(gaps, [each.gap_share for each in categories]),
            np.append(0 * gaps, [each.unseen_share for each in categories]),
        )

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_numbers: int, n_categories: int) -> Summaries:
        lines = {"ranges": 2, "typical": len(_TYPICAL_SHARES), "sizes": len(SIZE_SHARES)}
        shapes: dict[str, Any] = {name: (count, n_numbers) for name, count in lines.items()}
        shapes |= dict.fromkeys(("gap_share", "rare_share"), (n_numbers + n_categories,))
        if any(state[name].shape != shape for name, shape in shapes.items()):
            raise ValueError("the summaries do not fit the columns")
        return cls(int(state["n_rows"]), **{name: state[name].astype(float) for name in shapes})


def sample_rows(n_rows: int, most: int) -> Rows:
    return spread_rows(n_rows, most) if n_rows > most else slice(0, n_rows)


def even_sample(numbers: Any, most: int) -> Array:
    """In memory and in double precision, with room for arithmetic."""
    return numbers[sample_rows(len(numbers), most)].astype(float).clip(-_LARGEST, _LARGEST)


def size_quantiles(sample: Array) -> Array:
    """See ``Summaries.sizes``. A change of unit moves them all alike, and leaves zeros alone."""
    return _quantiles(np.log2(np.abs(np.where(sample == 0, np.nan, sample))), SIZE_SHARES)


def _quantiles(sample: Array, shares: Array) -> Array:
    """Of each column's finite values, or 0. NumPy's nanquantile would loop over the columns."""
    is_finite = np.isfinite(sample)
    ordered = np.sort(np.where(is_finite, sample, np.inf).T.copy()).T
    places = np.outer(shares, is_finite.sum(axis=0)).astype(int)
    return np.nan_to_num(np.take_along_axis(ordered, places, axis=0), posinf=0)


def _grid_step(values: Array) -> Array:
    """For each column, a power of two that cuts its span into 8 to 16 steps."""
    span = np.maximum(values[-1] - values[0], np.abs(values[0]) * 1e-9).clip(TINY)
    return np.exp2(np.floor(np.log2(span / _GRID_STEPS)))


def _extremes_and_gaps(numbers: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value, (2, columns), and its share of gaps."""
    ends = np.array([numbers.min(axis=0), numbers.max(axis=0)], float)
    gaps = np.zeros(numbers.shape[1])
    for column in np.flatnonzero(np.isnan(ends[0])):
        values = numbers[:, column]
        ends[:, column] = np.fmin.reduce(values), np.fmax.reduce(values)
        gaps[column] = np.isnan(values).mean()
    return ends, gaps
