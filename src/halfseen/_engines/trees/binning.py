"""From a design to one byte for each row and feature. Bin 0 is for missing values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array, Rows, State
from halfseen._base.checks import require_count
from halfseen._base.folds import SAMPLE_ROWS, sampled, spread_rows
from halfseen._data.design import FLAG, LEVEL, NUMBER, Design, Layout
from halfseen._data.knots import FEWEST_OUTLIERS, Knots
from halfseen._parallel.blocks import look_up, rowwise, summed
from halfseen._parallel.partitions import run_all
from halfseen.errors import InputError

# Edges come from a sample: this share of the rows, within these. The more rows there are to learn
# from, the more of the error is due to a misplaced edge.
_SHARE_SAMPLED, _SAMPLE_ROWS = 0.2, (50_000, SAMPLE_ROWS)
# So many bins can spare one, to put an edge at the median: effects often step there.
_BINS_TO_SPARE_ONE = 16
_ABOVE_ALL = np.finfo(float).max
_ENCODING_FOLDS = 5
# A large category is used only if its levels differ by this many standard errors.
_CLEAR_SIGNAL = 2.0
_RUN = 16
_FEATURES_TO_PICK_FROM = 32
# Outliers are few but may hold much of the outcome, so each side may take this share of the bins.
_BINS_FOR_OUTLIERS = 1 / 8

Signal = Callable[[], tuple[Array, Array, Array]]
"""Gives each row's response, its weight, and a number from 0 to 1 that its group shares."""


@dataclass(frozen=True)
class Binner:
    """The features are the numbers, then the categories.

    Attributes
    ----------
    edges : (numbers, a multiple of 16) array, padded with the largest float
    bin_of : (columns after the numbers,) array, the bin that each flag or level stands for
    n_bins, is_category : (features,) arrays
        A category with more levels than bins counts as a number: its levels' shrunken mean.
    """

    edges: Array
    bin_of: Array
    n_bins: Array
    is_category: Array

    @rowwise
    def transform(self, design: Design, used: Array | None = None) -> Array:
        """The bins, (n, features). Rows with no features get one constant column.

        With ``used`` from :meth:`narrowed` there are only those features, and a spare column.
        """
        from halfseen._engines.trees.kernels.bins import bin_flags, bin_numbers

        feature, edges = design.layout.feature[len(self.edges) :], self.edges
        design, width = design.without_frame(), len(self.n_bins)
        picked: Rows = slice(None)
        if used is not None:
            place, width = np.full(width, len(used)), len(used) + 1
            place[used], picked = np.arange(len(used)), used[used < len(edges)]
            feature, edges = place[feature], edges[picked]
        bins, n_runs = np.zeros((len(design), width), np.uint8), edges.shape[1] // 8
        run_ends = np.full((len(edges), max(8, 1 << (n_runs - 1).bit_length())), _ABOVE_ALL)
        run_ends[:, :n_runs] = edges[:, 7::8]

        def fill(rows: slice) -> None:
            part = design.take(rows)
            numbers, flags = part.numbers(), part.marks()
            bin_numbers[numbers.dtype](numbers[:, picked], edges, run_ends, bins[rows])
            if flags is not None:
                starts, columns = (each.astype(np.int64) for each in (flags.indptr, flags.indices))
                bin_flags(starts, columns, feature, self.bin_of, bins[rows])

        run_all(fill, design.partitions())
        return bins

    def narrowed(self, features: Array) -> tuple[Array | None, Array]:
        """The features in use, if they are few among many, and the places of these among them."""
        if (count := len(self.n_bins)) < _FEATURES_TO_PICK_FROM:
            return None, features
        is_used = np.bincount(features.ravel(), minlength=count) > 0
        if 2 * is_used.sum() > count:
            return None, features
        return np.flatnonzero(is_used), (is_used.cumsum() - 1).astype(features.dtype)[features]

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> Binner:
        n_numbers, feature = np.count_nonzero(layout.role == NUMBER), layout.feature
        n_features, (edge_lines, room) = feature.max(initial=0) + 1, state["edges"].shape
        shapes = {
            "bin_of": (len(feature) - n_numbers,),
            "n_bins": (n_features,),
            "is_category": (n_features,),
        }
        if (
            edge_lines != n_numbers
            or room not in range(_RUN, 257, _RUN)
            or (state["edges"][:, -1] < _ABOVE_ALL).any()
            or any(state[k].shape != v for k, v in shapes.items())
        ):
            raise ValueError("the bins do not fit the columns")
        kinds = {"edges": float, "bin_of": np.uint8, "n_bins": np.int64, "is_category": bool}
        binner = cls(
            **{name: state[name].astype(kind, casting="safe") for name, kind in kinds.items()}
        )
        reached = 1 + (binner.edges < _ABOVE_ALL).sum(axis=1)
        is_sorted = (binner.edges[:, 1:] >= binner.edges[:, :-1]).all()
        if not (
            is_sorted
            and (reached < binner.n_bins[:n_numbers]).all()
            and binner.n_bins.max() <= 256
            and (binner.bin_of < binner.n_bins[feature[n_numbers:]]).all()
        ):
            raise ValueError("the bins are out of range")
        return binner


