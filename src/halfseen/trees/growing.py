"""Growing a tree level by level, from histograms summed over lanes of rows."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.errors import InputError
from halfseen.partitions import start_helpers
from halfseen.settings import require_count
from halfseen.trees.binning import Binner
from halfseen.trees.workspace import make_workspace

CRITERIA = ("gradient", "squared", "kl", "chi-squared")
MOST_DEPTH = 15
# A lane must hold this many cells to be worth waking a thread for.
_CELLS_PER_LANE = 100_000
_MOST_LANES = 8


@dataclass(frozen=True)
class Tree:
    """Arrays by node, as :mod:`halfseen.trees.kernels.walks` describes, and each node's sums."""

    feature: Array
    left: Array
    mask: Array
    sums: Array
    depth: int


@dataclass(frozen=True)
class Shape:
    """The settings that all tree models share."""

    max_depth: int
    min_samples_leaf: float
    max_features: Any
    max_bins: int
    min_gain: float = 0.0

    def __post_init__(self) -> None:
        require_count("max_depth", self.max_depth, 1, most=MOST_DEPTH)
        require_count("min_samples_leaf", self.min_samples_leaf, 1)
        require_count("max_bins", self.max_bins, 3, most=256)
        if not (isinstance(self.min_gain, Real) and float(self.min_gain) >= 0):
            raise InputError(f"min_gain is {self.min_gain!r}.", "Give a number that is 0 or more.")
        self.features_to_try(1)

    def features_to_try(self, n_features: int) -> int:
        wanted = 1.0 if self.max_features is None else self.max_features
        if wanted == "sqrt":
            return round(n_features**0.5)
        if isinstance(wanted, Integral) and int(wanted) >= 1:
            return min(int(wanted), n_features)
        if isinstance(wanted, Real) and 0 < float(wanted) <= 1:
            return max(1, round(float(wanted) * n_features))
        raise InputError(
            f"max_features is {wanted!r}.", 'Give a count, a share up to 1.0, or "sqrt".'
        )


class Grower:
    """Grows one tree after another on the same bins, reusing its buffers.

    The lanes depend on the data alone and are added in order, so the threads do not matter.

    Attributes
    ----------
    node : (n,) array
        After :meth:`grow`, every row's leaf, whether it was active or not.
    """

    def __init__(
        self,
        binner: Binner,
        bins: Array,
        shape: Shape,
        criterion: str,
        ridge: float = 0.0,
        is_threaded: bool = True,
    ) -> None:
        n_rows, n_features = bins.shape
        size = n_rows * (n_features + 8) / (2 * _CELLS_PER_LANE) if is_threaded else 0
        # Each lane has histograms to clear and add, so their number grows slowly.
        n_lanes = 1 if size < 1 else min(_MOST_LANES, 2 << int(np.log2(size) / 4))
        most_leaves = int(n_rows // shape.min_samples_leaf) + 1
        self._max_depth = shape.max_depth
        self._work = make_workspace(
            bins, binner.n_bins, binner.is_category, shape.max_depth, most_leaves, n_lanes
        )
        least, tried = shape.min_samples_leaf, shape.features_to_try(n_features)
        self._work.rule[:] = CRITERIA.index(criterion), least, ridge, shape.min_gain, 1, tried
        self.node = self._work.node

    def grow(self, terms: Array, is_active: Array, noise: float, seed: int) -> Tree:
        """Grow a tree on the active rows' ``terms`` (n, 4), whose variance is ``noise``."""
        from halfseen.trees.kernels.team import IS_GROWN, grow_tree

        # A board of its own, so that a helper that comes after the end finds nothing to do.
        work = self._work._replace(
            terms=terms, is_active=is_active, board=np.zeros_like(self._work.board)
        )
        work.rule[4], work.seed[0] = noise, seed
        try:
            start_helpers(
                lambda: grow_tree(work, self._max_depth, False), len(work.lane_histograms) - 1
            )
            n_nodes, depth = grow_tree(work, self._max_depth, True)
        finally:  # also after Ctrl-C, or the helpers would wait for ever
            work.board[IS_GROWN] = 1
        feature, left, mask, sums = (
            a[:n_nodes].copy() for a in (work.feature, work.left, work.mask, work.sums)
        )
        return Tree(feature, left, mask, sums, depth)
