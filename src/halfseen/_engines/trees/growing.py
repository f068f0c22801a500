"""Growing a tree level by level, from histograms summed over lanes of rows."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._engines.trees.binning import Binner
from halfseen._engines.trees.bundles import Bundles
from halfseen._engines.trees.steering import grow_in_blocks, lists_in_blocks
from halfseen._engines.trees.task_queue import (
    DEPTH,
    HELP,
    IS_CARRIED,
    IS_GROWN,
    LEAD,
    LEVEL_STOP,
    STEER,
    new_queue,
)
from halfseen._engines.trees.workspace import HAS_CURVATURES, Workspace, make_workspace
from halfseen._parallel.blocks import Blocked
from halfseen._parallel.partitions import start_helpers
from halfseen.errors import InputError

CRITERIA = ("gradient", "squared", "kl", "chi-squared")
MOST_DEPTH = 15
# A lane must hold this many cells to be worth waking a thread for.
_CELLS_PER_LANE = 100_000
_MOST_LANES = 8
# In single precision, a smaller share of the rows is lost in the rounding of its parent's sums.
_LEAST_LEAF_SHARE = 2.0**-20
# Carrying the root saves work for each row and adds some for each node. It was measured to pay
# from about this many rows for each leaf.
_ROWS_TO_CARRY = 400
# Rounding builds up in a carried root, so it is filled from the rows again after so many trees.
_MOST_CARRIES = 32


@dataclass(frozen=True)
class Tree:
    """Arrays by node, as ``kernels.walks`` describes, and each node's sums."""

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
    ``carries`` says that :meth:`shifted` will be called between trees.

    Attributes
    ----------
    node : (n,) array
        After :meth:`grow`, every row's leaf, whether it was active or not.
    """

    node: Array
    _lists: Any
    _is_carried: bool
    _n_carries: int

    def __init__(
        self,
        binner: Binner,
        bins: Array,
        shape: Shape,
        criterion: str,
        ridge: float = 0.0,
        is_threaded: bool = True,
        carries: bool = False,
    ) -> None:
        n_rows, n_features = bins.shape
        least = max(shape.min_samples_leaf, n_rows * _LEAST_LEAF_SHARE)
        most_leaves = int(n_rows // least) + 1
        self._rows = rows = Bundles.of(bins, binner.n_bins)
        width = rows.bytes.shape[1]
        if isinstance(bins, Blocked):
            none = np.empty((0, width), np.uint8)
            rows, is_threaded = replace(rows, bytes=none, by_column=none), False
        size = n_rows * (width + 8) / (2 * _CELLS_PER_LANE) * is_threaded
        # Each lane has histograms to clear and add, so their number grows slowly.
        n_lanes = 1 if size < 1 else min(_MOST_LANES, 2 << int(np.log2(size) / 4))
        carries &= n_rows >= _ROWS_TO_CARRY * min(2**shape.max_depth, most_leaves)
        self._n_levels = shape.max_depth + carries
        self._plan = (
            rows,
            binner.n_bins,
            binner.is_category,
            shape.max_depth,
            most_leaves,
            n_lanes,
            carries,
        )
        tried = shape.features_to_try(n_features)
        self._make_room((CRITERIA.index(criterion), least, ridge, shape.min_gain, 1, tried))

    def another(self) -> Grower:
        """One with the same rows and buffers of its own, for another thread."""
        other = copy(self)
        other._make_room(self._work.rule)
        return other

    def grow(self, terms: Array, is_active: Array, noise: float, seed: int) -> Tree:
        """Grow a tree on the active rows' ``terms`` (n, 4), whose variance is ``noise``."""
        from halfseen._engines.trees.kernels.team import grow_tree

        # A queue of its own, so that a helper that comes after the end finds nothing to do.
        work = self._work._replace(queue=new_queue())
        work.rule[4], work.seed[0] = noise, seed
        is_carried, self._is_carried = self._is_carried, False
        self._n_carries = self._n_carries + 1 if is_carried else 0
        if is_carried:
            work.lane_histograms[:, 0], work.queue[IS_CARRIED] = 0, 1
            work.lane_histograms[0, 0] = work.root.ravel()
            grow_tree(work, self._n_levels, STEER)
        if self._lists is None:
            _grow_together(work._replace(terms=terms, is_active=is_active), self._n_levels)
        else:
            del self.node  # or it would be worked out, before its lists are used again
            rows = self._rows.bytes, self._rows.by_column, terms, is_active, self._lists
            self.node = grow_in_blocks(work, self._n_levels, *rows)
        n_nodes, depth = work.queue[[LEVEL_STOP, DEPTH]].tolist()
        feature, left, mask, sums = (
            a[:n_nodes].copy() for a in (work.feature, work.left, work.mask, work.sums)
        )
        return Tree(feature, left, mask, sums, depth)

    def shifted(self, values: Array) -> None:
        """The next tree has the same rows, with gradients moved by curvature times these values.

        Its root's histogram then follows from the last tree's leaves, without adding up every row.
        """
        work = self._work
        if len(work.curvatures) == 0 or self._n_carries == _MOST_CARRIES:
            return
        leaves = np.flatnonzero(work.left[: len(values)] == np.arange(len(values)))
        self._is_carried = bool((work.stored_at[leaves] == HAS_CURVATURES).all())
        if self._is_carried:
            work.root[:, 0] += values[leaves].astype(np.float32) @ work.curvatures[leaves]

    def _make_room(self, rule: Any) -> None:
        self._work = work = make_workspace(*self._plan)
        work.rule[:], self.node, self._is_carried, self._n_carries = rule, work.node, False, 0
        bins = self._rows.bytes
        self._lists = lists_in_blocks(bins, work) if isinstance(bins, Blocked) else None


def _grow_together(work: Workspace, max_depth: int) -> None:
    from halfseen._engines.trees.kernels.team import grow_tree

    try:
        start_helpers(lambda: grow_tree(work, max_depth, HELP), len(work.lane_histograms) - 1)
        grow_tree(work, max_depth, LEAD)
    finally:  # also after Ctrl-C, or the helpers would wait for ever
        work.queue[IS_GROWN] = 1
