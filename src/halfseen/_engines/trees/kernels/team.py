"""Growing one tree on several threads.

Waking a thread through Python takes longer than a level of a small tree, so the threads meet
here. The leader posts tasks on a queue, and whoever is present claims them. Nothing waits for a
helper that has claimed nothing, so a late or absent one does no harm.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

from halfseen._engines.trees.bundles import Bundles
from halfseen._engines.trees.kernels import compiled, kernel
from halfseen._engines.trees.kernels.machine import (
    atomic_add,
    atomic_claim,
    atomic_read,
    yield_thread,
)
from halfseen._engines.trees.kernels.rows import fill_lane, name_leaves
from halfseen._engines.trees.kernels.splits import open_children, open_node, split_siblings
from halfseen._engines.trees.task_queue import (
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
from halfseen._engines.trees.workspace import MOST_SHARES, make_workspace

_SPINS_TO_YIELD = 2000
_BYTE, _WHOLE = np.ones((1, 1), np.uint8), np.ones((1, 4), np.int64)
BLANK_WORKSPACE = make_workspace(
    Bundles(_BYTE, _BYTE, _WHOLE, _BYTE), _WHOLE[0], np.ones(1, bool), 1, 1, 1
)


@compiled
def _work(work: Any, is_leader: bool) -> None:
    """Do tasks until the posted ones are done or, for a helper, until the tree is grown."""
    queue, idle = work.queue, 0
    while True:
        ticket = atomic_read(queue, CLAIMED)
        if ticket < atomic_read(queue, POSTED):
            if not atomic_claim(queue, CLAIMED, ticket):
                continue
            task, kind, idle = ticket - queue[BASE], queue[KIND], 0
            if kind == FILL:
                fill_lane(work, task, queue[FIRST], queue[STOP], queue[SLOTS])
            elif kind == NAME:
                name_leaves(work, task, queue[FIRST], queue[STOP])
            else:
                for slot in range(task, queue[SLOTS], queue[POSTED] - queue[BASE]):
                    split_siblings(work, slot, queue[DEPTH], queue[IS_LAST] == 1, task)
            atomic_add(queue, DONE, 1)
        elif (
            atomic_read(queue, DONE) == queue[POSTED] if is_leader else atomic_read(queue, IS_GROWN)
        ):
            return
        elif (idle := idle + 1) > _SPINS_TO_YIELD:
            yield_thread()


@kernel(numba.void(numba.typeof(BLANK_WORKSPACE), numba.int64, numba.int64))
def grow_tree(work: Any, max_depth: int, role: int) -> None:
    """Go on from where the queue stands, in one of the roles of ``task_queue``."""
    queue, n_lanes = work.queue, len(work.lane_histograms)
    while True:
        kind = queue[KIND]
        if role != HELP and (role != STEER or kind == SEARCH):
            queue[BASE], queue[IS_LAST] = queue[POSTED], queue[DEPTH] + 1 == max_depth
            shares = min(queue[SLOTS], 2 * n_lanes, MOST_SHARES)
            atomic_add(queue, POSTED, shares if kind == SEARCH else n_lanes)
        _work(work, role != HELP)
        if role >= HELP:
            return
        if kind == NAME:
            atomic_add(queue, IS_GROWN, 1)
            return
        if kind == SEARCH:
            first, stop = queue[STOP], queue[LEVEL_STOP]
            n_nodes, queue[SLOTS] = open_children(work, first, stop, queue[IS_LAST] == 1)
            queue[FIRST], queue[STOP], queue[LEVEL_STOP] = first, stop, n_nodes
            queue[DEPTH] += n_nodes > stop
        elif queue[STOP] == 0:
            open_node(work, 0)
            work.built[0, 0] = work.built[0, 1] = 0
        queue[KIND] = SEARCH if kind == FILL else FILL if queue[SLOTS] else NAME
        if role == STEER and kind == SEARCH:
            return