def can_bin(design: Design) -> bool:
    """A wide sparse matrix cannot be binned without making it dense."""
    return not (design.layout.is_wide and design.dense.shape[1] == 0)


def learn_bins(design: Design, max_bins: int, signal: Signal) -> tuple[Binner, Array]:
    """The binner, and the training rows' bins."""
    require_count("max_bins", max_bins, 3, most=256)
    layout = design.layout
    if not can_bin(design):
        raise InputError(
            "Trees would have to make this wide sparse matrix dense.",
            "Use a linear model, or pass the most useful columns as a dense array.",
        )
    feature = layout.feature
    edges = _edges(design, feature, max_bins)
    n_numbers, n_features = len(edges), feature.max(initial=0) + 1
    n_bins, is_category = np.ones(n_features, np.int64), np.zeros(n_features, bool)
    n_bins[:n_numbers] = 2 + (edges < _ABOVE_ALL).sum(axis=1)
    bin_of, held_out = np.zeros(len(feature) - n_numbers, np.uint8), {}
    for each in np.unique(feature[layout.role == LEVEL]):
        columns = np.flatnonzero(feature == each)
        if len(columns) <= max_bins:
            bin_of[columns - n_numbers] = np.arange(len(columns))
            n_bins[each], is_category[each] = len(columns), True
        else:
            codes = _level_codes(design.of_columns(columns))
            bin_of[columns - n_numbers], held_out[each] = _encode(
                codes, len(columns), max_bins, *signal()
            )
            n_bins[each] = max_bins
    binner = Binner(edges, bin_of, n_bins, is_category)
    bins = binner.transform(design)
    for each, values in held_out.items():
        bins[:, each] = values
    return binner, bins


def bin_contents(design: Design, binner: Binner, bins: Array) -> tuple[Array, Array, Array]:
    """Each bin's rows, the mean of their numbers or else the bin, and its side: (features, bins).

    The side is -1 for a bin of low outliers, 1 for one of high outliers, and otherwise 0.
    """
    n_bins = int(binner.n_bins.max())
    means = np.tile(np.arange(n_bins, dtype=float), (bins.shape[1], 1))
    rows, sides = _sample_rows(len(design)), np.zeros(means.shape, np.int8)
    counts, bins = _bin_counts(bins, n_bins), bins[rows]
    for feature, numbers in enumerate(design.numbers_in(rows).T):
        cells, knots = bins[:, feature], _knots_of(design.layout, feature)
        sizes = np.bincount(cells, None, n_bins).clip(1)
        if knots is None:
            means[feature] = np.bincount(cells, numbers, n_bins) / sizes
            continue
        # Held to the knots, or a lone outlier would move its bin's mean; and a sum could overflow.
        held = numbers.clip(knots.edges[0], knots.edges[-1])
        means[feature] = np.bincount(cells, held / sizes[cells], n_bins)
        (low, high), edges = knots.bulk, binner.edges[feature]
        sides[feature, 1 : 1 + np.count_nonzero(edges < low)] = -1
        sides[feature, 2 + np.count_nonzero(edges <= high) :] = 1
    return counts, means, sides


@rowwise
def _level_codes(category: Design) -> Array:
    return category.sparse.indices


@summed
def _bin_counts(bins: Array, n_bins: int) -> Array:
    return np.array([np.bincount(column, minlength=n_bins) for column in bins.T])


def _sample_rows(n_rows: int) -> Rows:
    count = int(np.clip(_SHARE_SAMPLED * n_rows, *_SAMPLE_ROWS))
    return spread_rows(n_rows, count) if n_rows > count else slice(0, n_rows)


def _knots_of(layout: Layout, column: int) -> Knots | None:
    return layout.outlying[column][1] if column in layout.outlying else None


