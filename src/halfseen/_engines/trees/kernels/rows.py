"""Loops over a lane's rows: parting them between children, and adding them into histograms."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import compiled, inlined
from halfseen._engines.trees.kernels.machine import (
    add_eight,
    add_four,
    add_one,
    add_two,
    prefetch,
    shuffle_eight,
)
from halfseen._engines.trees.task_queue import IS_CARRIED
from halfseen._engines.trees.workspace import NARROW_STRIDE

# Adding up so many rows takes about as long as fetching one from memory.
_ROWS_AHEAD = 12
_ZERO_GOES_RIGHT = np.array([1, 0], np.uint8)
# For each way of sending eight rows right: how many go, and the bytes of the others put first.
_GO_RIGHT = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
_N_RIGHT = _GO_RIGHT.sum(axis=1, dtype=np.uint8)
_LEFT_FIRST = np.argsort(_GO_RIGHT.repeat(2, axis=1), kind="stable").astype(np.uint8).ravel()


@inlined
def _add_row(sums: Array, stride: Any, bins: Array, terms: Array, row: Any) -> None:
    width, eight = uint64(bins.shape[1]), uint64(8)
    at, cell = uint64(0), row * width
    for _ in range(width // eight):
        add_eight(sums, at, stride, bins, cell, terms, row)
        at, cell = at + eight * stride, cell + eight
    if width & uint64(4):
        add_four(sums, at, stride, bins, cell, terms, row)
        at, cell = at + uint64(4) * stride, cell + uint64(4)
    if width & uint64(2):
        add_two(sums, at, stride, bins, cell, terms, row)
        at, cell = at + uint64(2) * stride, cell + uint64(2)
    if width & uint64(1):
        add_one(sums, at, stride, bins, cell, terms, row)


@compiled
def _add_rows(sums: Array, bins: Array, terms: Array, rows: Array) -> None:
    width, last = uint64(bins.shape[1]), uint64(len(rows) - 1)
    stride = uint64(len(sums)) // (uint64(4) * width)
    for place in range(uint64(len(rows))):
        coming = uint64(rows[min(place + uint64(_ROWS_AHEAD), last)])
        prefetch(terms, uint64(16) * coming)
        prefetch(bins, width * coming)
        prefetch(bins, width * coming + width - uint64(1))
        if stride == NARROW_STRIDE:  # a constant stride saves an addition a feature
            _add_row(sums, uint64(NARROW_STRIDE), bins, terms, uint64(rows[place]))
        else:
            _add_row(sums, stride, bins, terms, uint64(rows[place]))


@compiled
def _part(rows: Array, column: Array, route: Array, spare: Array) -> int:
    """Move the rows that go right to the end, keeping their order; returns how many go left."""
    n_left, n_right, eight = uint64(0), uint64(0), uint64(8)
    for group in range(uint64(len(rows)) // eight):
        start, sides = eight * group, uint64(0)
        for place in range(8):
            sides += sides + route[column[rows[start + uint64(place)]]]
        shuffle_eight(rows, start, _LEFT_FIRST, uint64(16) * (sides ^ uint64(255)), spare, n_right)
        shuffle_eight(rows, start, _LEFT_FIRST, uint64(16) * sides, rows, n_left)
        n_right += _N_RIGHT[sides]
        n_left = start + eight - n_right
    for place in range(n_left + n_right, uint64(len(rows))):
        row = rows[place]
        goes_right = uint64(route[column[row]])
        rows[n_left] = spare[n_right] = row
        n_left, n_right = n_left + (goes_right ^ uint64(1)), n_right + goes_right
    right = rows[n_left:]
    for place in range(n_right):
        right[place] = spare[place]
    return len(rows) - len(right)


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
    for block in range(work.lane_blocks[lane], work.lane_blocks[lane + 1]):
        start, end = work.block_starts[block], work.block_starts[block + 1]
        bins, terms, order = work.bins[start:], work.terms[start:], work.order[start:end]
        spans, spare = work.spans[block], work.spare[lane]
        if stop == 0 or (first == 0 and work.queue[IS_CARRIED]):
            for row in range(uint64(len(order))):
                order[row] = row
            spans[0, 1] = spans[0, 2] = _part(
                order, work.is_active[start:], _ZERO_GOES_RIGHT, spare
            )
            spans[0, 0], spans[0, 3] = 0, len(order)
        if stop == 0:
            _add_rows(histograms[0], bins, terms, order[: spans[0, 1]])
        for node in range(first, stop):
            left = work.left[node]
            if left == node:
                continue
            column = work.columns[work.byte[node], start:]
            for side in (0, 2):
                low, high = spans[node, side], spans[node, side + 1]
                middle = low + _part(order[low:high], column, work.route[node], spare)
                spans[left, side], spans[left, side + 1] = low, middle
                spans[left + 1, side], spans[left + 1, side + 1] = middle, high
            for child in range(left, left + 2):
                if work.slot[child] >= 0:
                    rows = order[spans[child, 0] : spans[child, 1]]
                    _add_rows(histograms[work.slot[child]], bins, terms, rows)


@compiled
def name_leaves(work: Any, lane: int, first: int, stop: int) -> None:
    """Write down each row's leaf. The nodes from ``first`` to ``stop`` have yet to part theirs."""
    for block in range(work.lane_blocks[lane], work.lane_blocks[lane + 1]):
        start, spans = work.block_starts[block], work.spans[block]
        order, leaves = work.order[start:], work.node[start:]
        for node in range(stop):
            left, route = work.left[node], work.route[node]
            if node < first and left != node:
                continue
            column = work.columns[work.byte[node], start:]
            for side in (0, 2):
                for row in order[spans[node, side] : spans[node, side + 1]]:
                    leaves[row] = left if left == node else left + route[column[row]]
