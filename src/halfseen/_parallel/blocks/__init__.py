"""Arrays cut into blocks of rows, which may lie in memory, on disk or on a cluster.

The algorithms are written once, for NumPy arrays. A :class:`Blocked` array stands in for one:
arithmetic on it is recorded, and is carried out block by block when a sum is asked for. The
blocks depend on the number of rows alone, and their sums are added in a fixed order, so the
result does not depend on where they lie or how the data were partitioned.
"""

from halfseen._parallel.blocks import numpy_functions
from halfseen._parallel.blocks.array import (
    Blocked,
    from_blocks,
    in_block_order,
    needs_memory,
    record,
    split,
    total,
)
from halfseen._parallel.blocks.cache import BlockCache
from halfseen._parallel.blocks.calls import (
    WholeRows,
    aligned,
    blockwise,
    constant_like,
    each_block,
    is_dask,
    look_up,
    mutable,
    require_at_hand,
    rowwise,
    stored,
    summed,
)
from halfseen._parallel.blocks.store import Store, block_lengths, is_large, local_store

__all__ = [
    "BlockCache",
    "Blocked",
    "Store",
    "WholeRows",
    "aligned",
    "block_lengths",
    "blockwise",
    "constant_like",
    "each_block",
    "from_blocks",
    "in_block_order",
    "is_dask",
    "is_large",
    "local_store",
    "look_up",
    "mutable",
    "needs_memory",
    "numpy_functions",
    "record",
    "require_at_hand",
    "rowwise",
    "split",
    "stored",
    "summed",
    "total",
]
