"""A fitted sum of terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._data.design import Design, Layout
from halfseen._engines.terms.shapes import Shapes
from halfseen._engines.trees.binning import Binner
from halfseen._parallel.blocks import rowwise
from halfseen._parallel.partitions import run_all


@dataclass(frozen=True)
class TermSum:
    """An intercept plus products of two tables, each read at the bin of its feature.

    Attributes
    ----------
    features : (products, 2) array
        A product whose two features are the same is that feature's own effect.
    tables : (products, 2, bins) array
    """

    binner: Binner
    intercept: float
    features: Array
    tables: Array

    @classmethod
    def of(
        cls, binner: Binner, shapes: Shapes, intercept: float, factors: Array, coefficients: Array
    ) -> TermSum:
        """Terms that share a first feature and a second shape are added into one product."""
        used = coefficients != 0
        first, second = factors[used].T
        keys = shapes.feature[first] * len(shapes.table) + second
        _, example, product = np.unique(keys, return_index=True, return_inverse=True)
        tables = np.zeros((len(example), 2, shapes.table.shape[1]))
        np.add.at(tables[:, 0], product, coefficients[used, None] * shapes.table[first])
        tables[:, 1] = shapes.table[second[example]]
        partner = np.where(second > 0, second, first)
        features = shapes.feature[np.column_stack([first, partner])[example]]
        return cls(binner, float(intercept), features, tables)

    @classmethod
    def weighted(cls, sums: Sequence[TermSum], weights: Any) -> TermSum:
        """The weighted total of sums that share a binner."""
        used = [(each, weight) for each, weight in zip(sums, weights, strict=True) if weight]
        return cls(
            sums[0].binner,
            float(sum(weight * each.intercept for each, weight in used)),
            np.vstack([each.features for each, _ in used]),
            np.vstack([each.tables * [[weight], [1]] for each, weight in used]),
        )

    @rowwise
    def margins(self, design: Design) -> Array:
        design, (used, features) = design.without_frame(), self.binner.narrowed(self.features)
        narrow = self if used is None else replace(self, features=features)

        def of_rows(rows: slice) -> Array:
            bins = self.binner.transform(design.take(rows), used)
            return narrow.of_bins(np.ascontiguousarray(bins.T))

        return np.concatenate(run_all(of_rows, design.partitions()))

    def of_bins(self, bins: Array) -> Array:
        """The margins of rows whose bins are (features, n)."""
        from halfseen._engines.terms.kernels import add_products

        total = np.full(bins.shape[1], self.intercept)
        add_products(bins, self.features, self.tables, total)
        return total

    def state(self) -> State:
        return vars(self) | {"binner": self.binner.state()}

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> TermSum:
        """Check every index, since the compiled loop does not."""
        binner = Binner.from_state(state["binner"], layout)
        features = state["features"].astype(np.int64, casting="safe")
        tables = state["tables"].astype(float, casting="safe")
        if not (
            features.shape == (len(tables), 2)
            and tables.shape[1:] == (2, binner.n_bins.max())
            and np.isin(features, np.arange(len(binner.n_bins))).all()
        ):
            raise ValueError("a term does not fit the features")
        return cls(binner, float(state["intercept"]), features, tables)
