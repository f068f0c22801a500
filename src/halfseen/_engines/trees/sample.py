"""The rows that randomised forests and prototypes learn from: binned, in memory, and not too many.

Both keep a bounded number of leaves or centres, which more rows would hardly improve.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import shared_draws
from halfseen._data.design import Design
from halfseen._engines.objectives import Objective
from halfseen._engines.trees.binning import Binner, learn_bins
from halfseen._engines.trees.bundles import by_column
from halfseen._parallel.blocks import Blocked, each_block, split

# One word then holds a split's mask.
_BINS = 64


@dataclass(frozen=True)
class Sample:
    """Some of the rows, or all where ``is_in`` is None, and the ``chance`` that each had."""

    is_in: Array | None
    chance: Array | float = 1.0

    @classmethod
    def drawn(
        cls, chance: Array | float, rows: Array, groups: Array | None, random: np.random.Generator
    ) -> Sample:
        """Each of the rows with this chance. The rows of a group share one draw."""
        if not isinstance(rows, Blocked) and np.min(chance) >= 1:
            return cls(None)
        found = cls(shared_draws(rows, groups, random) < chance)
        return cls(found.is_in, np.minimum(chance if np.isscalar(chance) else found.of(chance), 1))

    def of(self, values: Any) -> Any:
        """The sampled rows of an array, a design or an objective, in memory; None stays None."""
        if self.is_in is None or values is None:
            return values
        rows, whole = np.flatnonzero(self.is_in), slice(0, np.count_nonzero(self.is_in))
        if isinstance(values, Design | Objective):
            return values.take(rows).take(whole)
        return values[rows][whole]

    def held_out(self, own: Array, of_all: Callable[[], Array]) -> Array:
        """For all the rows: ``own`` for those sampled, and the model's values for the others."""
        if self.is_in is None:
            return own
        values = of_all().copy()
        if isinstance(self.is_in, Blocked):
            own = split(own, self.is_in.value.store, each_block(np.count_nonzero, self.is_in))
        values[self.is_in] = own
        return values


@dataclass(frozen=True)
class Binned:
    """Rows in memory: their ``bins`` (features, n), and a number from 0 up for each person."""

    binner: Binner
    bins: Array
    people: Array

    @classmethod
    def of(
        cls, design: Design, objective: Objective, groups: Array | None, random: np.random.Generator
    ) -> Binned:
        """The objective's target orders the levels of categories too large for a bin each."""
        target, weight = objective.target, objective.weight
        binner, bins = learn_bins(
            design, _BINS, lambda: (target, weight, shared_draws(target, groups, random))
        )
        people = np.arange(len(design)) if groups is None else np.unique_inverse(groups)[1]
        return cls(binner, by_column(bins).T, people.astype(np.int64))
