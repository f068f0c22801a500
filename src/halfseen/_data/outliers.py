"""Finding outliers, such as 9999 or a few very large customers, which would flatten a line.

A value is an outlier if an empty stretch parts it from the bulk that the bulk's own tail cannot
explain. That is read from counts of rows by their distance from a typical value, which add up.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import spread_rows
from halfseen._data.knots import FEWEST_OUTLIERS, Knots, stored
from halfseen._data.moments import Moments, dense_moments
from halfseen._parallel.blocks import rowwise, summed
from halfseen._parallel.partitions import run_all

# Samples, which pick the columns to read whole.
_ROWS_FOR_QUARTILES, _ROWS_FOR_TAILS = 255, 20_000
# Without these last bits, a double numbers one of eight bins for each doubling.
_DROPPED_BITS = 49
_N_BINS = 2 ** (63 - _DROPPED_BITS)
_TAIL_ROWS = 20  # the last of the bulk, which show how heavy its tail is
_LEAST_RATIO = 5.0  # between the ends of an empty stretch; a line bridges a narrower one
# Minus the logarithm of the chance that a power-law tail leaves such a stretch empty.
_LEAST_EVIDENCE = 12.0
# With more rows than this beyond the stretch, the quartiles no longer mark out a bulk.
_MOST_SHARE = 0.25
# Rows at the middle itself, as of a rare flag, count towards the bulk only against so wide a
# stretch. Across a narrower one the column is a short scale, which a line serves well.
_WIDE_RATIO = 30.0
# Rows that a sample missed matter only if they widen the column's spread by more than this.
_WIDER = 1.3
# Outliers this many bins apart, about a tenth of their size, may be tiers with their own outcomes.
_BINS_BETWEEN_TIERS = 2
# Every knot costs a parameter, and few real columns have more tiers on one side.
_MOST_KNOTS = 6
# Knots count from the bulk's mean in this many of its standard deviations. At exactly 1 a balanced
# flag would lie on a bin's border, and rounding would decide its side.
_KNOT_UNIT = 1.03


def find_outliers(
    numbers: Array, weight: Array, moments: Moments, name_of: Callable[[int], str]
) -> tuple[dict[int, Knots], Moments]:
    """The knots of each column that has outliers, and the moments as if those were gaps."""
    columns, low, high = _bulk_ranges(numbers, weight, moments)
    if len(columns) == 0:
        return {}, moments
    bulk = dense_moments(_within(numbers, columns, low, high), weight)
    # Measured from the bulk's moments, knots depend neither on units nor on the order of rows.
    mean, unit = bulk.mean, _KNOT_UNIT * bulk.spread
    kept = np.flatnonzero(unit > 0)
    counts = _side_counts(numbers, weight, *(x[kept] for x in (columns, low, high, mean, unit)))
    knots = {
        int(columns[j]): _knots(each, mean[j], unit[j], name_of(columns[j]))
        for j, each in zip(kept, counts, strict=True)
    }
    parts = {field.name: getattr(moments, field.name).copy() for field in fields(moments)}
    for name, part in parts.items():
        part[columns[kept]] = getattr(bulk, name)[kept]
    return knots, replace(moments, **parts)


def _bulk_ranges(numbers: Array, weight: Array, moments: Moments) -> tuple[Array, Array, Array]:
    """The columns with outliers, and for each a range that holds the bulk alone."""
    rows = spread_rows(len(numbers), _ROWS_FOR_QUARTILES)
    sample = np.sort(numbers[rows], axis=0).astype(float)
    last = np.isfinite(sample).sum(axis=0).clip(1) - 1
    low, middle, high = np.take_along_axis(sample, np.outer([1, 2, 3], last) // 4, axis=0)
    with np.errstate(all="ignore"):
        # Only columns whose spread comes from their tails are read again, and no flags.
        is_suspect = (moments.spread > high - low) & (moments.unit == moments.spread)
    suspects = np.flatnonzero(is_suspect & np.isfinite(middle))
    if len(suspects) and len(numbers) > 2 * _ROWS_FOR_TAILS:
        sample = numbers[spread_rows(len(numbers), _ROWS_FOR_TAILS)][:, suspects].astype(float)
        pairs = zip(suspects, sample.T, strict=True)
        suspects = suspects[[not _is_tame(x, middle[j], moments.spread[j]) for j, x in pairs]]
    counts = _all_counts(numbers, weight, suspects, middle) if len(suspects) else []
    reach = np.array(list(map(_reach, counts)))
    columns, reach = suspects[np.isfinite(reach)], reach[np.isfinite(reach)]
    return columns, middle[columns] - reach, middle[columns] + reach


def _is_tame(sample: Array, middle: float, spread: float) -> bool:
    """Whether a sample has no empty stretch, and shows nearly all of its column's spread."""
    present = sample[np.isfinite(sample)] / spread
    if len(present) == 0 or _WIDER * present.std() < 1:
        return False
    distance = np.sort(np.abs(present[present != middle / spread] - middle / spread))
    outer = distance[len(distance) // 2 :]
    return bool((outer[1:] < _LEAST_RATIO * outer[:-1]).all())


@summed
def _all_counts(numbers: Array, weight: Array, columns: Array, middle: Array) -> list[Array]:
    in_use = slice(None) if weight.min() > 0 else weight > 0
    return run_all(lambda j: _counts(numbers[in_use, j], middle[j]), columns.tolist())


def _counts(values: Array, middle: float) -> Array:
    """Rows by the bin of their distance from the middle; the first bin is the middle itself."""
    with np.errstate(over="ignore"):
        distance = np.abs(np.subtract(values, middle, dtype=float))
    return np.bincount(
        distance[np.isfinite(distance)].view(np.int64) >> _DROPPED_BITS, minlength=_N_BINS
    )


def _reach(counts: Array) -> float:
    """How far from the middle the bulk may lie: infinity, unless there are outliers."""
    bins = np.flatnonzero(counts[1:]) + 1
    sizes, logs = counts[bins], np.log(_start_of(bins))
    for last in np.flatnonzero(np.diff(logs) >= np.log(_LEAST_RATIO)):
        within, beyond = sizes[: last + 1].sum(), sizes[last + 1 :].sum()
        gap = logs[last + 1] - logs[last]
        total = counts.sum() if gap >= np.log(_WIDE_RATIO) else within + beyond
        if within <= _TAIL_ROWS or beyond > _MOST_SHARE * total:
            continue
        tail = np.repeat(logs[: last + 1], sizes[: last + 1].clip(max=_TAIL_ROWS + 1))
        heaviness = tail[-_TAIL_ROWS:].mean() - tail[-_TAIL_ROWS - 1]  # Hill's estimate
        if beyond * gap > _LEAST_EVIDENCE * heaviness:
            return float(np.exp(logs[last : last + 2].mean()))
    return np.inf


def _start_of(bins: Array) -> Array:
    return (bins.astype(np.int64) << _DROPPED_BITS).view(float)


@rowwise
def _within(numbers: Array, columns: Array, low: Array, high: Array) -> Array:
    chosen = numbers[:, columns]
    return np.where((chosen < low) | (chosen > high), np.nan, chosen)


@summed
def _side_counts(numbers: Array, weight: Array, *by_column: Array) -> list[Array]:
    """For each column, counts as in :func:`_counts` of the bulk and outliers, low then high."""
    in_use, counts = weight > 0, []
    for column, low, high, mean, unit in zip(*by_column, strict=True):
        values = numbers[in_use, column].astype(float)
        parts = [(values >= low) & (values <= mean), values < low]
        parts += [(values >= mean) & (values <= high), values > high]
        counts.append(np.array([_counts(stored(values[part], mean, unit), 0) for part in parts]))
    return counts


def _knots(counts: Array, mean: float, unit: float, name: str) -> Knots:
    """Knots lie on the bins' borders, so that none is a row's own value."""
    sides = []
    for sign, bulk, far in zip((-1, 1), counts[::2], counts[1::2], strict=True):
        bins = np.append(np.flatnonzero(bulk).max(initial=0) + 1, _knot_bins(far))
        sides.append(np.unique(stored(mean + sign * unit * _start_of(bins))))
    below, above = sides
    return Knots(np.append(below, above), len(below) - 1, name)


def _knot_bins(counts: Array) -> Array:
    """The bins near both ends of each tier of outliers, with enough rows to rest on."""
    bins = np.flatnonzero(counts)
    so_far, ends = counts[bins].cumsum(), [0]
    if counts.sum() < FEWEST_OUTLIERS:
        return bins[:0]
    for end in so_far[np.flatnonzero(np.diff(bins) >= _BINS_BETWEEN_TIERS)]:
        if ends[-1] + FEWEST_OUTLIERS <= end <= so_far[-1] - FEWEST_OUTLIERS:
            ends.append(end)
    first, last = np.array(ends), np.array([*ends[1:], so_far[-1]]) - 1
    middle, inset = (first + last) // 2, FEWEST_OUTLIERS - 1
    ranks = np.append(np.minimum(first + inset, middle), np.maximum(last - inset, middle))
    found = np.unique(bins[np.searchsorted(so_far, ranks, "right")])
    return found[np.linspace(0, len(found) - 1, min(len(found), _MOST_KNOTS)).round().astype(int)]
