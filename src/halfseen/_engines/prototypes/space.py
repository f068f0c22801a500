"""The space in which rows are near or far: a coordinate for each number and each level."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from halfseen._base.arrays import Array, State
from halfseen._base.folds import spread_rows
from halfseen._data.design import Design, Layout
from halfseen._engines.trees.binning import Binner, bin_contents
from halfseen._engines.trees.sample import Binned

# Wider tables, such as embeddings, keep so many principal components, found from so many rows.
_DIMENSIONS, _ROWS_FOR_COMPONENTS = 64, 4000
# Beyond this width, even finding the components takes too long.
MOST_COORDINATES = 4096
# In standard deviations: one wild value would otherwise be far from every centre.
_FARTHEST = 4.0


@dataclass(frozen=True)
class Space:
    """``values`` (features, bins) is each bin's coordinate; ``axes`` turns or drops them."""

    binner: Binner
    values: Array
    axes: Array | None = None

    @classmethod
    def of(cls, design: Design, rows: Binned, relevance: Array | float = 1.0) -> Space:
        """``relevance`` stretches each feature, in the order of the bins.

        A number lies half way between its value and its rank, so long tails do not set the scale.
        """
        counts, means, _ = bin_contents(design, rows.binner, rows.bins.T)
        is_category = rows.binner.is_category
        share = counts / counts.sum(axis=1, keepdims=True)
        given = share * (np.arange(share.shape[1]) > 0)  # a gap lies at the mean
        given /= given.sum(axis=1, keepdims=True).clip(1e-300)
        ranks = _standardised(given.cumsum(axis=1) - given / 2, given)
        values = _standardised(
            ranks + _standardised(means, given).clip(-_FARTHEST, _FARTHEST), given
        )
        # Standardised, a rare flag would put its rows far from all others.
        values *= np.minimum(2 * np.sqrt(1 - share.max(axis=1, keepdims=True)), 1)
        values[:, 0], values[is_category] = 0, 1
        space = cls(rows.binner, values * np.reshape(relevance, (-1, 1)))
        if count_coordinates(rows.binner) <= _DIMENSIONS:
            return space
        some = spread_rows(len(design), min(len(design), _ROWS_FOR_COMPONENTS))
        points = space.points(rows.bins.T[some])
        points -= points.mean(axis=0)
        if len(points) >= points.shape[1] or len(points) <= _DIMENSIONS:
            return replace(space, axes=_leading_vectors(points.T @ points))
        # With fewer rows than columns, the rows' own products are the smaller problem.
        return replace(space, axes=np.linalg.qr(points.T @ _leading_vectors(points @ points.T))[0])

    def points(self, bins: Array) -> Array:
        """The coordinates of rows whose bins are (n, features)."""
        is_category = self.binner.is_category
        points = self.values[np.arange(bins.shape[1]), bins]
        if is_category.any():
            widths = _widths(self.binner)
            columns, own = widths.cumsum() - widths + bins * is_category, points
            points = np.zeros((len(bins), widths.sum()))
            np.put_along_axis(points, columns, own, axis=1)
        return points if self.axes is None else points @ self.axes

    @property
    def n_dimensions(self) -> int:
        return count_coordinates(self.binner) if self.axes is None else self.axes.shape[1]

    def state(self) -> State:
        return vars(self) | {"binner": self.binner.state()}

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> Space:
        binner = Binner.from_state(state["binner"], layout)
        values, axes = state["values"].reshape(len(binner.n_bins), binner.n_bins.max()), None
        if state["axes"] is not None:
            axes = state["axes"].reshape(count_coordinates(binner), -1)
        return cls(binner, values, axes)


def count_coordinates(binner: Binner) -> int:
    return int(_widths(binner).sum())


def _leading_vectors(products: Array) -> Array:
    leading = len(products) - _DIMENSIONS, len(products) - 1
    return linalg.eigh(products, subset_by_index=leading)[1]


def _widths(binner: Binner) -> Array:
    return np.where(binner.is_category, binner.n_bins, 1)


def _standardised(values: Array, share: Array) -> Array:
    centred = values - (share * values).sum(axis=1, keepdims=True)
    spread = np.sqrt((share * np.square(centred)).sum(axis=1, keepdims=True))
    return np.divide(centred, spread, out=np.zeros_like(centred), where=spread > 1e-12)
