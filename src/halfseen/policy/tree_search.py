"""The shallow tree whose leaves, each given its best arm, gain the most.

Every pair of successive splits is tried, since the best first split often gains nothing alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from halfseen._base.arrays import TINY, Array

# Pairs of splits are tried among so many features: those along which the gains differ most.
_MOST_PAIRED = 12


@dataclass(frozen=True)
class Node:
    """A leaf that gives ``arm``, or a split of ``feature`` with a flag for each of its bins."""

    arm: int
    feature: int = -1
    goes_right: Array | None = None
    children: tuple[Node, ...] = ()

    def arms(self, bins: Array) -> Array:
        if self.goes_right is None:
            return np.full(len(bins), self.arm)
        left, right = (child.arms(bins) for child in self.children)
        return np.where(self.goes_right[bins[:, self.feature]], right, left)


@dataclass(frozen=True)
class Search:
    """A split must gain ``price``, and leave a weight of ``least`` on each side."""

    n_bins: Array
    is_category: Array
    least: float
    price: float

    def grow(self, bins: Array, gains: Array, weight: Array, depth: int) -> Node:
        """``gains`` is (n, arms): each row's gain from each arm, the control first."""
        # The weight rides along as the last column of every sum.
        return self._grow(bins.T.astype(np.intp), np.vstack([gains.T * weight, weight]), depth)

    def _grow(self, bins: Array, terms: Array, depth: int) -> Node:
        total = terms.sum(axis=1)
        leaf = Node(int(total[:-1].argmax()))
        if depth == 0 or total[-1] < 2 * self.least:
            return leaf
        sums = [_sums(own, terms, size) for own, size in zip(bins, self.n_bins, strict=True)]
        splits = [self._splits(feature, each) for feature, each in enumerate(sums)]
        rights = [each @ masks.T for each, masks in zip(sums, splits, strict=True)]
        alone = [self._worth(r) + self._worth(total[:, None] - r) for r in rights]
        values = list(alone)
        if depth > 1:
            self._look_ahead(bins, terms, sums, splits, values)
        values = self._with_ties_broken(values, alone)
        feature = int(np.argmax([each.max(initial=-np.inf) for each in values]))
        if values[feature].max(initial=-np.inf) - self.price <= self._worth(total):
            return leaf
        goes_right = splits[feature][values[feature].argmax()] > 0
        sides = (goes_right[bins[feature]] == side for side in (False, True))
        left, right = (self._grow(bins[:, rows], terms[:, rows], depth - 1) for rows in sides)
        return self._pruned(Node(leaf.arm, feature, goes_right, (left, right)))

    def _with_ties_broken(self, values: list[Array], alone: list[Array]) -> list[Array]:
        return values

    def _pruned(self, node: Node) -> Node:
        """A split into two leaves with the same arm changes nothing."""
        left, right = node.children
        is_idle = not (left.children or right.children) and left.arm == right.arm
        return Node(node.arm) if is_idle else node

    def _look_ahead(
        self, bins: Array, terms: Array, sums: list[Array], splits: list[Array], values: list[Array]
    ) -> None:
        """Raise each split's value to what it reaches with one more split on either side."""
        paired = sorted(np.argsort([-_spread(each) for each in sums], kind="stable")[:_MOST_PAIRED])
        sides = {f: np.vstack([splits[f], 1 - splits[f]]) for f in paired}
        best = {f: self._worth(sums[f] @ sides[f].T) for f in paired}
        for f, g in combinations_with_replacement(paired, 2):
            shape = self.n_bins[f], self.n_bins[g]
            joint = _sums(bins[f] * shape[1] + bins[g], terms, np.prod(shape)).reshape(-1, *shape)
            corners = self._worth(sides[f] @ joint @ sides[g].T)
            for own, table in ((f, corners), (g, corners.T)):
                both = np.add(*np.hsplit(table, 2)).max(axis=1, initial=-np.inf)
                best[own] = np.maximum(best[own], both - self.price)
        for f in paired:
            values[f] = np.add(*np.split(best[f], 2))

    def _worth(self, sums: Array) -> Array:
        return np.where(sums[-1] >= self.least, sums[:-1].max(axis=0), -np.inf)

    def _splits(self, feature: int, sums: Array) -> Array:
        """A line for each split, with 1 for the bins that go right. Bin 0 holds the gaps."""
        size = sums.shape[1]
        above = np.triu(np.ones((size, size)), 1)[:-1]
        if self.is_category[feature]:
            means = sums[1:-1] / sums[-1].clip(TINY)
            ranked = [above[:, np.argsort(np.argsort(each))] for each in means]
            return np.vstack([np.eye(size), *ranked])
        with_gaps = above[1:] + (np.arange(size) == 0)
        return np.vstack([above, with_gaps]) if sums[-1, 0] else above[1:]


def _sums(cells: Array, terms: Array, size: int) -> Array:
    return np.array([np.bincount(cells, line, size) for line in terms])


def _spread(sums: Array) -> float:
    """How much the gains differ between a feature's bins."""
    gains, weight = sums[:-1], sums[-1].clip(TINY)
    centred = gains - np.outer(gains.sum(axis=1), weight / weight.sum())
    return float((centred**2 / weight).sum())
