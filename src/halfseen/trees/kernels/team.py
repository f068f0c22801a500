"""Growing one tree on several threads.

Waking a thread through Python takes longer than a level of a small tree, so the threads meet
here. The leader posts tasks on a board, and whoever is present claims them. Nothing waits for a
helper that has claimed nothing, so a late or absent one does no harm.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

from halfseen.trees.board import (
    BASE,
    CLAIMED,
    DEPTH,
    DONE,
    FILL,
    FIRST,
    HELP,
    IS_GROWN,
    IS_LAST,
    KIND,
    LEVEL_STOP,
    NAME,
    POSTED,
    SEARCH,
    SLOTS,
    STEER,
    STOP,
)
from halfseen.trees.kernels import compiled, kernel
from halfseen.trees.kernels.machine import atomic_add, atomic_claim, atomic_read, yield_thread
from halfseen.trees.kernels.rows import fill_lane, name_leaves
from halfseen.trees.kernels.splits import open_children, open_node, split_siblings
from halfseen.trees.workspace import MOST_SHARES, make_workspace

_SPINS_TO_YIELD = 2000
BLANK_WORKSPACE = make_workspace(
    np.ones((1, 1), np.uint8), np.ones(1, np.int64), np.ones(1, bool), 1, 1, 1
)


@compiled
def _work(work: Any, is_leader: bool) -> None:
    """Do tasks until the posted ones are done or, for a helper, until the tree is grown."""
    board, idle = work.board, 0
    while True:
        ticket = atomic_read(board, CLAIMED)
        if ticket < atomic_read(board, POSTED):
            if not atomic_claim(board, CLAIMED, ticket):
                continue
            task, kind, idle = ticket - board[BASE], board[KIND], 0
            if kind == FILL:
                fill_lane(work, task, board[FIRST], board[STOP], board[SLOTS])
            elif kind == NAME:
                name_leaves(work, task, board[FIRST], board[STOP])
            else:
                for slot in range(task, board[SLOTS], board[POSTED] - board[BASE]):
                    split_siblings(work, slot, board[DEPTH], board[IS_LAST] == 1, task)
            atomic_add(board, DONE, 1)
        elif (
            atomic_read(board, DONE) == board[POSTED] if is_leader else atomic_read(board, IS_GROWN)
        ):
            return
        elif (idle := idle + 1) > _SPINS_TO_YIELD:
            yield_thread()


@kernel(numba.void(numba.typeof(BLANK_WORKSPACE), numba.int64, numba.int64))
def grow_tree(work: Any, max_depth: int, role: int) -> None:
    """Go on from where the board stands, in one of the roles of :mod:`halfseen.trees.board`."""
    board, n_lanes = work.board, len(work.lane_histograms)
    while True:
        kind = board[KIND]
        if role != HELP and (role != STEER or kind == SEARCH):
            board[BASE], board[IS_LAST] = board[POSTED], board[DEPTH] + 1 == max_depth
            shares = min(board[SLOTS], 2 * n_lanes, MOST_SHARES)
            atomic_add(board, POSTED, shares if kind == SEARCH else n_lanes)
        _work(work, role != HELP)
        if role >= HELP:
            return
        if kind == NAME:
            atomic_add(board, IS_GROWN, 1)
            return
        if kind == SEARCH:
            first, stop = board[STOP], board[LEVEL_STOP]
            n_nodes, board[SLOTS] = open_children(work, first, stop, board[IS_LAST] == 1)
            board[FIRST], board[STOP], board[LEVEL_STOP] = first, stop, n_nodes
            board[DEPTH] += n_nodes > stop
        elif board[STOP] == 0:
            open_node(work, 0)
            work.built[0, 0] = work.built[0, 1] = 0
        board[KIND] = SEARCH if kind == FILL else FILL if board[SLOTS] else NAME
        if role == STEER and kind == SEARCH:
            return
