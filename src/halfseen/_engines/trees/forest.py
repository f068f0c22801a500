"""Honest forests of effects, grown in pairs of trees that share half of the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen._base.folds import blank_rows, draw_for_rows
from halfseen._base.progress import with_progress
from halfseen._data.design import Design
from halfseen._engines.trees.binning import Binner
from halfseen._engines.trees.ensemble import Ensemble
from halfseen._engines.trees.growing import Grower, Shape, Tree
from halfseen._parallel.blocks import Blocked, look_up, mutable, summed
from halfseen._parallel.partitions import run_all, thread_count

# A leaf whose estimation rows weigh less in an arm takes its parent's effect.
_LEAST_HONEST_WEIGHT = 2.0
_ROWS_TO_SPARE_MEMORY = 500_000


@dataclass(frozen=True)
class ArmTerms:
    """Binned rows with their (n, 4) terms: treated weight and outcome, then the control's."""

    binner: Binner
    bins: Array
    terms: Array
    noise: float
    groups: Array | None

    @property
    def effect(self) -> float:
        sums = self.terms.sum(axis=0, dtype=float)
        return float(sums[1] / sums[0] - sums[3] / sums[2])


def grow_forest(
    rows: ArmTerms, shape: Shape, n_pairs: int, random: np.random.Generator, copies: float = 1.0
) -> tuple[Ensemble, Array]:
    """The forest, and each row's mean effect from the trees that did not see it (NaN if none).

    A pair draws half of the rows, or groups. Each of its trees chooses splits on one half of
    those and estimates its leaves on the other. ``copies`` is how many rows are worth one.
    """
    from halfseen._engines.trees.kernels.walks import node_effects

    overall = rows.effect
    # Blocks share the threads among themselves; otherwise each thread grows its own trees.
    n_growers = 1 if isinstance(rows.bins, Blocked) else thread_count()
    idle: SimpleQueue[Grower] = SimpleQueue()
    idle.put(model := Grower(rows.binner, rows.bins, shape, "squared", is_threaded=False))
    for _ in range(1, min(n_growers, n_pairs)):
        idle.put(model.another())
    n_groups = 0 if rows.groups is None else int(rows.groups.max()) + 1

    def grow_pair(random: np.random.Generator) -> tuple[list[Tree], list[Any], Array]:
        grower, pair, moves = idle.get(), [], []
        if rows.groups is None:
            coins = draw_for_rows(_coins, rows.bins, random)
        else:
            coins = look_up(_coins(random, n_groups), rows.groups)
        is_drawn, is_first = coins & 1, (coins >> 1) & 1
        for chooses in (is_drawn & is_first, is_drawn & (1 - is_first)):
            pair.append(grower.grow(rows.terms, chooses, rows.noise, int(random.integers(2**63))))
            left, node = pair[-1].left, grower.node.copy()
            sums = _sums_by_node(node, rows.terms, is_drawn - chooses, len(left))
            effects = node_effects(left, sums, copies * _LEAST_HONEST_WEIGHT)
            moves.append((node, np.nan_to_num(effects, nan=overall)))
        idle.put(grower)
        return pair, moves, is_drawn

    trees, values, streams = [], [], random.spawn(n_pairs)
    total, count = (mutable(blank_rows(rows.bins, (), kind)) for kind in (float, np.float32))
    at_once = n_growers * (1 if n_growers == 1 or len(rows.bins) > _ROWS_TO_SPARE_MEMORY else 4)
    for first in with_progress(range(0, n_pairs, at_once), "Growing the forest"):
        for pair, moves, is_drawn in run_all(grow_pair, streams[first : first + at_once]):
            trees += pair
            values += [effects for _, effects in moves]
            _add_unseen(total, count, moves, is_drawn)
    return Ensemble.of(rows.binner, trees, values), total / np.where(count > 0, 2 * count, np.nan)


def _coins(random: np.random.Generator, count: int) -> Array:
    return np.frombuffer(random.bytes(count), np.uint8)


@summed
def _sums_by_node(node: Array, terms: Array, is_active: Array, n_nodes: int) -> Array:
    from halfseen._engines.trees.kernels.walks import sum_by_node

    return sum_by_node(node, terms, is_active, n_nodes)


@summed
def _add_unseen(total: Array, count: Array, moves: list[Any], is_drawn: Array) -> None:
    """Add a pair's effects, given each tree's leaves and values, for the rows that it left out."""
    from halfseen._engines.trees.kernels.walks import add_values

    count += 1 - is_drawn
    for node, effects in moves:  # the rows that were drawn go to an extra node, of value zero
        add_values(np.where(is_drawn, np.uint16(len(effects)), node), np.append(effects, 0), total)


def smoothing_of(forest: Ensemble, design: Design, weight: Array) -> Array:
    """Values for the forest's nodes, whose mean over the trees is how far it flattens a row.

    The forest's own predictions for these rows are taken as the truth, and averaged within its
    leaves as their outcomes were. What that loses shows the direction and size of its bias.
    """
    numbered = replace(forest, value=np.arange(len(forest.value), dtype=float))
    leaves = numbered.summarise(design, lambda lines: lines.astype(np.intp))
    sums, sizes = (
        np.bincount(leaves.ravel(), np.tile(each, len(forest)), len(forest.value))
        for each in (weight * forest.value[leaves].mean(axis=0), weight)
    )
    return forest.value - np.divide(sums, sizes, out=forest.value.copy(), where=sizes > 0)


def mean_and_variance(lines: Array) -> Array:
    """From (trees, rows) effects: the forest's estimate and its variance, (2, rows).

    Trees of one pair covary as much as the forest varies between samples (Sexton and Laake 2009).
    That estimate is noisy and can be negative, so its mean over the positive values is taken.
    """
    mean, n_pairs = lines.mean(axis=0), len(lines) // 2
    first, second = lines[0::2] - mean, lines[1::2] - mean
    products = first * second
    covariance, error = products.mean(axis=0), products.std(axis=0) / np.sqrt(n_pairs) + 1e-300
    z = (covariance / error).clip(-30, 30)
    variance = error * (z + np.exp(-z * z / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi))
    return np.array([mean, variance + np.square((first + second) / 2).mean(axis=0) / n_pairs])
