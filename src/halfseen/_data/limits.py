"""Limits beyond which a number counts as missing. Only models from format-1 files have them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from halfseen._base.arrays import Array, State
from halfseen._data.tables.schema import Features
from halfseen._parallel.blocks import rowwise


@dataclass(frozen=True)
class Limits:
    columns: Array
    low: Array
    high: Array

    def applied(self, features: Features) -> Features:
        return replace(features, numbers=self._within(features.numbers), is_copy=True)

    @rowwise
    def _within(self, numbers: Any) -> Array:
        numbers = numbers.toarray() if sparse.issparse(numbers) else numbers.copy(order="K")
        for column, low, high in zip(self.columns, self.low, self.high, strict=True):
            values = numbers[:, column]
            values[((values < low) | (values > high)) & np.isfinite(values)] = np.nan
        return numbers

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_columns: int) -> Limits:
        columns = state["columns"].astype(int, casting="safe")
        low, high = state["low"], state["high"]
        is_known = np.array_equal(columns, np.intersect1d(columns, np.arange(n_columns)))
        if not (is_known and columns.shape == low.shape == high.shape and (low < high).all()):
            raise ValueError("the limits do not fit the columns")
        return cls(columns, low, high)
