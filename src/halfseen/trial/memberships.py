"""Soft k-means memberships: features for the kinds of people that real tables fall into."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from halfseen.arrays import Array
from halfseen.blocks import Blocked
from halfseen.folds import spread_rows
from halfseen.linear.design import Design, plain_design

# Clusterings at several scales, since the number of kinds is unknown.
_SIZES = (8, 16, 32, 64)
# The centres need only cover the rows, so a few of Lloyd's steps on a sample are enough.
_STEPS, _SAMPLE_ROWS = 4, 4000
# A centre one typical squared distance farther than the nearest gets about a fifth of its weight.
_SHARPNESS = 1.5
# Memberships take a kilobyte a row, and with more rows than these trees do their work.
_ROWS, _WIDEST = range(300, 100_000), 500
# A typical feature's squared correlations with the others must add up to this.
_LEAST_SHARED = 0.5


@dataclass(frozen=True)
class Memberships:
    """For each clustering, its centres in standard units and the typical squared distance."""

    clusterings: list[tuple[Array, float]]

    @classmethod
    def of(cls, design: Design, random: np.random.Generator) -> Memberships:
        points, clusterings = _sample(design), []
        for size in _SIZES:
            centres = points[random.permutation(len(points))[:size]]
            for _ in range(_STEPS):
                is_in = (
                    _distances(points, centres).argmin(axis=1) == np.arange(len(centres))[:, None]
                )
                is_in = is_in[is_in.any(axis=1)]
                centres = is_in @ points / is_in.sum(axis=1, keepdims=True)
            nearest = _distances(points, centres).min(axis=1)
            # Where most rows repeat, the median is only rounding.
            clusterings.append((centres, max(float(np.median(nearest)), 1e-6)))
        return cls(clusterings)

    def design(self, design: Design) -> Design:
        """Each row's shares of the centres, which add up to 1 in each clustering."""
        columns = []
        for rows in design.partitions():
            points, shares = _points(design.take(rows)), []
            for centres, typical in self.clusterings:
                distances = _distances(points, centres)
                near = np.exp(_SHARPNESS / typical * (distances.min(axis=1)[:, None] - distances))
                shares.append(near / near.sum(axis=1, keepdims=True))
            columns.append(np.hstack(shares))
        return plain_design(np.vstack(columns))


def may_cluster(design: Design) -> bool:
    """Whether the features move together, as they do where people come in kinds."""
    if isinstance(design.dense, Blocked) or len(design) not in _ROWS or design.width > _WIDEST:
        return False
    points = _sample(design)
    squares = np.square(points.T @ points)
    own = np.trace(squares)
    by_chance = np.sqrt(squares.diagonal()).sum() ** 2 / len(points)
    return bool(squares.sum() - own - by_chance > _LEAST_SHARED * own)


def _sample(design: Design) -> Array:
    return _points(design.take(spread_rows(len(design), min(len(design), _SAMPLE_ROWS))))


def _points(design: Design) -> Array:
    scaled: Any = design.scaled()
    scaled = scaled.toarray() if sparse.issparse(scaled) else scaled
    return scaled - design.layout.centre * design.layout.scale


def _distances(points: Array, centres: Array) -> Array:
    """Squared, (points, centres)."""
    own = np.einsum("ij,ij->i", points, points)
    return own[:, None] + np.square(centres).sum(axis=1) - 2 * points @ centres.T
