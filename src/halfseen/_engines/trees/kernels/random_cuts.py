"""Growing one extremely randomised tree (Geurts, Ernst and Wehenkel 2006) from rows in memory.

Deep trees have few rows in most nodes, so each node reads only the features that it tries.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types, uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import fitted, inlined, kernel
from halfseen._engines.trees.kernels.machine import add_one, lowest_bit

_signed: Any = np.int64


@inlined
def _below(state: Array, count: int) -> int:
    """A random whole number under ``count``."""
    state[0] = state[0] * uint64(6364136223846793005) + uint64(1442695040888963407)
    return _signed(((state[0] >> uint64(32)) * uint64(count)) >> uint64(32))


@inlined
def _goes_right(mask: Any, value: Any) -> Any:
    return (mask >> uint64(value)) & uint64(1)


@inlined
def _random_cut(
    cells: Array, order: Array, present: int, total: Any, least: int, state: Array
) -> tuple[float, Any]:
    """One of the cuts of ``order[:present]`` that leave both sides large enough: gain and mask."""
    first, stop, count = 0, 0, 0.0
    for place in range(present - 1):
        count += cells[order[place], 2]
        first += count < least
        stop += total[2] - count >= least
    if first >= stop:
        return -1.0, uint64(0)
    last, mask, target, weight = first + _below(state, stop - first), uint64(0), 0.0, 0.0
    for place in range(last + 1):
        target, weight = target + cells[order[place], 0], weight + cells[order[place], 1]
        mask |= uint64(1) << uint64(order[place])
    if min(weight, total[1] - weight) <= 1e-9 * total[1]:
        return 0.0, uint64(0)
    excess = target - weight * total[0] / total[1]
    return excess * excess * total[1] / (weight * (total[1] - weight)), ~mask


@inlined
def _has_people(rows: Array, people: Array, seen: Array, mark: int, fewest: int) -> bool:
    for row in rows:
        fewest -= seen[people[row]] != mark
        seen[people[row]] = mark
        if fewest == 0:
            return True
    return False


@kernel(
    types.Tuple((types.i8[::1], types.i8[::1], types.u8[::1], types.f8[:, ::1], types.i8))(
        *map(fitted, ("u1", "b1", "f8", "i8"), (2, 1, 2, 1)),
        types.i8[::1],
        *[types.i8] * 5,
        types.f8,
        types.u8,
        types.f8[::1],
    ),
    allocates=True,
)
def grow_randomly(
    bins: Array,
    is_category: Array,
    terms: Array,
    people: Array,
    rows: Array,
    n_seen: int,
    n_tried: int,
    least: int,
    fewest_people: int,
    max_depth: int,
    smoothing: float,
    seed: int,
    unseen: Array,
) -> tuple[Array, Array, Array, Array, int]:
    """Grow on ``rows[:n_seen]``, and write the other rows' values into ``unseen``.

    ``terms`` (n, 2) holds each row's weighted target and its weight. Returns the nodes' features,
    left children, masks, and (value, gain), and the tree's depth.
    """
    room = 2 * (n_seen // least) + 1
    # Each further kind of array, or way of making one, would add to the time of compiling.
    feature, left, seen = (
        np.zeros(room, np.int64),
        np.zeros(room, np.int64),
        np.zeros(len(people), np.int64),
    )
    order, features = np.zeros(64, np.int64), np.zeros(len(bins), np.int64)
    spans, spare = np.zeros((room, 3), np.int64), np.zeros(n_seen, np.int64)
    masks, state = np.zeros(room, np.uint64), np.zeros(1, np.uint64)
    figures, cells, own_terms = np.zeros((room, 2)), np.zeros((64, 4)), np.zeros((n_seen, 4))
    for place in range(len(features)):
        features[place] = place
    state[0], spans[0, 1], n_nodes, node = seed, n_seen, 1, -1
    while (node := node + 1) < n_nodes:
        start, stop, depth, left[node] = spans[node, 0], spans[node, 1], spans[node, 2], node
        own, target, weight, size = rows[start:stop], 0.0, 0.0, 0.0
        for at in range(uint64(len(own))):  # side by side, as each try reads them again
            amount, heft = terms[uint64(own[at]), 0], terms[uint64(own[at]), 1]
            own_terms[at, 0], own_terms[at, 1], own_terms[at, 2] = amount, heft, 1
            target, weight, size = target + amount, weight + heft, size + abs(amount)
        pull = smoothing if node else 0.0  # towards the parent's value, which the node starts with
        figures[node, 0] = (target + pull * figures[node, 0]) / max(weight + pull, 1e-300)
        if len(own) < 2 * least or depth == max_depth or size == 0:
            continue
        best, best_mask, best_feature, tried = 0.0, uint64(0), 0, 0
        for turn in range(len(features)):
            other = turn + _below(state, len(features) - turn)
            features[turn], features[other] = features[other], features[turn]
            column, is_present = bins[features[turn]], uint64(0)
            for at in range(uint64(len(own))):
                is_present |= uint64(1) << uint64(column[uint64(own[at])])
                add_one(cells, 0, 0, column, own[at], own_terms, at)
            present, rest = 0, is_present
            while rest:
                order[present] = lowest_bit(rest)
                present, rest = present + 1, rest & (rest - uint64(1))
            is_ordered = not is_category[features[turn]]
            for place in range(0 if is_ordered else present - 1):
                other = place + _below(state, present - place)
                order[place], order[other] = order[other], order[place]
            if is_ordered and order[0] == 0 and _below(state, 2):  # gaps go to either side
                for place in range(present - 1):
                    order[place], order[place + 1] = order[place + 1], 0
            total = (target, weight, float(len(own)))
            gain, mask = _random_cut(cells, order, present, total, least, state)
            for place in range(present):
                own_bin = order[place]
                cells[own_bin, 0] = cells[own_bin, 1] = cells[own_bin, 2] = 0
            if gain > best:
                if is_ordered:  # bins that the node never saw go with their neighbours
                    on_left = ~mask & ~uint64(1)
                    for shift in (1, 2, 4, 8, 16, 32):
                        on_left |= on_left >> uint64(shift)
                    mask &= ~(on_left & ~(is_present & uint64(1)))
                best, best_mask, best_feature = gain, mask, features[turn]
            tried += gain >= 0
            if tried == n_tried:
                break
        if best <= 1e-12 * size * size / max(weight, 1e-300):
            continue
        column, n_left, n_right = bins[best_feature], 0, 0
        for at in range(uint64(len(own))):
            row = own[at]
            side = _signed(_goes_right(best_mask, column[uint64(row)]))
            own[uint64(n_left)], spare[uint64(n_right)] = row, row
            n_left, n_right = n_left + 1 - side, n_right + side
        for place in range(n_right):
            own[n_left + place] = spare[place]
        if not (
            _has_people(own[:n_left], people, seen, 2 * node + 1, fewest_people)
            and _has_people(own[n_left:], people, seen, 2 * node + 2, fewest_people)
        ):
            continue
        feature[node], left[node], masks[node] = best_feature, n_nodes, best_mask
        figures[node, 1] = best
        for low, high in ((start, start + n_left), (start + n_left, stop)):
            spans[n_nodes, 0], spans[n_nodes, 1], spans[n_nodes, 2] = low, high, depth + 1
            figures[n_nodes, 0] = figures[node, 0]
            n_nodes += 1
    # Level by level, so that no row waits for another's steps.
    others = rows[n_seen:]
    for first in range(0, len(others), len(order)):
        some, is_moving = others[first : first + len(order)], True
        for at in range(len(some)):
            order[at] = 0
        while is_moving:
            is_moving = False
            for at in range(uint64(len(some))):
                here = uint64(order[at])
                own_value = bins[uint64(feature[here]), uint64(some[at])]
                order[at] = left[here] + _signed(_goes_right(masks[here], own_value))
                is_moving |= masks[here] != 0
        for at in range(len(some)):
            unseen[some[at]] = figures[order[at], 0]
    depth = spans[n_nodes - 1, 2]
    return feature[:n_nodes], left[:n_nodes], masks[:n_nodes], figures[:n_nodes], depth
