"""Choosing, from histograms, the few terms that deserve a place in the sampler's pool.

A term's priority is roughly the logarithm of its posterior odds. The sampler charges each term
its prior among all possible ones, so leaving out the hopeless does not flatter the rest.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.shapes import Shapes
from halfseen._parallel.blocks import summed
from halfseen._parallel.partitions import add_up

# One vector register holds a sum for each parent.
N_PARENTS = 8
_SHAPES_PER_VIEW = 2
# So many shapes are screened at once, since their arrays then stay in cache.
_SHAPES_AT_ONCE = 1000
# Shares of a shape's own information and of its view's, which keep rounding from passing for gain.
_OWN_RIDGE, _VIEW_RIDGE = 0.01, 1e-6


@summed
def histograms(
    basis: Basis,
    features: Array,
    parents: Array,
    score: Array,
    information: Array,
) -> Array:
    """Sums by bin, (3, features, bins, parents), for each parent shape p.

    They are those of the score times p, and of the information times p and times p squared.
    """
    from halfseen._engines.terms.kernels import add_histograms

    if (distinct := basis.distinct) is not None:
        basis, score, information = distinct.basis, distinct.sums(score), distinct.sums(information)
    factors, lines = np.column_stack([parents, 0 * parents]), features.astype(np.uint64)

    def sums(rows: slice) -> tuple[Array]:
        values = basis.values(factors, rows)
        terms = np.zeros((values.shape[1], 3, N_PARENTS), np.float32)
        out = np.zeros((len(features), basis.shapes.table.shape[1], 3, N_PARENTS), np.float32)
        by_row = score[rows], information[rows]
        add_histograms(basis.bins, rows.start, lines, values, *by_row, terms, out)
        return (out,)

    return add_up(sums, basis.parts)[0][..., : len(parents)].astype(float).transpose(2, 0, 1, 3)


def promising_terms(
    shapes: Shapes, features: Array, parents: Array, sums: Array, fitted: TermSum
) -> tuple[Array, Array]:
    """The best shapes of each feature under each parent, (terms, 2), and half their squared z.

    ``parents[0]`` is the constant, and ``fitted`` is the margin so far.
    """
    own, place = np.zeros(sums.shape[1:3]), np.searchsorted(features, fitted.features[:, 0])
    is_own = fitted.features[:, 0] == fitted.features[:, 1]
    own[place[is_own]] = fitted.tables[is_own, 0]
    score, square, parent = _views(shapes, parents, sums, own)
    square = square.clip(0)
    total = square.sum(axis=1, keepdims=True) + 1e-300
    score = score - square * score.sum(axis=1, keepdims=True) / total
    own -= (own * square[..., 0]).sum(axis=1, keepdims=True) / total[..., 0]
    own /= np.sqrt((own**2 * square[..., 0]).sum(axis=1, keepdims=True)) + 1e-300
    overlap = (own * square[..., 0])[..., None]
    stacked = np.concatenate([score, square, overlap], axis=-1, dtype=np.float32).swapaxes(1, 2)
    wholes, n_views = total.clip(1e-25).astype(np.float32).swapaxes(1, 2), len(parent)
    found = np.zeros((len(features), _SHAPES_PER_VIEW, n_views), int)
    gains, views = np.zeros(found.shape), np.arange(n_views)
    for lines, picks in _batches(shapes, features):
        table, whole, sums = shapes.table[picks].swapaxes(1, 2), wholes[lines], stacked[lines]
        # All are (features, views, shapes), which gives the loops below their longest runs.
        products, raw = np.square(sums @ table), sums[:, n_views:-1] @ np.square(table)
        information = raw - products[:, n_views:-1] / whole
        information[:, 0] -= products[:, -1]  # what the feature's own curve already holds
        np.maximum(information, 0, out=information)
        information += _OWN_RIDGE * raw
        information += _VIEW_RIDGE * whole
        gain = np.divide(0.5 * products[:, :n_views], information, out=information)
        rank = gain + np.log(shapes.prior[picks], dtype=np.float32)[:, None]
        # A negation alone would repeat its flag.
        is_negation = (shapes.opposite[picks] > 0) & (shapes.opposite[picks] < picks)
        rank[:, parent == 0] += np.where(is_negation, -np.inf, 0)[:, None]
        batch = np.arange(len(lines))[:, None]
        for turn in range(min(_SHAPES_PER_VIEW, picks.shape[1])):
            best = rank.argmax(axis=2)
            found[lines, turn], gains[lines, turn] = picks[batch, best], gain[batch, views, best]
            rank[batch, views, best] = -np.inf
    first, second = found.ravel(), np.broadcast_to(parent, found.shape).ravel()
    is_valid = (first > 0) & ((second == 0) | (shapes.feature[first] != shapes.feature[second]))
    return np.column_stack([first, second])[is_valid], gains.ravel()[is_valid]


def _batches(shapes: Shapes, features: Array) -> Iterator[tuple[Array, Array]]:
    """The places of features that have equally many shapes, and those, (features, shapes)."""
    counts = np.diff(shapes.starts)[features]
    for count in np.unique(counts).tolist():
        alike, step = np.flatnonzero(counts == count), max(1, _SHAPES_AT_ONCE // count)
        for first in range(0, len(alike), step):
            lines = alike[first : first + step]
            yield lines, shapes.starts[features[lines], None] + np.arange(count)


def _views(shapes: Shapes, parents: Array, sums: Array, own: Array) -> list[Array]:
    """The scores and information by bin, (features, bins, views), and each view's parent."""
    score, linear, square = sums
    centre = linear[0].sum(axis=0) / square[0, :, 0].sum()
    plain, weight, negations = score[..., :1], square[..., :1], shapes.opposite[parents]
    is_flag, centred = negations > 0, square - 2 * centre * linear + centre**2 * weight
    views = [
        (score, square, parents),
        (plain - score[..., is_flag], weight - square[..., is_flag], negations[is_flag]),
        # In place of the feature's own curve, rather than beside it.
        (plain + weight * own[..., None], weight, parents[:1]),
        # The pure interaction, which is all that is left once both factors are in the model.
        ((score - centre * plain)[..., 1:], centred[..., 1:], parents[1:]),
    ]
    return [np.concatenate(each, axis=-1) for each in zip(*views, strict=True)]
