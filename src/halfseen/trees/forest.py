"""Honest forests of effects, grown in pairs of trees that share half of the rows."""

from __future__ import annotations

from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np
from scipy import special

from halfseen.arrays import Array
from halfseen.partitions import run_all, thread_count
from halfseen.progress import with_progress
from halfseen.trees.binning import Binner
from halfseen.trees.ensemble import Ensemble
from halfseen.trees.growing import Grower, Shape, Tree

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
    rows: ArmTerms, shape: Shape, n_pairs: int, random: np.random.Generator
) -> tuple[Ensemble, Array]:
    """The forest, and each row's mean effect from the trees that did not see it (NaN if none).

    A pair draws half of the rows, or groups. Each of its trees chooses splits on one half of
    those and estimates its leaves on the other.
    """
    from halfseen.trees.kernels.walks import add_values, node_effects, sum_by_node

    n_rows, overall = len(rows.bins), rows.effect
    idle: SimpleQueue[Grower] = SimpleQueue()
    for _ in range(min(thread_count(), n_pairs)):
        idle.put(Grower(rows.binner, rows.bins, shape, "squared", is_threaded=False))
    n_units = n_rows if rows.groups is None else int(rows.groups.max()) + 1

    def grow_pair(random: np.random.Generator) -> tuple[list[tuple[Tree, Array, Array]], Array]:
        grower = idle.get()
        coins = np.frombuffer(random.bytes(n_units), np.uint8)
        coins = coins if rows.groups is None else coins[rows.groups]
        is_drawn, is_first, pair = coins & 1, (coins >> 1) & 1, []
        for chooses in (is_drawn & is_first, is_drawn & (1 - is_first)):
            tree = grower.grow(rows.terms, chooses, rows.noise, int(random.integers(2**63)))
            sums = sum_by_node(grower.node, rows.terms, is_drawn - chooses, len(tree.left))
            effects = np.nan_to_num(
                node_effects(tree.left, sums, _LEAST_HONEST_WEIGHT), nan=overall
            )
            # The rows that were drawn go to an extra node, whose value is zero.
            pair.append((tree, effects, np.where(is_drawn, np.uint16(len(effects)), grower.node)))
        idle.put(grower)
        return pair, is_drawn

    trees, values, total, count = [], [], np.zeros(n_rows), np.zeros(n_rows, np.float32)
    streams, at_once = (
        random.spawn(n_pairs),
        thread_count() * (1 if n_rows > _ROWS_TO_SPARE_MEMORY else 4),
    )
    for first in with_progress(range(0, n_pairs, at_once), "Growing the forest"):
        for pair, is_drawn in run_all(grow_pair, streams[first : first + at_once]):
            count += 1 - is_drawn
            for tree, effects, node in pair:
                trees.append(tree)
                values.append(effects)
                add_values(node, np.append(effects, 0), total)
    count[count == 0] = np.nan
    total /= 2 * count
    return Ensemble.of(rows.binner, trees, values), total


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
