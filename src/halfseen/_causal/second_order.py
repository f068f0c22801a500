"""The bias from curves that are too faint for either nuisance model, and how it is removed.

A doubly robust estimate's bias is the covariance of its two models' errors. Adding to the outcome
regression each row's projection of the other rows' residuals on a fixed basis removes the part
that lies in that basis, and adds a variance of its size over n (Robins and others 2008).
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial.legendre import legvander

from halfseen._base.arrays import Array
from halfseen._base.ranks import ranks_within
from halfseen._data.design import Design
from halfseen._engines.objectives import Objective
from halfseen._parallel.blocks import Blocked

# With more rows, a curve that the models miss moves an estimate by under a fifth of its error.
_MOST_ROWS = 5000
# With more columns, the projection would be shrunk to next to nothing, or take too long.
_WIDEST = 100
# Polynomials of this degree in a rank follow a bowl, a wave or a band.
_DEGREE = 4
# Parameters for each row or group, to which the projection is shrunk so as to bound its noise.
_MOST_FREEDOM = 0.15


def is_small(design: Design) -> bool:
    is_held = not isinstance(design.dense, Blocked)
    return is_held and len(design) <= _MOST_ROWS and design.width <= _WIDEST


def projected(design: Design, residual: Objective, groups: Array | None) -> Array:
    """What the other rows' residuals, or other groups', say of each row's."""
    curves = [legvander(2 * ranks_within(each) - 1, _DEGREE)[:, 1:] for each in design.numbers().T]
    marks = [] if (found := design.marks()) is None else [found.toarray()]
    basis = np.hstack([np.ones((len(design), 1)), *curves, *marks])
    weight = residual.weight
    sizes, axes = np.linalg.eigh(basis.T @ (weight[:, None] * basis))
    # One row's worth of ridge tames what few rows show, and columns that repeat the others.
    ridged = sizes + residual.mean_weight()
    basis = basis @ (axes / np.sqrt(ridged))
    own = basis * (weight * residual.target)[:, None]
    total, n_units = own.sum(axis=0), np.count_nonzero(weight)
    if groups is not None:
        by_group = np.zeros((groups.max() + 1, own.shape[1]))
        np.add.at(by_group, groups, own)
        own, n_units = by_group[groups], np.count_nonzero(np.bincount(groups, weight))
    share = min(_MOST_FREEDOM * n_units / np.sum(sizes / ridged), 1.0)
    return share * np.einsum("ij,ij->i", basis, total - own)
