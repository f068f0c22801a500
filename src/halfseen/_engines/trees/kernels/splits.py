"""Loops over summed histograms, which are all that a grower sees of the rows.

A histogram cell has four sums. For boosting they are the gradient, the curvature and the count.
For the uplift criteria they are the treated weight and outcome, then the control's.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import compiled, inlined
from halfseen._engines.trees.workspace import HAS_CURVATURES

GRADIENT, SQUARED, KL, CHI_SQUARED = range(4)
# A level's effect is ranked as if it had this many more rows of average effect.
_SMOOTHING_ROWS = 10.0
# Sorting levels by pure noise and cutting at the best place gains this much a level, in variances.
_NOISE_GAIN_PER_LEVEL = 2 / np.pi
_FEW_BINS = 8


@inlined
def _size(criterion: int, sums: Any) -> Any:
    """What the least leaf size applies to: the rows, or those of the smaller arm."""
    return sums[2] if criterion == GRADIENT else min(sums[0], sums[2])


@inlined
def _row_count(criterion: int, sums: Any) -> Any:
    return sums[2] if criterion == GRADIENT else sums[0] + sums[2]


@inlined
def _divergence(criterion: int, sums: Any) -> Any:
    """The rows times the divergence of the arms' rates, with Laplace's correction."""
    p, q = (sums[1] + 1) / (sums[0] + 2), (sums[3] + 1) / (sums[2] + 2)
    if criterion == KL:
        return (sums[0] + sums[2]) * (p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))
    return (sums[0] + sums[2]) * (p - q) ** 2 / (q * (1 - q))


@inlined
def _difference(a: Any, b: Any) -> Any:
    """The squared difference of two sides' effects over its variance for noise of 1, as a fraction.

    Dividing would take most of the search's time.
    """
    p, q = a[0] * a[2], b[0] * b[2]
    gap = (a[1] * a[2] - a[3] * a[0]) * q - (b[1] * b[2] - b[3] * b[0]) * p
    return gap * gap, p * q * ((a[0] + a[2]) * q + (b[0] + b[2]) * p)


@inlined
def _scan(
    cells: Array, first: int, stop: int, start: Any, total: Any, rule: Any, bar: float
) -> Any:
    """The best cut after one of ``cells[first:stop]``, with the sums ``start`` on the left.

    Returns its score, or 0 where none has a gain above ``bar``, and the last cell on the left.
    """
    criterion, least, ridge = int(rule[0]), rule[1], rule[2]
    (a, b, c, d), best, where = start, 0.0, np.int64(0)
    if criterion == GRADIENT:
        bar += total[0] ** 2 / (total[1] + ridge)
        best = bar
        for cell in range(uint64(first), uint64(stop)):
            a, b, c = a + cells[cell, 0], b + cells[cell, 1], c + cells[cell, 2]
            left, right = b + ridge, total[1] - b + ridge
            score = a * a * right + (total[0] - a) ** 2 * left  # over left * right
            if (
                score > best * left * right
                and min(c, total[2] - c) >= least
                and min(left, right) > 0
            ):
                best, where = score / (left * right), np.int64(cell)
        return best - bar, where
    for cell in range(uint64(first), uint64(stop)):
        a, b, c, d = a + cells[cell, 0], b + cells[cell, 1], c + cells[cell, 2], d + cells[cell, 3]
        left, right = (a, b, c, d), (total[0] - a, total[1] - b, total[2] - c, total[3] - d)
        if min(a, c) < least:
            continue
        if min(right[0], right[2]) < least:
            break
        above, below = _difference(left, right)
        if above <= (bar + best * (criterion == SQUARED)) * below:
            continue
        if criterion == SQUARED:
            score = above / below - bar
        else:
            score = _divergence(criterion, left) + _divergence(criterion, right)
        if score > best:
            best, where = score, np.int64(cell)
    return best, where


@inlined
def _sort_levels(cells: Array, count: int, total: Any, rule: Any, order: Array, keys: Array) -> int:
    """Put the levels present into ``order`` by their effect, and return how many they are."""
    present = 0
    for level in range(count):
        sums = cells[level]
        if _row_count(int(rule[0]), sums) < 1e-3:
            continue
        if rule[0] == GRADIENT:
            key = (sums[0] - sums[1] * total[0] / total[1]) / (
                sums[1] + _SMOOTHING_ROWS * total[1] / total[2]
            )
        else:
            key = (sums[1] - sums[0] * total[1] / total[0]) / (sums[0] + _SMOOTHING_ROWS)
            key -= (sums[3] - sums[2] * total[3] / total[2]) / (sums[2] + _SMOOTHING_ROWS)
        place = present
        while place > 0 and keys[place - 1] > key:
            keys[place], order[place] = keys[place - 1], order[place - 1]
            place -= 1
        keys[place], order[place] = key, level
        present += 1
    return present


@inlined  # a call would copy the whole workspace
def _split_feature(
    work: Any, cells: Array, column: int, node: int, share: int, to_beat: float
) -> float:
    """The best score of one feature. If it beats the others', also its mask and left sums."""
    rule, count, is_category = work.rule, work.n_bins[column], work.is_category[column]
    criterion, bar, noise = int(rule[0]), rule[3] * rule[4], rule[4]
    sums, order = work.sums[node], work.level_order[share]
    total, nothing = (sums[0], sums[1], sums[2], sums[3]), (0.0, 0.0, 0.0, 0.0)
    is_gap_left, has_gaps = True, _row_count(criterion, cells[0]) > 1e-3
    # A cut that cannot win is then never followed up, which keeps the branch predictable.
    lead = to_beat if criterion <= SQUARED else 0.0
    bar += lead
    if count <= _FEW_BINS:  # often nearly constant, and then no cut leaves enough rows
        most = 0.0
        for place in range(count):
            most = max(most, _row_count(criterion, cells[place]))
        if _row_count(criterion, total) - most < rule[1] - 0.5:
            return to_beat
    if is_category:
        ordered = work.level_cells[share]
        present = _sort_levels(cells, count, total, rule, order, work.level_keys[share])
        for place in range(present):
            for channel in range(4):
                ordered[place, channel] = cells[order[place], channel]
        bar += noise * _NOISE_GAIN_PER_LEVEL * max(present - 4, 0)
        score, last = _scan(ordered, 0, max(present - 1, 0), nothing, total, rule, bar)
    else:
        present = count
        score, last = _scan(cells, 0, count - 1, nothing, total, rule, bar)
        if has_gaps:  # bin 0 holds them, and may go to either side
            other, other_last = _scan(cells, 1, count - 1, nothing, total, rule, bar)
            if other > score:
                score, last, is_gap_left = other, other_last, False
    if score <= 0 or score + lead <= to_beat:
        return to_beat
    left_sums, mask = work.left_sums[node], work.mask[node]
    for channel in range(4):
        left_sums[channel] = 0
        for place in range(0 if is_gap_left else 1, last + 1):
            left_sums[channel] += cells[order[place] if is_category else place, channel]
    # Values that this node never saw follow the crowd.
    is_crowd_right = 2 * _row_count(criterion, left_sums) < _row_count(criterion, total)
    for word in range(len(mask)):
        mask[word] = ~uint64(0) if is_crowd_right else uint64(0)
    for place in range(0 if is_category or has_gaps else 1, present):
        value = order[place] if is_category else place
        bit = uint64(1) << uint64(value & 63)
        if place > last or (place == 0 and not is_gap_left):
            mask[value >> 6] |= bit
        else:
            mask[value >> 6] &= ~bit
    return score + lead


