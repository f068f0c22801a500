"""Loops over a lane's rows: parting them between children, and adding them into histograms."""

from __future__ import annotations

from typing import Any

from numba import uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import compiled, inlined
from halfseen._engines.trees.kernels.machine import add_eight, add_one, prefetch
from halfseen._engines.trees.kernels.splits import row_count
from halfseen._engines.trees.workspace import NARROW_STRIDE

# Below this many bytes, the rows stay in cache from one level to the next.
_CACHED_BYTES = 2_000_000
_ROWS_AHEAD = 24


@inlined
def _add_row(sums: Array, stride: Any, bins: Array, terms: Array, row: Any) -> None:
    width, eight = uint64(bins.shape[1]), uint64(8)
    at, cell = uint64(0), row * width
    for _ in range(width // eight):
        add_eight(sums, at, stride, bins, cell, terms, row)
        at, cell = at + eight * stride, cell + eight
    for _ in range(width % eight):
        add_one(sums, at, stride, bins, cell, terms, row)
        at, cell = at + stride, cell + uint64(1)


@compiled
def _add_rows(sums: Array, bins: Array, terms: Array, rows: Array, ahead: int, pace: int) -> None:
    """Add these rows of a block; meanwhile fetch ``pace`` rows for each, from row ``ahead`` on."""
    width = bins.shape[1]
    stride = uint64(len(sums) // (4 * width))
    next_bins, last = uint64(ahead * width), uint64(len(rows) - 1)
    for place in range(uint64(len(rows))):
        for _ in range(pace):
            prefetch(bins, next_bins)
            next_bins += uint64(min(width, 64))
        if pace:
            prefetch(terms, uint64(16) * rows[min(place + uint64(_ROWS_AHEAD), last)])
        if stride == NARROW_STRIDE:  # a constant stride saves an addition a feature
            _add_row(sums, uint64(NARROW_STRIDE), bins, terms, uint64(rows[place]))
        else:
            _add_row(sums, stride, bins, terms, uint64(rows[place]))


@compiled
def _part(rows: Array, column: Array, mask: Array, spare: Array) -> int:
    """Move the rows that go right to the end, keeping their order; returns how many go left."""
    n_left, n_right, word = uint64(0), uint64(0), mask[0]
    for place in range(uint64(len(rows))):
        row = rows[place]
        value = uint64(column[row])
        if len(mask) > 1:
            word = mask[value >> uint64(6)]
        goes_right = (word >> (value & uint64(63))) & uint64(1)
        rows[n_left] = spare[n_right] = row
        n_left, n_right = n_left + (goes_right ^ uint64(1)), n_right + goes_right
    right = rows[n_left:]
    for place in range(n_right):
        right[place] = spare[place]
    return len(rows) - len(right)


@compiled
def _list_root(rows: Array, is_active: Array, spans: Array) -> None:
    count = uint64(0)
    for wanted in (1, 0):
        spans[2 - 2 * wanted] = count
        for row in range(uint64(len(rows))):
            if count == len(rows):
                break
            rows[count] = row
            count += uint64(is_active[row] == wanted)
        spans[3 - 2 * wanted] = count


@compiled
def fill_lane(work: Any, lane: int, first: int, stop: int, n_slots: int) -> None:
    """Part the rows of the nodes ``first`` to ``stop``, and fill the histograms of their children.

    With no such nodes it starts a tree, and fills the root's.
    """
    histograms = work.lane_histograms[lane]
    for slot in range(n_slots):
        cells = histograms[slot]
        for cell in range(uint64(len(cells))):
            cells[cell] = 0
    # The next block is fetched evenly over the time that this one takes to add up.
    added = 0.0
    for slot in range(n_slots if stop else 0):
        added += row_count(int(work.rule[0]), work.sums[work.built[slot, 0]])
    pace = int(min(8, len(work.bins) / added + 0.7)) if added > 0 else 1
    if work.bins.size + 16 * len(work.bins) < _CACHED_BYTES:
        pace = 0
    for block in range(work.lane_blocks[lane], work.lane_blocks[lane + 1]):
        start, end, spans = (
            work.block_starts[block],
            work.block_starts[block + 1],
            work.spans[block],
        )
        bins, terms, order, ahead = (
            work.bins[start:],
            work.terms[start:],
            work.order[start:end],
            end - start,
        )
        if stop == 0:
            _list_root(order, work.is_active[start:end], spans[0])
            _add_rows(histograms[0], bins, terms, order[: spans[0, 1]], ahead, pace)
        for node in range(first, stop):
            left = work.left[node]
            if left == node:
                continue
            for side in (0, 2):
                low, high = spans[node, side], spans[node, side + 1]
                middle = low + _part(
                    order[low:high], bins[:, work.feature[node]], work.mask[node], work.spare[lane]
                )
                spans[left, side], spans[left, side + 1] = low, middle
                spans[left + 1, side], spans[left + 1, side + 1] = middle, high
            for child in range(left, left + 2):
                if work.slot[child] >= 0:
                    rows = order[spans[child, 0] : spans[child, 1]]
                    _add_rows(histograms[work.slot[child]], bins, terms, rows, ahead, pace)
                    ahead += pace * len(rows)


@compiled
def name_leaves(work: Any, lane: int, first: int, stop: int) -> None:
    """Write down each row's leaf. The nodes from ``first`` to ``stop`` have yet to part theirs."""
    for block in range(work.lane_blocks[lane], work.lane_blocks[lane + 1]):
        start, spans = work.block_starts[block], work.spans[block]
        order, leaves = work.order[start:], work.node[start:]
        for node in range(stop):
            if node >= first or work.left[node] == node:
                for side in (0, 2):
                    for place in range(uint64(spans[node, side]), uint64(spans[node, side + 1])):
                        leaves[order[place]] = node
        # In the rows' own order, which the processor can fetch ahead of.
        for row in range(uint64(start), uint64(work.block_starts[block + 1])):
            node = work.node[row]
            value = uint64(work.bins[row, work.feature[node]])
            word = work.mask[node, value >> uint64(6)]
            work.node[row] = work.left[node] + ((word >> (value & uint64(63))) & uint64(1))
