"""The independent units of a sample, rows or clusters, and the variance of a sum over them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.blocks import look_up
from halfseen.errors import InputError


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

    def totals(self, values: Array) -> Array:
        """The sum in each stratum."""
        return np.array([values.sum()]) if self.strata is None else np.bincount(self.strata, values)

    def of_stratum(self, table: Array) -> Any:
        return table[0] if self.strata is None else look_up(table, self.strata)

    @cached_property
    def sizes(self) -> Array:
        """Each stratum's effective number of units (Kish)."""
        squares = self.squares(self.share)[0]
        if squares.max() > 1 - 1e-9:
            raise InputError(
                f"An interval needs two or more {'rows' if self.groups is None else 'groups'} "
                "in each arm or sample, and there is only one.",
                "Give more data.",
            )
        return 1 / squares

    @cached_property
    def inflation(self) -> Any:
        """What a row's error is multiplied by: a heavy unit draws the mean towards itself."""
        correction, own = np.sqrt(1 - 1 / self.sizes.clip(2)), self.share
        if self.groups is not None:
            own = look_up(np.bincount(self._cell, own), self._cell)
        return self.of_stratum(correction) / (1 - own)

    def squares(self, values: Array) -> tuple[Array, float]:
        """The units' sums, squared and added up: within each stratum, and across the strata."""
        if self.groups is None:
            within = self.totals(np.square(values))
            return within, within.sum()
        sums = np.bincount(self._cell, values, np.prod(self._shape)).reshape(self._shape)
        return np.square(sums).sum(axis=0), np.square(sums.sum(axis=1)).sum()

    def spread(self, errors: Array) -> tuple[float, float]:
        """The variance of the summed errors, and its degrees of freedom."""
        parts, variance = self.squares(errors * self.inflation)
        return float(variance), self.freedom(parts, self.sizes) if variance > 0 else np.inf

    def freedom(self, parts: Array, sizes: Array) -> float:
        """Of a variance with these parts, from strata of these effective sizes."""
        welch = 1 / (np.square(parts / parts.sum()) / (sizes - 1).clip(1)).sum()
        return float(min(welch, max(self._distinct * sizes.sum() - 1, 1)))

    @cached_property
    def _distinct(self) -> float:
        """A cluster that lies in several strata counts once. Infinite where none does."""
        if self.groups is None:
            return np.inf
        within, across = self.squares(self.share)
        is_nested = across < within.sum() * (1 + 1e-9)
        return np.inf if is_nested else len(within) ** 2 / across / self.sizes.sum()

    @cached_property
    def _shape(self) -> tuple[int, int]:
        groups: Any = self.groups
        return int(groups.max()) + 1, 1 if self.strata is None else int(self.strata.max()) + 1

    @cached_property
    def _cell(self) -> Any:
        groups: Any = self.groups
        return groups if self.strata is None else groups * self._shape[1] + self.strata
