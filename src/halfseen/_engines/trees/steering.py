"""Growing a tree whose rows lie in blocks: each level is one pass, which returns histograms."""

from __future__ import annotations

from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.trees.task_queue import FILL, FOLLOW, KIND, LEVEL_STOP, SLOTS, STEER
from halfseen._engines.trees.workspace import Workspace, row_lists
from halfseen._parallel.blocks import mutable, record, total

_BY_NODE = ("byte", "left", "route", "slot")


def lists_in_blocks(bins: Any, work: Workspace) -> Any:
    """Each block's lists of its rows by node, which it keeps from level to level."""
    return mutable(record(row_lists, [bins, len(work.left), 1], example=None))


def grow_in_blocks(
    work: Workspace, max_depth: int, bins: Any, columns: Any, terms: Any, is_active: Any, lists: Any
) -> Any:
    """Grow the tree in ``work``, which has no rows itself, and return each row's leaf."""
    from halfseen._engines.trees.kernels.team import grow_tree

    while work.queue[KIND] == FILL:
        shape = work.queue[SLOTS], work.lane_histograms.shape[2]
        rows = columns, lists, _TreeSoFar(work), bins, terms, is_active
        work.lane_histograms[0, : shape[0]] = total(_filled, [*rows, shape])
        grow_tree(work, max_depth, STEER)
    arguments = columns, lists, _TreeSoFar(work)
    return record(_leaves, arguments, example=np.empty(0, np.uint16), is_cheap=True)


class _TreeSoFar:
    """What a block needs to follow. As a plain object it is not searched for blocked arrays."""

    def __init__(self, work: Workspace) -> None:
        self.parts = {
            name: getattr(work, name)[: work.queue[LEVEL_STOP]].copy() for name in _BY_NODE
        }
        self.queue = work.queue.copy()

    def follow(self, columns: Array, lists: dict[str, Array], **rows: Array) -> None:
        from halfseen._engines.trees.kernels.team import BLANK_WORKSPACE, grow_tree

        own = self.parts | lists | rows | {"queue": self.queue.copy(), "columns": columns.T}
        grow_tree(BLANK_WORKSPACE._replace(**own), 0, FOLLOW)


def _filled(
    columns: Array,
    lists: Any,
    tree: _TreeSoFar,
    bins: Array,
    terms: Array,
    is_active: Array,
    shape: Any,
) -> Array:
    histograms = np.empty((1, *shape), np.float32)
    tree.follow(
        columns, lists, bins=bins, terms=terms, is_active=is_active, lane_histograms=histograms
    )
    return histograms[0]


def _leaves(columns: Array, lists: Any, tree: _TreeSoFar) -> Array:
    node = np.empty(len(columns), np.uint16)
    if len(columns):
        tree.follow(columns, lists, node=node)
    return node
