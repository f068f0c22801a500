"""The arrays that the threads share while they grow a tree."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.trees.bundles import Bundles
from halfseen._engines.trees.task_queue import new_queue
from halfseen.errors import InputError

NARROW_STRIDE = 68
"""The room for a feature with up to 64 bins. A power of two would crowd a few cache sets."""
MOST_SHARES = 32
HAS_CURVATURES = -2
MOST_HISTOGRAM_BYTES = 2**33
# A row's place in its block then takes two bytes.
_BLOCK_ROWS = 2**15


class Workspace(NamedTuple):
    """Rows are cut into lanes, which threads take whole, and lanes into blocks.

    Each block lists its rows node by node, the active ones apart from the others.
    """

    bins: Array
    columns: Array
    members: Array
    values: Array
    """With the three before it, the parts of ``Bundles``."""
    terms: Array
    """(n, 4): what each row adds to a histogram cell."""
    is_active: Array
    node: Array
    """Each row's leaf, once the tree is grown."""
    order: Array
    """(n,): the lists, as positions within the block."""
    spans: Array
    """(blocks, nodes, 4): where a node's active rows start and stop there, then its others."""
    block_starts: Array
    lane_blocks: Array
    spare: Array
    n_bins: Array
    is_category: Array
    rule: Array
    """The criterion, least leaf size, ridge, least gain, noise, and features to try."""
    seed: Array
    feature: Array
    left: Array
    mask: Array
    byte: Array
    route: Array
    """(nodes, values): 1 where that value of the node's ``byte`` goes right."""
    sums: Array
    left_sums: Array
    slot: Array
    """Each node's place in a lane's histograms, or -1 where it gets none from the rows."""
    built: Array
    """For each slot, its node and the place of its parent's histogram."""
    stored_at: Array
    """The place of a node's histogram if it splits, else -1 or HAS_CURVATURES."""
    curvatures: Array
    """(nodes or 0, bytes * stride): that part of each leaf's histogram."""
    root: Array
    """(bytes * stride, 4): the root's histogram, which outlasts the tree."""
    lane_histograms: Array
    histograms: Array
    """Summed over lanes, for this level and the last: (2, places, bytes * stride, 4)."""
    flat_histograms: Array
    own_cells: Array
    """Room for each share of the search to take a feature's histogram out of its bundle's."""
    level_cells: Array
    level_order: Array
    level_keys: Array
    """With the two before it, room for each share of the search to sort a category's levels."""
    queue: Array
    """Where the threads post and claim tasks."""


def mask_words(n_bins: Array) -> int:
    """The 64-bit words in a mask that has a bit for each bin."""
    return -(-int(n_bins.max()) // 64)


def row_lists(bins: Array, n_nodes: int, n_lanes: int) -> dict[str, Any]:
    """The part of a workspace that lists these rows by node."""
    n_rows = len(bins)
    n_blocks = n_lanes * max(1, -(-n_rows // (_BLOCK_ROWS * n_lanes)))
    return {
        "order": np.empty(n_rows, np.uint16),
        "spans": np.empty((n_blocks, n_nodes, 4), np.uint16),
        "block_starts": np.arange(n_blocks + 1) * n_rows // n_blocks,
        "lane_blocks": np.arange(n_lanes + 1) * (n_blocks // n_lanes),
        "spare": np.empty((n_lanes, min(n_rows, _BLOCK_ROWS) + 8), np.uint16),
    }


def make_workspace(
    rows: Bundles,
    n_bins: Array,
    is_category: Array,
    max_depth: int,
    most_leaves: int,
    n_lanes: int,
    wants_curvatures: bool = False,
) -> Workspace:
    bins, most = rows.bytes, int(max(n_bins.max(), rows.members[:, 2:].prod(axis=1).max()))
    n_rows, width = bins.shape
    stride = 20 if most <= 16 else NARROW_STRIDE if most <= 64 else most + 4
    n_nodes = 2 * min(2**max_depth, most_leaves + 1) - 1
    n_slots = max(1, min(2 ** (max_depth + wants_curvatures) // 4, most_leaves // 2))
    if (size := (4 + n_lanes) * n_slots * width * stride * 16) > MOST_HISTOGRAM_BYTES:
        raise InputError(
            f"Such trees could need {size / 2**30:.0f} GiB of histograms; the limit is "
            f"{MOST_HISTOGRAM_BYTES >> 30} GiB.",
            "Lower max_depth or max_bins, raise min_samples_leaf, or use fewer features.",
        )
    histograms = np.empty((2, 2 * n_slots, width * stride, 4), np.float32)
    return Workspace(
        bins=bins,
        columns=rows.by_column.T,
        members=rows.members,
        values=rows.values,
        terms=np.empty((0, 4), np.float32),
        is_active=np.empty(0, np.uint8),
        node=np.zeros(n_rows, np.uint16),
        **row_lists(bins, n_nodes, n_lanes),
        n_bins=n_bins,
        is_category=is_category,
        rule=np.zeros(6),
        seed=np.zeros(1, np.uint64),
        feature=np.empty(n_nodes, np.uint32),
        left=np.empty(n_nodes, np.uint32),
        mask=np.empty((n_nodes, mask_words(n_bins)), np.uint64),
        byte=np.empty(n_nodes, np.uint32),
        route=np.empty((n_nodes, 64 * mask_words(n_bins)), np.uint8),
        sums=np.empty((n_nodes, 4)),
        left_sums=np.empty((n_nodes, 4)),
        slot=np.empty(n_nodes, np.int64),
        built=np.zeros((n_slots, 2), np.int64),
        stored_at=np.empty(n_nodes, np.int64),
        curvatures=np.empty((n_nodes * wants_curvatures, width * stride), np.float32),
        root=np.empty((width * stride, 4), np.float32),
        lane_histograms=np.empty((n_lanes, n_slots, width * stride * 4), np.float32),
        histograms=histograms,
        flat_histograms=histograms.reshape(2, 2 * n_slots, -1),
        own_cells=np.empty((MOST_SHARES, 256, 4), np.float32),
        level_cells=np.empty((MOST_SHARES, 256, 4), np.float32),
        level_order=np.empty((MOST_SHARES, 256), np.int64),
        level_keys=np.empty((MOST_SHARES, 256)),
        queue=new_queue(),
    )
