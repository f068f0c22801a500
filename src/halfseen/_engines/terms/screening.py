"""Choosing, from histograms, the few terms that deserve a place in the sampler's pool.

A term's priority is roughly the logarithm of its posterior odds. The sampler charges each term
its prior among all possible ones, so leaving out the hopeless does not flatter the rest.
"""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.shapes import Shapes
from halfseen._parallel.blocks import summed
from halfseen._parallel.partitions import add_up

_SHAPES_PER_VIEW = 2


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

    factors, n_bins = np.column_stack([parents, 0 * parents]), basis.shapes.table.shape[1]
    width = -(-3 * len(parents) // 8) * 8  # whole vector registers

    def sums(rows: slice) -> tuple[Array]:
        values = basis.values(factors, rows)
        terms = np.zeros((width, values.shape[1]), np.float32)
        first, second, third = np.split(terms[: 3 * len(parents)], 3)
        np.multiply(values, score[rows], out=first)
        np.multiply(values, information[rows], out=second)
        np.multiply(values, second, out=third)
        out = np.zeros((len(features), n_bins, width), np.float32)
        add_histograms(basis.bins, rows.start, features, np.ascontiguousarray(terms.T), out)
        return (out,)

    total = add_up(sums, basis.parts)[0][:, :, : 3 * len(parents)].astype(float)
    return total.reshape(len(features), n_bins, 3, len(parents)).transpose(2, 0, 1, 3)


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
    stacked = np.concatenate([score, square, overlap], axis=-1).astype(np.float32)
    n_views, found, gains = len(parent), [], []
    views, alone = np.arange(n_views), parent == 0
    for line, feature in enumerate(features.tolist()):
        span = slice(*shapes.starts[feature : feature + 2].tolist())
        table, whole = shapes.table[span], total[line].T
        # By view and then shape, which gives the loops below their longest runs.
        products = np.square((table @ stacked[line]).T, order="C")
        raw = np.ascontiguousarray(((table * table) @ stacked[line, :, n_views:-1]).T)
        information = raw - products[n_views:-1] / whole
        information[0] -= products[-1]  # what the feature's own curve already holds
        np.maximum(information, 0, out=information)
        information += 0.01 * raw
        information += 1e-6 * whole
        gain = np.divide(0.5 * products[:n_views], information, out=information)
        rank = gain + np.log(shapes.prior[span])
        # A negation alone would repeat its flag. They are half of the flags, and come last.
        rank[alone, len(table) - np.count_nonzero(shapes.opposite[span]) // 2 :] = -np.inf
        for _ in range(min(_SHAPES_PER_VIEW, len(table))):
            best = views, rank.argmax(axis=1)
            found.append(span.start + best[1])
            gains.append(gain[best])
            rank[best] = -np.inf
    first, second = np.concatenate(found), np.tile(parent, len(found))
    is_valid = (second == 0) | (shapes.feature[first] != shapes.feature[second])
    return np.column_stack([first, second])[is_valid], np.concatenate(gains)[is_valid]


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
