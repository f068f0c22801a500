"""The shapes in which the drivers of labelling may act, on the propensity and on the class."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from halfseen._base.arrays import TINY, Array, State
from halfseen._data.design import Design, Layout
from halfseen._engines.objectives import Objective
from halfseen._engines.trees.binning import Binner, bin_contents
from halfseen._engines.trees.sample import Binned

# The expected sizes of a number's rank and value, its bend, its S-shape and its gap; of a level.
_SIZES, _LEVEL_SIZE = np.array([0.7, 0.7, 0.3, 0.15, 1.2]), 1.2
# In standard deviations: a wild value would otherwise set its row's propensity to 0 or 1.
_FARTHEST = 4.0
# Beyond so many shapes, those that say least about the labels are left out.
_MOST_SHAPES = 96


@dataclass(frozen=True)
class DriverShapes:
    """Each shape is a line of ``tables`` (shapes, bins), read at the bin of its ``feature``."""

    binner: Binner
    feature: Array
    tables: Array

    @classmethod
    def of(
        cls, drivers: Design, labels: Objective, groups: Array | None, random: np.random.Generator
    ) -> tuple[DriverShapes, Array]:
        """The shapes, which have a mean of zero, and their values (n, shapes) for these rows."""
        drivers = replace(drivers, layout=replace(drivers.layout, is_wide=False))
        rows = Binned.of(drivers, labels, groups, random)
        counts, means, _ = bin_contents(drivers, rows.binner, rows.bins.T)
        excess = labels.weight * (labels.target - labels.mean_target())
        feature, tables, strength = [], [], []
        for place, share in enumerate(counts / len(drivers)):
            shapes = _shapes(share, means[place], bool(rows.binner.is_category[place]))
            spread = np.sqrt(np.square(shapes) @ share)
            shapes, spread = shapes[spread > 1e-9], spread[spread > 1e-9]
            feature += [place] * len(shapes)
            tables.append(shapes)
            strength.append(shapes @ np.bincount(rows.bins[place], excess, len(share)) / spread)
        kept = np.sort(np.argsort(-np.abs(np.concatenate(strength)), kind="stable")[:_MOST_SHAPES])
        found = cls(rows.binner, np.array(feature, np.int64)[kept], np.vstack(tables)[kept])
        return found, found._of_bins(rows.bins.T)

    def __len__(self) -> int:
        return len(self.feature)

    def values(self, drivers: Design) -> Array:
        return self._of_bins(self.binner.transform(drivers))

    def _of_bins(self, bins: Array) -> Array:
        return self.tables[np.arange(len(self)), bins[:, self.feature]]

    def state(self) -> State:
        return vars(self) | {"binner": self.binner.state()}

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> DriverShapes:
        binner = Binner.from_state(state["binner"], layout)
        feature = state["feature"].astype(np.int64, casting="safe").ravel()
        if not np.isin(feature, np.arange(len(binner.n_bins))).all():
            raise ValueError("a shape does not fit the drivers")
        return cls(binner, feature, state["tables"].reshape(len(feature), binner.n_bins.max()))


def _shapes(share: Array, means: Array, is_category: bool) -> Array:
    """One feature's (shapes, bins), from each bin's share of the rows and its mean."""
    if is_category:
        return _LEVEL_SIZE * (np.eye(len(share)) - share[:, None])[share > 0]
    is_gap = np.arange(len(share)) == 0
    given = share * ~is_gap / max(share[1:].sum(), TINY)

    def standardised(values: Array) -> Array:
        centred = (values - given @ values) * ~is_gap
        spread = np.sqrt(given @ np.square(centred))
        return centred / spread if spread > 1e-9 else 0 * centred

    rank = standardised(given.cumsum() - given / 2)
    value = standardised(standardised(means).clip(-_FARTHEST, _FARTHEST))
    # Legendre's polynomials, for a rank of variance 1.
    bends = [standardised(each) for each in (rank**2, rank**3 - 1.8 * rank)]
    shapes = _SIZES[:, None] * np.array([rank, value, *bends, is_gap - share[0]])
    return shapes if np.count_nonzero(given) > 2 else shapes[[0, 1, 4]]
