"""Compiled loops over rows. Bins are (features, n), and a term is a product of two shapes."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from halfseen._base.arrays import Array
from halfseen._engines.terms.screening import N_PARENTS
from halfseen._engines.trees.kernels import fitted, kernel

_CHANNELS = 3 * N_PARENTS


@intrinsic
def _add_channels(_: Any, sums: Any, cell: Any, terms: Any, row: Any) -> Any:
    """Add a row's channels to a cell's as one vector, which Numba has no words for."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: int) -> Any:
            held = context.make_array(signature.args[array])(context, builder, arguments[array])
            offset = builder.mul(arguments[array + 1], ir.IntType(64)(_CHANNELS))
            vector = ir.VectorType(ir.FloatType(), _CHANNELS)
            return builder.bitcast(builder.gep(held.data, [offset]), vector.as_pointer())

        total = builder.fadd(*(builder.load(address(array), align=4) for array in (0, 2)))
        builder.store(total, address(0), align=4)

    return types.void(sums, types.uint64, terms, types.uint64), generate


@kernel(
    "void(u1[:, ::1], u8, u8[::1], f4[:, ::1], f4[::1], f4[::1], f4[:, :, ::1], f4[:, :, :, ::1])"
)
def add_histograms(
    bins: Array,
    first: int,
    features: Array,
    parents: Array,
    score: Array,
    information: Array,
    terms: Array,
    out: Array,
) -> None:
    """Add the rows from ``first`` on to ``out`` (features, bins, 3, parents).

    ``parents`` holds their values, (parents, rows), and ``terms`` is room for the rows' channels.
    """
    n_rows, n_bins = uint64(len(score)), uint64(out.shape[1])
    for row in range(n_rows):
        for parent in range(uint64(len(parents))):
            value = parents[parent, row]
            terms[row, 0, parent] = value * score[row]
            terms[row, 1, parent] = value * information[row]
            terms[row, 2, parent] = value * terms[row, 1, parent]
    for place in range(uint64(len(features))):
        feature = features[place]
        for row in range(n_rows):
            _add_channels(out, place * n_bins + bins[feature, first + row], terms, row)


@kernel("void(u1[:, ::1], u8, f4[:, ::1], i8[::1], i8[:, ::1], f4[:, ::1])")
def write_terms(
    bins: Array, first: int, table: Array, feature: Array, factors: Array, out: Array
) -> None:
    """Fill ``out`` (terms, rows) with each term's value in the rows from ``first`` on."""
    for term in range(uint64(len(factors))):
        a, b = uint64(factors[term, 0]), uint64(factors[term, 1])
        of_a, of_b = uint64(feature[a]), uint64(feature[b])
        if b:
            for row in range(uint64(out.shape[1])):
                at = first + row
                out[term, row] = table[a, bins[of_a, at]] * table[b, bins[of_b, at]]
        else:
            for row in range(uint64(out.shape[1])):
                out[term, row] = table[a, bins[of_a, first + row]]


@kernel(types.void(types.u1[:, ::1], fitted("i8", 2), fitted("f8", 3), types.f8[::1]))
def add_products(bins: Array, features: Array, tables: Array, out: Array) -> None:
    """Add to ``out`` the products of pairs of ``tables``, each read at its feature's bin."""
    for term in range(uint64(len(features))):
        a, b = uint64(features[term, 0]), uint64(features[term, 1])
        for row in range(uint64(len(out))):
            out[row] += tables[term, 0, bins[a, row]] * tables[term, 1, bins[b, row]]
