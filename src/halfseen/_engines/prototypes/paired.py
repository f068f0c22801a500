"""Ridge fits of two targets whose coefficients may be correlated (coregionalisation).

Along each principal axis of the columns, the two targets' z-scores are a bivariate normal draw
plus unit noise. The fit is the posterior mean over a grid of its two sizes and its correlation, so
a target that is measured well lends its pattern to the other as far as the rows bear that out.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.objectives import Link
from halfseen._engines.prototypes.fitting import Prototypes
from halfseen._engines.prototypes.model import PrototypeModel
from halfseen._parallel.partitions import add_up, split_rows

# Each target's signal over its noise, in variance, along the leading axis.
_SIZES = np.geomspace(0.3, 30_000, 11)
# From opposed to alike. At 1 itself, no rows could overrule the other target.
_CORRELATIONS = (-0.97, -0.7, 0.0, 0.7, 0.97)
_GRID = np.array(list(product(_SIZES, _SIZES, _CORRELATIONS))).T[:, :, None]
# Axes with less than this share of the leading one's information are only rounding.
_LEAST_AXIS = 1e-5


def fit_paired(
    prototypes: Prototypes, errors: Array, weight: Array, noise: Array, folds: Array
) -> tuple[list[PrototypeModel], Array]:
    """A model of each target about its mean, and their (2, n) values out of fold.

    ``errors`` (2, n) is the weight times each target's distance from its mean, and ``noise`` (2,)
    is their variance for a weight of 1. Each fold chooses its own sizes and correlation.
    """
    columns, n_folds = prototypes.columns.dense, int(folds.max()) + 1
    centre = weight @ columns / weight.sum()

    def sums(rows: slice) -> tuple[Array, Array]:
        centred, is_in = columns[rows] - centre, folds[rows] == np.arange(n_folds)[:, None]
        scores = (is_in[:, None] * errors[:, rows]).reshape(2 * n_folds, -1) @ centred
        centred *= np.sqrt(weight[rows, None])
        return centred.T @ centred, scores.reshape(n_folds, 2, -1)

    information, by_fold = add_up(sums, split_rows(*columns.shape))
    values, axes = np.linalg.eigh(information)
    is_kept = values > max(_LEAST_AXIS * values[-1], 1e-12 * weight.sum())
    axes, relative = axes[:, is_kept] / np.sqrt(values[is_kept]), values[is_kept] / values[-1]
    unit = np.sqrt(noise)[:, None]
    z = by_fold @ axes / unit
    whole = unit * _posterior_means(z.sum(axis=0)[None], relative, 1.0)[0] @ axes.T
    without = unit * _posterior_means(z.sum(axis=0) - z, relative, 1 - 1 / n_folds) @ axes.T
    values = columns @ without.reshape(2 * n_folds, -1).T - (without @ centre).ravel()
    models = [
        PrototypeModel(
            prototypes.space,
            prototypes.centres,
            np.append(-centre @ each, prototypes.mixing @ each),
            Link.IDENTITY,
        )
        for each in whole
    ]
    return models, values.reshape(-1, n_folds, 2)[np.arange(len(folds)), folds].T


def _posterior_means(scores: Array, relative: Array, share: float) -> Array:
    """The coefficients for (fits, 2, axes) scores, each summed over this share of the rows."""
    z, (first, second) = scores / np.sqrt(share), share * relative * _GRID[:2]
    covariance = _GRID[2] * np.sqrt(first * second)
    determinant = (1 + first) * (1 + second) - covariance**2
    # The entries of the inverse of the z-scores' covariance.
    a, b, c = (1 + second) / determinant, (1 + first) / determinant, -covariance / determinant
    squares = z[:, 0] ** 2 @ a.T + z[:, 1] ** 2 @ b.T + 2 * (z[:, 0] * z[:, 1]) @ c.T
    deviance = squares + np.log(determinant).sum(axis=1)
    chance = np.exp((deviance.min(axis=1, keepdims=True) - deviance) / 2)
    a, b, c = (chance @ each / chance.sum(axis=1, keepdims=True) for each in (a, b, c))
    noise = np.stack([a * z[:, 0] + c * z[:, 1], c * z[:, 0] + b * z[:, 1]], axis=1)
    return (z - noise) / np.sqrt(share)
