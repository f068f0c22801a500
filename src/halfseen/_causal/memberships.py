"""Soft k-means memberships: features for the kinds of people that real tables fall into."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from halfseen._base.arrays import Array
from halfseen._base.folds import cross_fit, generator, spread_rows
from halfseen._data.design import Design, plain_design
from halfseen._engines.objectives import Objective
from halfseen._engines.prototypes.centres import Centres
from halfseen._engines.prototypes.model import nearness
from halfseen._parallel.blocks import Blocked
from halfseen.learners import LinearLearner

# Clusterings at several scales, since the number of kinds is unknown.
_SIZES = (8, 16, 32, 64)
_SAMPLE_ROWS = 4000  # place the centres; some sixty for each of the finest
# Memberships take a kilobyte a row, and with more rows than these trees do their work.
_ROWS, _WIDEST = range(300, 100_000), 500
# A typical feature's squared correlations with the others must add up to this.
_LEAST_SHARED = 0.5
# Two models that both shrink a pattern leave it in the estimate as bias, whereas one model's noise
# averages out. So the penalty that predicts best is divided by this; with no pattern it stays huge.
_UNDERSMOOTHING = 50


def by_memberships(
    design: Design, residual: Objective, groups: Array | None, folds: Array, seed: int
) -> Array:
    """What the rows' clusters say of their residuals, cross-fitted and undersmoothed."""
    columns = _memberships(design, generator(seed))

    def fit_predict(training: Array, held_out: Array) -> Array:
        seen, objective = columns.take(training), residual.take(training)
        best = LinearLearner().fit(seen, objective, None if groups is None else groups[training])
        loose = LinearLearner(float(best.penalty[1]) / _UNDERSMOOTHING).fit(seen, objective)
        return loose.margins(columns.take(held_out))

    return cross_fit(folds, fit_predict)


def may_cluster(design: Design) -> bool:
    """Whether the features move together, as they do where people come in kinds."""
    if isinstance(design.dense, Blocked) or len(design) not in _ROWS or design.width > _WIDEST:
        return False
    points = _sample(design)
    squares = np.square(points.T @ points)
    own = np.trace(squares)
    by_chance = np.sqrt(squares.diagonal()).sum() ** 2 / len(points)
    return bool(squares.sum() - own - by_chance > _LEAST_SHARED * own)


def _memberships(design: Design, random: np.random.Generator) -> Design:
    """Each row's shares of the centres, which add up to 1 in each clustering."""
    sample = _sample(design)
    centres = [Centres.of(sample, np.arange(len(sample)), size, True, random) for size in _SIZES]
    shares = [nearness(centres, _points(design.take(rows))) for rows in design.partitions()]
    return plain_design(np.vstack(shares))


def _sample(design: Design) -> Array:
    return _points(design.take(spread_rows(len(design), _SAMPLE_ROWS)))


def _points(design: Design) -> Array:
    scaled: Any = design.scaled()
    scaled = scaled.toarray() if sparse.issparse(scaled) else scaled
    return scaled - design.layout.centre * design.layout.scale
