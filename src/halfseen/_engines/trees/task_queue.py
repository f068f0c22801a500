"""The queue on which those who grow a tree post and claim its tasks."""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array

# Three running counts of tasks, and whether there will be more.
CLAIMED, POSTED, DONE, IS_GROWN = range(4)
# What the posted tasks are. The nodes from FIRST to STOP have yet to part their rows, and their
# children reach to LEVEL_STOP.
BASE, KIND, FIRST, STOP, LEVEL_STOP, SLOTS, DEPTH, IS_LAST = range(4, 12)
# Whether the root's histogram was carried over from the last tree, and not filled from the rows.
IS_CARRIED = 12
# The kinds of task: filling histograms, searching them for splits, and naming each row's leaf.
FILL, SEARCH, NAME = range(3)
# To LEAD is to post every task and work on it, which other threads HELP with. Where the rows lie
# in blocks, one STEERs: it stops before each task on the rows, which the blocks then FOLLOW.
LEAD, STEER, HELP, FOLLOW = range(4)


def new_queue() -> Array:
    """A queue whose next task is to fill the root's histogram."""
    queue = np.zeros(16, np.int64)
    queue[[SLOTS, LEVEL_STOP]] = 1
    return queue
