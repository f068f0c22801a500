"""Compiled loops over rows. Bins are (features, n), and a term is a product of two shapes."""

from __future__ import annotations

import numpy as np
from numba import types, uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import fitted, kernel


@kernel("void(u1[:, ::1], i8, i8[::1], f4[:, ::1], f4[:, :, ::1])")
def add_histograms(bins: Array, first: int, features: Array, terms: Array, out: Array) -> None:
    """Add the ``terms`` of the rows from ``first`` on to ``out`` (features, bins, channels)."""
    width = uint64(terms.shape[1])
    for place in range(len(features)):
        line, cells = bins[features[place], first:], out[place]
        for row in range(uint64(len(terms))):
            cell, own = cells[line[row]], terms[row]
            for channel in range(width):
                cell[channel] += own[channel]


@kernel("void(u1[:, ::1], i8, f4[:, ::1], i8[::1], i8[:, ::1], f4[:, ::1])")
def write_terms(
    bins: Array, first: int, table: Array, feature: Array, factors: Array, out: Array
) -> None:
    """Fill ``out`` (terms, rows) with each term's value in the rows from ``first`` on."""
    for term in range(len(factors)):
        a, b = factors[term, 0], factors[term, 1]
        values, line, own = table[a], bins[feature[a], first:], out[term]
        for row in range(uint64(len(own))):
            own[row] = values[line[row]]
        if b > 0:
            values, line = table[b], bins[feature[b], first:]
            for row in range(uint64(len(own))):
                own[row] *= values[line[row]]


@kernel(types.void(types.u1[:, ::1], fitted("i8", 2), fitted("f8", 3), types.f8[::1]))
def add_products(bins: Array, features: Array, tables: Array, out: Array) -> None:
    """Add to ``out`` the products of pairs of ``tables``, each read at its feature's bin."""
    for term in range(len(features)):
        first, second = tables[term, 0], tables[term, 1]
        a, b = bins[features[term, 0]], bins[features[term, 1]]
        for row in range(uint64(len(out))):
            out[row] += np.float64(first[a[row]]) * second[b[row]]