@inlined
def _unbundled(cells: Array, member: Array, values: Array, out: Array, n_bins: int) -> None:
    """A feature's histogram, from that of its bundle."""
    low, size, each, place = member[1], member[2], member[3], uint64(0)
    for own in range(uint64(n_bins)):
        a = b = c = d = np.float32(0)
        for _ in range(each if low <= own < low + size else 0):
            cell, place = cells[values[place]], place + uint64(1)
            a, b, c, d = a + cell[0], b + cell[1], c + cell[2], d + cell[3]
        out[own, 0], out[own, 1], out[own, 2], out[own, 3] = a, b, c, d


@inlined
def _route(member: Array, values: Array, mask: Array, route: Array) -> None:
    """For each value of the feature's byte, 1 if the mask sends it right."""
    low, each = member[1], max(member[3], 1)
    for place in range(member[2] * each if member[3] else len(route)):
        own = uint64(low + place // each if member[3] else place)
        goes_right = (mask[own >> uint64(6)] >> (own & uint64(63))) & uint64(1)
        route[values[place] if member[3] else place] = goes_right


@compiled
def _split_node(work: Any, cells: Array, node: int, share: int) -> bool:
    """Try a random choice of the features, and say whether any is worth a split."""
    n_features, rule, best = len(work.n_bins), work.rule, 0.0
    stride = len(cells) // work.bins.shape[1]
    state, wanted = work.seed[0] + uint64(node) * uint64(0x9E3779B97F4A7C15), rule[5]
    for column in range(n_features):
        if wanted < n_features - column:  # Knuth's selection sampling
            state = (state ^ (state >> uint64(29))) * uint64(0xBF58476D1CE4E5B9) + uint64(1)
            if (state >> uint64(11)) * 2.0**-53 * (n_features - column) >= wanted:
                continue
        wanted -= 1
        member = work.members[column]
        if member[2] == 1:
            continue
        own = cells[member[0] * stride :]
        if member[3]:
            _unbundled(own, member, work.values[column], work.own_cells[share], work.n_bins[column])
            own = work.own_cells[share]
        score = _split_feature(work, own, column, node, share, best)
        if score > best:
            best, work.feature[node] = score, column
    if best > 0:
        member = work.members[work.feature[node]]
        work.byte[node] = member[0]
        _route(member, work.values[work.feature[node]], work.mask[node], work.route[node])
    return best > 0


@compiled
def split_siblings(work: Any, slot: int, depth: int, is_last: bool, share: int) -> None:
    """Find the best split of the node in this slot, and of its sibling.

    The node's histogram is the sum of the lanes', and its sibling's is what remains of their
    parent's. At the last level they are not kept, and take the room of ``share`` to stay in cache.
    Where the leaves' curvatures are wanted, that level is of leaves, and is not searched.
    """
    own, place, level = work.built[slot, 0], 2 * (share if is_last else slot), depth % 2
    small, large = work.flat_histograms[level, place], work.flat_histograms[level, place + 1]
    parent, size = work.flat_histograms[1 - level, work.built[slot, 1]], uint64(len(small))
    source = work.lane_histograms[0, slot]
    for cell in range(size):
        small[cell] = source[cell]
    for lane in range(1, len(work.lane_histograms)):
        source = work.lane_histograms[lane, slot]
        for cell in range(size):
            small[cell] += source[cell]
    if own > 0:
        for cell in range(size):
            large[cell] = parent[cell] - small[cell]
    else:
        for channel in range(4):
            work.sums[0, channel] = 0
            for cell in range(len(work.root)):
                work.root[cell, channel] = small[4 * cell + channel]
            for value in range(len(small) // (4 * work.bins.shape[1])):
                work.sums[0, channel] += small[4 * value + channel]
    for side in range(2 if own > 0 else 1):
        node = own if side == 0 else ((own - 1) ^ 1) + 1
        is_large = _size(int(work.rule[0]), work.sums[node]) >= 2 * work.rule[1]
        cells, wants_curvatures = work.histograms[level, place + side], len(work.curvatures) > 0
        if (
            is_large
            and not (is_last and wants_curvatures)
            and _split_node(work, cells, node, share)
        ):
            work.stored_at[node] = place + side
        elif wants_curvatures:
            work.stored_at[node], curvatures = HAS_CURVATURES, work.curvatures[node]
            for cell in range(uint64(len(cells))):
                curvatures[cell] = cells[cell, 1]


@inlined
def open_node(work: Any, node: int) -> None:
    work.feature[node], work.left[node], work.slot[node], work.stored_at[node] = 0, node, -1, -1
    work.byte[node] = 0
    for word in range(work.mask.shape[1]):
        work.mask[node, word] = 0


@compiled
def open_children(work: Any, first: int, stop: int, is_last: bool) -> tuple[int, int]:
    """Give the level's split nodes their children; returns the counts of nodes and of slots.

    Of two siblings only the smaller gets a slot, and neither where both are too small to split.
    """
    criterion, sums, n_nodes, n_slots = int(work.rule[0]), work.sums, stop, 0
    for node in range(first, stop):
        if work.stored_at[node] < 0:
            continue
        if n_nodes + 2 > len(sums):  # only rounding in the sums could make so many
            open_node(work, node)
            continue
        a, b = n_nodes, n_nodes + 1
        work.left[node], n_nodes = a, n_nodes + 2
        open_node(work, a)
        open_node(work, b)
        for channel in range(4):
            sums[a, channel] = work.left_sums[node, channel]
            sums[b, channel] = sums[node, channel] - sums[a, channel]
        may_split = max(_size(criterion, sums[a]), _size(criterion, sums[b])) >= 2 * work.rule[1]
        if (may_split or len(work.curvatures) > 0) and not is_last and n_slots < len(work.built):
            smaller = a if _row_count(criterion, sums[a]) <= _row_count(criterion, sums[b]) else b
            work.built[n_slots, 0], work.built[n_slots, 1] = smaller, work.stored_at[node]
            work.slot[smaller] = n_slots
            n_slots += 1
    return n_nodes, n_slots
