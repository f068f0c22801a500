"""Loops over rows and finished trees: prediction, and sums by leaf.

A tree is three arrays by node: ``feature``; ``left``, the left child, whose sibling comes next;
and ``mask``, whose bit for a bin is set if that bin goes right. A leaf is its own left child and
has an empty mask, so rows can go on stepping without a test.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types, uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import fitted, inlined, kernel

_PREDICTION_BLOCK = 512


@inlined
def _child(bins: Array, row: Any, node: Any, feature: Array, left: Array, mask: Array) -> Any:
    value = uint64(bins[row, feature[node]])
    goes_right = (mask[node, value >> uint64(6)] >> (value & uint64(63))) & uint64(1)
    return uint64(left[node]) + goes_right


@inlined
def _narrow_child(
    cells: Array, row: Any, node: Any, feature: Array, left: Array, mask: Array
) -> Any:
    """The same in a prediction block, for masks of one word."""
    value = uint64(cells[uint64(feature[node]) * uint64(_PREDICTION_BLOCK) + row])
    return uint64(left[node]) + ((mask[node] >> (value & uint64(63))) & uint64(1))


@kernel(
    types.void(
        types.u1[:, ::1],
        *map(fitted, ("u4", "u4", "u8", "f8", "u4", "u4"), (1, 1, 2, 1, 1, 1)),
        types.f8[:, ::1],
    ),
    allocates=True,
)
def add_leaves(
    bins: Array,
    feature: Array,
    left: Array,
    mask: Array,
    value: Array,
    roots: Array,
    depths: Array,
    out: Array,
) -> None:
    """Add each tree's value for each row to ``out``, which has one line, or one for each tree."""
    # By feature and then row, at a fixed distance: each step then needs the least arithmetic.
    block, words = np.empty((bins.shape[1], _PREDICTION_BLOCK), np.uint8), mask.reshape(-1)
    cells, node = block.reshape(-1), np.empty(_PREDICTION_BLOCK, np.uint32)
    for first in range(0, len(bins), _PREDICTION_BLOCK):
        count = uint64(min(_PREDICTION_BLOCK, len(bins) - first))
        for row in range(count):
            for column in range(uint64(bins.shape[1])):
                block[column, row] = bins[uint64(first) + row, column]
        for tree in range(len(roots)):
            root, line = uint64(roots[tree]), out[tree % len(out), first:]
            if mask.shape[1] == 1 and depths[tree] >= 2:
                for row in range(count):
                    node[row] = _narrow_child(cells, row, root, feature, left, words)
                for _ in range(2, depths[tree]):
                    for row in range(count):
                        node[row] = _narrow_child(cells, row, node[row], feature, left, words)
                for row in range(count):
                    line[row] += value[_narrow_child(cells, row, node[row], feature, left, words)]
                continue
            node[:count] = root
            for _ in range(depths[tree]):
                for row in range(count):
                    node[row] = _child(bins, uint64(first) + row, node[row], feature, left, mask)
            for row in range(count):
                line[row] += value[node[row]]


@kernel("void(u2[::1], f8[::1], f8[::1])")
def add_values(node: Array, value: Array, out: Array) -> None:
    for row in range(uint64(len(node))):
        out[row] += value[node[row]]


@kernel("f8[:, ::1](u2[::1], f4[:, ::1], u1[::1], i8)", allocates=True)
def sum_by_node(node: Array, terms: Array, is_active: Array, n_nodes: int) -> Array:
    """The active rows' terms, summed in each node."""
    sums = np.zeros((n_nodes, 4))
    for row in range(uint64(len(node))):
        for channel in range(4):
            sums[node[row], channel] += terms[row, channel] * is_active[row]
    return sums


@kernel("UniTuple(f8, 2)(f8[::1], f8[::1], f8, f4[:, ::1])")
def pack_gradients(gradient: Array, root: Array, scale: float, terms: Array) -> tuple[float, float]:
    """Write each row's scaled gradient and curvature, and its count, as its terms.

    Returns the sums of the squared gradient and of the curvature.
    """
    squares = curvatures = 0.0
    for row in range(uint64(len(gradient))):
        slope, curvature = scale * gradient[row], scale * root[row] * root[row]
        terms[row, 0], terms[row, 1], terms[row, 2] = slope, curvature, 1
        squares, curvatures = squares + slope * slope, curvatures + curvature
    return squares, curvatures


@kernel(types.UniTuple(types.f8, 2)(*[fitted("f8", 1, "A")] * 3, types.f8, types.f4[:, ::1]))
def pack_log_loss(
    chance: Array, target: Array, weight: Array, scale: float, terms: Array
) -> tuple[float, float]:
    """The same for the log loss, from each row's predicted chance."""
    squares = curvatures = 0.0
    for row in range(uint64(len(chance))):
        own, p = scale * weight[row], chance[row]
        slope, curvature = own * (p - target[row]), abs(own) * p * (1 - p)
        terms[row, 0], terms[row, 1], terms[row, 2] = slope, curvature, 1
        squares, curvatures = squares + slope * slope, curvatures + curvature
    return squares, curvatures


@kernel("void(u2[::1], f8[::1], f4[:, ::1])")
def shift_gradients(node: Array, value: Array, terms: Array) -> None:
    """For a quadratic loss, the gradients once each row's margin has moved by its leaf's value."""
    for row in range(uint64(len(node))):
        terms[row, 0] += terms[row, 1] * value[node[row]]


@kernel("f8(f4[:, ::1], i8[::1])")
def quadratic_loss(terms: Array, rows: Array) -> float:
    total = 0.0
    for row in rows:
        total += np.float64(terms[row, 0]) ** 2 / max(terms[row, 1], 1e-30)
    return total


@kernel("f8[::1](u4[::1], f8[:, ::1], f8)", allocates=True)
def node_effects(left: Array, sums: Array, least: float) -> Array:
    """Each node's effect, from the leaves' ``sums``; its parent's where an arm is too light."""
    for node in range(len(left) - 1, -1, -1):
        if left[node] != node:
            for channel in range(4):
                sums[node, channel] = sums[left[node], channel] + sums[left[node] + 1, channel]
    effects = np.full(len(left), np.nan)
    for node in range(len(left)):
        own = sums[node]
        if min(own[0], own[2]) >= (least if node > 0 else 1e-12):
            effects[node] = own[1] / own[0] - own[3] / own[2]
        if left[node] != node:
            effects[left[node]] = effects[left[node] + 1] = effects[node]
    return effects
