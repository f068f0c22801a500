"""Growing one tree on several threads.

Waking a thread through Python takes longer than a level of a small tree, so the threads meet
here. The leader posts tasks on a board, and whoever is present claims them. Nothing waits for a
helper that has claimed nothing, so a late or absent one does no harm.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

from halfseen.trees.kernels import compiled, kernel
from halfseen.trees.kernels.machine import atomic_add, atomic_claim, atomic_read, yield_thread
from halfseen.trees.kernels.rows import fill_lane, name_leaves
from halfseen.trees.kernels.splits import open_children, open_node, split_siblings
from halfseen.trees.workspace import MOST_SHARES, make_workspace

# Places on the board: three running counts of tasks, then what the posted ones are.
_CLAIMED, _POSTED, _DONE, IS_GROWN, _BASE, _KIND, _FIRST, _STOP, _SLOTS, _DEPTH, _IS_LAST = range(
    11
)
_FILL, _SEARCH, _NAME = range(3)
_SPINS_TO_YIELD = 2000
_EXAMPLE = make_workspace(
    np.ones((1, 1), np.uint8), np.ones(1, np.int64), np.ones(1, bool), 1, 1, 1
)


@compiled
def _work(work: Any, is_leader: bool) -> None:
    """Do tasks until the posted ones are done or, for a helper, until the tree is grown."""
    board, idle = work.board, 0
    while True:
        ticket = atomic_read(board, _CLAIMED)
        if ticket < atomic_read(board, _POSTED):
            if not atomic_claim(board, _CLAIMED, ticket):
                continue
            task, kind, idle = ticket - board[_BASE], board[_KIND], 0
            if kind == _FILL:
                fill_lane(work, task, board[_FIRST], board[_STOP], board[_SLOTS])
            elif kind == _NAME:
                name_leaves(work, task, board[_FIRST], board[_STOP])
            else:
                for slot in range(task, board[_SLOTS], board[_POSTED] - board[_BASE]):
                    split_siblings(work, slot, board[_DEPTH], board[_IS_LAST] == 1, task)
            atomic_add(board, _DONE, 1)
        elif (
            atomic_read(board, _DONE) == board[_POSTED]
            if is_leader
            else atomic_read(board, IS_GROWN)
        ):
            return
        elif (idle := idle + 1) > _SPINS_TO_YIELD:
            yield_thread()


@kernel(numba.types.UniTuple(numba.int64, 2)(numba.typeof(_EXAMPLE), numba.int64, numba.boolean))
def grow_tree(work: Any, max_depth: int, is_leader: bool) -> tuple[int, int]:
    """Lead the growth of a tree, and return its count of nodes and its depth; or help with it."""
    board, n_lanes = work.board, len(work.lane_histograms)
    parted, first, stop, n_slots, depth, kind = (0, 0), 0, 1, 1, 0, _FILL
    if is_leader:
        open_node(work, 0)
        work.built[0, 0] = work.built[0, 1] = 0
    while True:
        if is_leader:
            board[_BASE], board[_KIND], board[_SLOTS] = board[_POSTED], kind, n_slots
            board[_FIRST], board[_STOP] = parted
            board[_DEPTH], board[_IS_LAST] = depth, depth + 1 == max_depth
            shares = min(n_slots, 2 * n_lanes, MOST_SHARES)
            atomic_add(board, _POSTED, shares if kind == _SEARCH else n_lanes)
        _work(work, is_leader)
        if not is_leader:
            return 0, 0
        if kind == _NAME:
            atomic_add(board, IS_GROWN, 1)
            return stop, depth
        if kind == _SEARCH:
            n_nodes, n_slots = open_children(work, first, stop, depth + 1 == max_depth)
            parted, first, stop, depth = (first, stop), stop, n_nodes, depth + (n_nodes > stop)
        kind = _SEARCH if kind == _FILL else _FILL if n_slots else _NAME