def _edges(design: Design, feature: Array, max_bins: int) -> Array:
    rows, is_flag = _sample_rows(len(design)), design.layout.role == FLAG
    numbers = design.numbers_in(rows)
    gaps = {}
    if is_flag.any():
        by_column = design.without_frame().take(rows).marks()[:, : is_flag.sum()].tocsc()
        gaps = dict(
            zip(feature[is_flag], np.split(by_column.indices, by_column.indptr[1:-1]), strict=True)
        )
    edges = np.full((numbers.shape[1], -(-(max_bins - 1) // _RUN) * _RUN), _ABOVE_ALL)
    n_bins = max_bins - 1
    if (
        len(numbers) < len(design) and max_bins >= _BINS_TO_SPARE_ONE
    ):  # fewer rows would not show it
        n_bins -= n_bins % 2

    def fill(column: int) -> None:
        values = np.sort(
            np.delete(numbers[:, column], gaps[column]) if column in gaps else numbers[:, column]
        )
        if (knots := _knots_of(design.layout, column)) is None:
            cuts = _cuts(values, n_bins)
        else:
            cuts = _cuts_with_outliers(values, knots, n_bins)
        edges[column, : len(cuts)] = cuts

    run_all(fill, range(len(edges)))
    return edges


def _cuts(values: Array, n_bins: int) -> Array:
    """Midpoints between sorted values at evenly spaced ranks, or between all where they are few."""
    steps = np.flatnonzero(values[1:] > values[:-1])
    if len(steps) >= n_bins:
        steps = steps[_spread_out(steps, len(values), n_bins)]
    return values[steps].astype(float) / 2 + values[steps + 1] / 2


def _cuts_with_outliers(values: Array, knots: Knots, n_bins: int) -> Array:
    """Outliers get bins of their own, unless they are too few: then they join the bulk's last."""
    (low, high), cuts = knots.bulk, list[float]()
    for side, far in zip(knots.sides, (values[values < low], values[values > high]), strict=True):
        if len(side) == 1 or len(cuts) + 1 >= n_bins:
            continue
        cuts.append(side[0] / 2 + side[1] / 2)
        taken = 0
        for cut in _cuts(far, max(int(_BINS_FOR_OUTLIERS * n_bins), 1)):
            count = np.searchsorted(far, cut)
            if taken + FEWEST_OUTLIERS <= count <= len(far) - FEWEST_OUTLIERS:
                cuts.append(cut)
                taken = count
    bulk = values[(values >= low) & (values <= high)]
    return np.unique(np.append(cuts, _cuts(bulk, n_bins - len(cuts))))


def _spread_out(steps: Array, n_values: int, n_bins: int) -> Array:
    """Which steps to cut at. A very common value counts as one bin's worth, not as many."""
    if len(steps) == n_values - 1:
        return np.arange(1, n_bins) * n_values // n_bins - 1
    runs = np.diff(steps, prepend=-1, append=n_values - 1)
    for _ in range(3):
        runs = np.minimum(runs, runs.sum() / n_bins)
    ranks = np.cumsum(runs)
    return np.unique(
        np.searchsorted(ranks, np.arange(1, n_bins) * ranks[-1] / n_bins).clip(max=len(steps) - 1)
    )


def _encode(
    codes: Array, n_levels: int, max_bins: int, response: Array, weight: Array, draw: Array
) -> tuple[Array, Array]:
    """Each level's bin by its shrunken mean response, and each row's by that of the other folds.

    With its own response in its level's mean, a row would give itself away.
    """
    excess = weight * (response - np.average(response, weights=weight))
    cell = codes * _ENCODING_FOLDS + (draw * _ENCODING_FOLDS).astype(int)
    sums, weights = (
        np.bincount(cell, x, n_levels * _ENCODING_FOLDS).reshape(n_levels, -1)
        for x in (excess, weight)
    )
    total, size = sums.sum(axis=1), weights.sum(axis=1)
    # Products of different folds' sums measure the spread between levels free of the noise.
    products = total**2 - np.square(sums).sum(axis=1)
    if products.sum() <= _CLEAR_SIGNAL * np.linalg.norm(products):
        return np.zeros(n_levels, np.uint8), np.zeros_like(codes, np.uint8)
    spread = products.sum() / (size**2 - np.square(weights).sum(axis=1)).sum()
    ridge = excess @ excess / weight.sum() / spread
    others = look_up((total[:, None] - sums) / (size[:, None] - weights + ridge), cell)
    cuts = np.quantile(sampled(others), np.arange(1, max_bins - 1) / (max_bins - 1))
    return 1 + np.searchsorted(cuts, total / (size + ridge)), 1 + np.searchsorted(cuts, others)
