"""The part of a model's predictions that is owed to each feature alone.

The predictions are regressed on curves and products of the features, with and without each.
That takes one matrix product, where leaving each out of the model would take a fit.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import scipy

from halfseen._base.arrays import TINY, Array
from halfseen._data.design import NUMBER, RAMP, Design

# These bound the work to about a tenth of a second, and leave several rows for each column.
_MOST_COLUMNS, _ROWS_PER_COLUMN, _MOST_SCREENED = 300, 4, 200
_MOST_LEVELS, _MOST_PAIRED = 50, 12
_BENDS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # the ranks at which a number's line may turn
_RIDGE = 1e-8  # keeps the inverse finite where features repeat each other


def unique_parts(design: Design, targets: Array, weight: Array) -> Iterator[tuple[int, Array]]:
    """For the features that matter most: the position, and the (n, targets) fit lost without it.

    ``weight`` sums to 1, and the last target counts as much as the others together.
    """
    targets = targets - weight @ targets
    scaled = targets / np.sqrt(weight @ targets**2).clip(TINY)
    room = min(_MOST_COLUMNS, len(design) // _ROWS_PER_COLUMN)
    blocks = {
        position: _orthonormal(_columns(design.of_features([position])), weight)
        for position in _screened(design, scaled, weight)
    }

    def relevance(position: int) -> float:
        explained = np.square((weight[:, None] * scaled).T @ blocks[position]).sum(axis=1)
        return float(explained[:-1].mean() * explained[-1])

    chosen: dict[tuple[int, ...], Array] = {}
    for position in sorted(blocks, key=relevance, reverse=True):
        if 0 < (width := blocks[position].shape[1]) <= room or (width and not chosen):
            chosen[position,], room = blocks[position], room - width
    features = [position for (position,) in chosen]
    for pair in list(combinations(features[:_MOST_PAIRED], 2))[: max(room, 0)]:
        product = blocks[pair[0]][:, :1] * blocks[pair[1]][:, :1]
        chosen[pair] = _orthonormal(product, weight)
    if not chosen:
        return
    basis = np.hstack(list(chosen.values()))
    owners = [owner for owner, block in chosen.items() for _ in block.T]
    inverse = np.linalg.inv(basis.T @ (weight[:, None] * basis) + _RIDGE * np.eye(len(owners)))
    slopes = inverse @ (basis.T @ (weight[:, None] * targets))
    for position in features:
        own = np.flatnonzero([position in owner for owner in owners])
        change = inverse[:, own] @ np.linalg.solve(inverse[np.ix_(own, own)], slopes[own])
        # By chance, each of the other columns takes over a row's worth of the feature's part.
        yield position, basis @ change / np.sqrt(1 - (len(owners) - len(own)) / len(design))


def _screened(design: Design, targets: Array, weight: Array) -> list[int]:
    """The features that vary; of very many, those whose lines go most with the targets."""
    layout = design.layout
    slopes = np.abs([design.products(weight * target)[1:] for target in targets.T])
    strength = slopes[:-1].sum(axis=0) * slopes[-1] / np.square(layout.spread).clip(TINY)
    ranked = [layout.source[j] for j in np.argsort(-strength, kind="stable") if layout.spread[j]]
    return list(map(int, dict.fromkeys(ranked)))[:_MOST_SCREENED]


def _columns(design: Design) -> Array:
    """One feature's line and bends, and its commonest levels."""
    role, parts = design.layout.role, []
    if NUMBER in role:
        numbers = design.numbers()[:, 0].astype(float)
        ranks = scipy.stats.rankdata(numbers) / len(numbers)
        parts += [numbers - numbers.mean(), ranks, *np.maximum(ranks - _BENDS[:, None], 0)]
    if not np.isin(role, [NUMBER, RAMP]).all():
        marks = (design.marks() != 0).tocsc()
        commonest = np.argsort(-np.diff(marks.indptr), kind="stable")[:_MOST_LEVELS]
        parts += list(marks[:, commonest].toarray().T)
    return np.column_stack(parts).astype(float)


def _orthonormal(columns: Array, weight: Array) -> Array:
    """Centred columns with the same span, the first of them first."""
    kept: list[Array] = []
    for column in columns.T:
        size, left = weight @ column**2, column - weight @ column
        for earlier in kept:
            left -= (weight @ (left * earlier)) * earlier
        if (spread := weight @ left**2) > 1e-10 * size:
            kept.append(left / np.sqrt(spread))
    return np.column_stack([columns[:, :0], *kept])
