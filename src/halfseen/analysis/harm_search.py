"""The search of the features for one group that an arm seems to harm."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from halfseen._base.arrays import Array
from halfseen._base.folds import spread_rows
from halfseen._causal.study import Study
from halfseen._data.design import LEVEL, Design
from halfseen._data.encoder import Encoder
from halfseen._data.tables.reading import DATE
from halfseen._engines.trees.binning import can_bin
from halfseen.analysis.groups import Group
from halfseen.inference import ALPHA

# The group is then tested and measured on every row, so a sample is enough to find it.
_ROWS_SEARCHED = 100_000
_QUANTILES = np.arange(1, 10) / 10
# A smaller group, or a smaller rest, has too few rows of each arm for its noise to be known.
_LEAST_SHARE, _FEWEST_ROWS = 0.02, 40


@dataclass(frozen=True)
class Search:
    """The candidate groups, each with sums over its rows in each fold.

    Attributes
    ----------
    looks : (groups,) array
        What each one's p-value is multiplied by. The columns share the chance of a false finding
        equally, and so do the cuts or levels of a column.
    sums : (groups, folds, moments) array, as in :func:`_moments`
    totals : (folds, moments) array, the same for all rows
    """

    groups: list[Group]
    looks: Array
    sums: Array
    totals: Array

    @classmethod
    def of(cls, study: Study, arm: int, folds: Array) -> Search:
        """``folds`` holds codes from 0, and a higher outcome is a better one."""
        rows = spread_rows(len(folds), _ROWS_SEARCHED)
        some = study.take(rows)
        contrast, (encoder, design) = some.contrast(arm), some.features
        in_fold = folds[rows][contrast.rows, None] == np.arange(int(folds.max()) + 1)
        moments = in_fold[:, :, None] * _moments(contrast.effect, contrast.weight)[:, None]
        flat = moments.reshape(len(moments), -1)
        design = design.without_frame().take(contrast.rows)
        columns = [*_cuts(encoder, design, flat), *_levels(encoder, design, flat)]
        groups = [group for own, _, _ in columns for group in own]
        looks = [len(columns) * count for own, _, count in columns for _ in own]
        sums = np.vstack([flat[:0], *(each for _, each, _ in columns)])
        return cls(groups, np.array(looks), sums.reshape(-1, *moments.shape[1:]), moments.sum(0))

    def best(self, without: int | None = None) -> int | None:
        """The place of the most harmed group that clearly differs; else of the nearest to that.

        The fold ``without`` has no part in the choice.
        """
        is_used = np.arange(len(self.totals)) != without
        inside, whole = self.sums[:, is_used].sum(axis=1).T, self.totals[is_used].sum(axis=0)
        outside = whole[:, None] - inside
        with np.errstate(all="ignore"):
            (mean, variance), (other, other_variance) = _mean(inside), _mean(outside)
            z = (mean - other) / np.sqrt(variance + other_variance)
        is_large = np.minimum(inside[0], outside[0]) >= max(_FEWEST_ROWS, _LEAST_SHARE * whole[0])
        places = np.flatnonzero(is_large & (mean < 0) & (z < 0))
        p_values = np.maximum(2 * special.ndtr(z[places]) * self.looks[places], ALPHA)
        return int(places[np.lexsort((inside[2, places], p_values))[0]]) if len(places) else None


def _moments(effect: Array, weight: Array) -> Array:
    """What the weighted mean of any set of rows, and its variance, are worked out from."""
    part = weight * effect
    return np.column_stack([np.ones_like(part), weight, part, weight**2, weight * part, part**2])


def _mean(sums: Array) -> tuple[Array, Array]:
    _, weight, total, squared_weight, product, square = sums
    mean = total / weight
    return mean, (square - 2 * mean * product + mean**2 * squared_weight) / weight**2


Candidates = tuple[list[Group], Array, int]
"""One column's groups, their sums, and the number of different comparisons among them."""


def _cuts(encoder: Encoder, design: Design, moments: Array) -> Iterator[Candidates]:
    if not can_bin(design):
        return
    schema, numbers, marks = encoder.schema, design.numbers(), design.marks()
    for slot, position in enumerate(schema.numeric):
        name, reading = schema.names[position], schema.reading(position)
        if reading.kind == DATE:  # a range of past dates may hold none of the next file's rows
            continue
        values = numbers[:, slot].astype(float) * encoder.divisor[slot] + encoder.shift[slot]
        is_known = np.ones(len(values), bool)
        for flag in np.flatnonzero(encoder.flagged == slot):
            is_known = marks[:, [flag]].toarray()[:, 0] == 0
        known = values[is_known]
        if not len(known) or not (spread := _range(known)) > 0:
            continue
        if len(ends := np.unique(known)) == 2:
            groups = [Group.equal_to(name, _rounded(end, spread / 1e3), reading) for end in ends]
            cuts = ends[:1]
        else:
            edges = np.quantile(known, _QUANTILES, method="lower")
            cuts = np.unique([_rounded(each, _range(edges) or spread) for each in edges])
            groups = [Group(name, high=cut, reading=reading) for cut in cuts.tolist()]
            groups += [Group(name, low=cut, reading=reading) for cut in cuts.tolist()]
        rows = np.flatnonzero(is_known)
        places = np.ones(len(rows)), (np.searchsorted(cuts, known), rows)
        below = (sparse.csr_array(places, (len(cuts) + 1, len(values))) @ moments).cumsum(axis=0)
        yield groups, np.vstack([below[:-1], below[-1] - below[:-1]]), len(cuts)


def _levels(encoder: Encoder, design: Design, moments: Array) -> Iterator[Candidates]:
    schema, layout = encoder.schema, encoder.layout
    if not schema.categories or not can_bin(design):
        return
    sums = design.marks().T @ moments
    for position, levels in schema.categories.items():
        columns = np.flatnonzero((layout.source == position) & (layout.role == LEVEL))
        name, reading = schema.names[position], schema.reading(position)
        groups = [Group(name, level, reading=reading) for level in levels]
        count = len(levels) if len(levels) > 2 else 1
        yield groups, sums[columns[1:] - len(schema.numeric)], count


def _range(values: Array) -> float:
    return min(float(values.max()) - float(values.min()), sys.float_info.max)


def _rounded(value: float, spread: float) -> float:
    """To a hundredth of the spread or finer: a cut that a person can read, and no row's value."""
    return round(float(value), 2 - int(np.floor(np.log10(spread))))
