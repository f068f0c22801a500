"""The independent units of a sample, rows or clusters, and the variance of a sum over them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._parallel.blocks import look_up, summed
from halfseen.errors import InputError

FEWEST_ROWS = 5
"""With fewer rows of an arm, their own spread is no guide to a slice's error."""


class Support(NamedTuple):
    """A slice's shares in each stratum (the last axis): summed, and squared by row and by unit."""

    total: Array
    by_row: Array
    by_unit: Array

    @property
    def sizes(self) -> Array:
        """The effective numbers of units."""
        return self.total**2 / self.by_unit.clip(TINY)

    @property
    def is_thin(self) -> Array:
        """Whether a stratum has too few rows, or in effect one cluster, to show anything."""
        rows = self.total**2 / self.by_row.clip(TINY)
        return (rows.round() < FEWEST_ROWS) | (self.sizes.round() < 2)


@dataclass(frozen=True)
class Units:
    """Few or unequal units get the jackknife's variance and Satterthwaite's degrees of freedom.

    Attributes
    ----------
    share : (n,) each row's share of its stratum
    groups : (n,) codes of clusters, or None
    strata : (n,) codes, or None
        Samples such as arms. A small one gets the few degrees of freedom that it has (Welch).
    """

    share: Array
    groups: Array | None
    strata: Array | None = None

    @classmethod
    def of(cls, weight: Array, groups: Array | None, strata: Array) -> Units:
        return cls(weight / look_up(np.bincount(strata, weight), strata), groups, strata)

    @cached_property
    def n_strata(self) -> int:
        return 1 if self.strata is None else int(self.strata.max()) + 1

    def totals(self, values: Array) -> Array:
        """The sum in each stratum."""
        return _totals(values, self.strata, self.n_strata)

    def of_stratum(self, table: Array) -> Any:
        return table[0] if self.strata is None else look_up(table, self.strata.astype(np.intp))

    @cached_property
    def sizes(self) -> Array:
        """Each stratum's effective number of units (Kish)."""
        return 1 / self._squares(self._leverage)

    def inflation(self) -> Array:
        """What each row's error is multiplied by."""
        return self._inflation if self.groups is None else look_up(self._inflation, self._cell)

    def spread(self, errors: Array) -> tuple[float, float]:
        """The variance of the summed errors, and its degrees of freedom."""
        inflated = self._by_unit(errors) * self._inflation
        parts = self._squares(inflated)
        variance = parts.sum() if self.groups is None else np.square(inflated.sum(axis=0)).sum()
        return float(variance), float(self.freedom(self.sizes, parts)) if variance > 0 else np.inf

    def freedom(self, sizes: Array, parts: Array | None = None, strata: Any = slice(None)) -> Any:
        """Of a variance with these parts, or the expected ones, from so many units a stratum."""
        parts = 1 / sizes.clip(1) if parts is None else parts
        fractions = parts / parts.sum(axis=-1, keepdims=True)
        welch = 1 / (fractions**2 / (sizes * self._kept[strata]).clip(1)).sum(axis=-1)
        distinct = sizes.sum(axis=-1).clip(1) * (self._n_distinct - 1) / self.sizes.sum()
        return np.minimum(welch, distinct.clip(1))

    def support(self, focus: Array) -> Support:
        """What an estimate rests on, if each row counts for it as much as its ``focus``."""
        counted = self.share * focus
        total = self.totals(counted)
        by_unit = None if self.groups is None else self._squares(self._by_unit(counted))
        by_row = self.totals(np.square(counted))
        return Support(total, by_row, by_row if by_unit is None else by_unit)

    def _by_unit(self, values: Array) -> Array:
        """The rows themselves, or the (strata, clusters) sums."""
        if self.groups is None:
            return values
        sums = np.bincount(self._cell, values, self.n_strata * self._n_groups)
        return sums.reshape(self.n_strata, -1)

    def _sums(self, by_unit: Array) -> Array:
        return self.totals(by_unit) if self.groups is None else by_unit.sum(axis=1)

    def _squares(self, by_unit: Array) -> Array:
        return self._sums(np.square(by_unit))

    @cached_property
    def _leverage(self) -> Array:
        if (leverage := self._by_unit(self.share)).max() > 1 - 1e-9:
            raise InputError(
                f"An interval needs two or more {'rows' if self.groups is None else 'groups'} "
                "in each arm or sample, and there is only one.",
                "Give more data.",
            )
        return leverage

    @cached_property
    def _kept(self) -> Array:
        """The share of each stratum's degrees of freedom that estimating its mean leaves."""
        return 1 - 1 / self._sums(np.sign(self._leverage))

    @cached_property
    def _inflation(self) -> Array:
        """A heavy unit draws the mean towards itself, which hides part of its error."""
        scale = np.sqrt(self._kept)
        by_unit = self.of_stratum(scale) if self.groups is None else scale[:, None]
        return by_unit / (1 - self._leverage)

    @cached_property
    def _n_distinct(self) -> float:
        """The effective number of clusters, where some lie in several strata; else infinite."""
        if self.groups is None or np.count_nonzero(self._leverage, axis=0).max() < 2:
            return np.inf
        return float(1 / np.square(self._leverage.mean(axis=0)).sum())

    @cached_property
    def _n_groups(self) -> int:
        return 0 if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def _cell(self) -> Any:
        stratum: Any = 0 if self.strata is None else self.strata.astype(np.intp)
        return stratum * self._n_groups + self.groups


@summed
def _totals(values: Array, strata: Array | None, n_strata: int) -> Array:
    if n_strata > 2:
        return np.bincount(strata, values, n_strata)  # type: ignore[arg-type]
    if strata is None:
        return np.array([values.sum()])
    return np.array([np.einsum("i,i", values, strata == k) for k in range(n_strata)])  # 3x faster
