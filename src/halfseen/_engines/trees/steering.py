"""Growing a tree whose rows lie in blocks: each level is one pass, which returns histograms."""

from __future__ import annotations

from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.trees.task_queue import FILL, FOLLOW, KIND, LEVEL_STOP, SLOTS, STEER
from halfseen._engines.trees.workspace import Workspace, row_lists
from halfseen._parallel.blocks import mutable, record, total

_BY_NODE = ("feature", "left", "mask", "slot", "sums")
_SMALL = ("rule", "built", "queue")


def lists_in_blocks(bins: Any, work: Workspace) -> Any:
    """Each block's lists of its rows by node, which it keeps from level to level."""
    return mutable(record(row_lists, [bins, len(work.left), 1], example=None))


def grow_in_blocks(
    work: Workspace, max_depth: int, bins: Any, terms: Any, is_active: Any, lists: Any
) -> Any:
    """Grow the tree in ``work``, which has no rows itself, and return each row's leaf."""
    from halfseen._engines.trees.kernels.team import grow_tree

    while work.queue[KIND] == FILL:
        rows = bins, lists, _tree_so_far(work, len(bins.lengths)), terms, is_active
        histograms = total(_filled, [*rows, (work.queue[SLOTS], work.lane_histograms.shape[2])])
        work.lane_histograms[0, : len(histograms)] = histograms
        grow_tree(work, max_depth, STEER)
    arguments = bins, lists, _tree_so_far(work, 1)
    return record(_leaves, arguments, example=np.empty(0, np.uint16), is_cheap=True)


def _tree_so_far(work: Workspace, n_blocks: int) -> dict[str, Array]:
    """A block uses the sums only to guess how many of its own rows are in a node."""
    tree = {name: getattr(work, name)[: work.queue[LEVEL_STOP]].copy() for name in _BY_NODE}
    with np.errstate(all="ignore"):  # the root's are not yet set when it is filled
        tree["sums"] /= n_blocks
    return tree | {name: getattr(work, name).copy() for name in _SMALL}


def _filled(
    bins: Array, lists: Any, tree: Any, terms: Array, is_active: Array, shape: tuple[int, int]
) -> Array:
    histograms = np.empty((1, *shape), np.float32)
    _follow(tree, lists, bins=bins, terms=terms, is_active=is_active, lane_histograms=histograms)
    return histograms[0]


def _leaves(bins: Array, lists: Any, tree: Any) -> Array:
    node = np.empty(len(bins), np.uint16)
    if len(bins):
        _follow(tree, lists, bins=bins, node=node)
    return node


def _follow(tree: dict[str, Array], lists: dict[str, Array], **rows: Array) -> None:
    from halfseen._engines.trees.kernels.team import BLANK_WORKSPACE, grow_tree

    own = tree | lists | rows | {"queue": tree["queue"].copy()}
    grow_tree(BLANK_WORKSPACE._replace(**own), 0, FOLLOW)
