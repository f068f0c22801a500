"""Weighted means and spreads of numeric columns, safe for any units."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._parallel.blocks import each_block, summed
from halfseen._parallel.partitions import add_up, run_all, split_rows

# Values this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Moments:
    """Per column, the mean and standard deviation of the values present, and what follows."""

    mean: Array
    spread: Array
    unit: Array
    """What the column is divided by: its standard deviation or, where it has two values, half
    their distance. Dividing a rare flag by its standard deviation would let it overfit."""
    missing_share: Array
    is_awkward: Array
    """Too large, small or off-centre for arithmetic on the values as they are stored."""


def dense_moments(numbers: Array, weight: Array) -> Moments:
    """One quick pass, then a careful one over the columns for which that is not accurate."""
    is_even = weight.min() == weight.max()
    with np.errstate(all="ignore"):
        first, second = _plain_sums(numbers, None if is_even else weight / weight.mean())
        mean = first / len(numbers)
        spread = np.sqrt(second / len(numbers) - mean**2)
    doubtful = np.flatnonzero(~_is_comfortable(mean, spread, numbers.dtype))
    missing_share = np.zeros(len(mean))
    if len(doubtful):
        mean[doubtful], spread[doubtful], missing_share[doubtful] = _careful(
            numbers, doubtful, weight
        )
    unit = spread.copy()
    head = np.sort(numbers[:64], axis=0)
    flags = np.flatnonzero(((head[1:] > head[:-1]).sum(axis=0) <= 1) & (spread > 0))
    if len(flags):
        unit[flags] = _half_ranges(numbers, flags)
        unit = np.where(unit > 0, unit, spread)
    return Moments(mean, spread, unit, missing_share, ~_is_comfortable(mean, spread, numbers.dtype))


def sparse_moments(numbers: Any, weight: Array, of_nonzeros: bool) -> Moments:
    """The same for a CSR matrix.

    With ``of_nonzeros`` every column is treated like a flag: its unit is half the root mean
    square of the entries that are not zero, so that rare words are not inflated.
    """
    width, columns = numbers.shape[1], numbers.indices
    share = np.repeat(weight / weight.sum(), np.diff(numbers.indptr))
    values = np.nan_to_num(numbers.data)
    largest = np.full(width, np.finfo(float).tiny)
    np.maximum.at(largest, columns, np.abs(values))
    values /= largest[columns]
    missing = np.bincount(columns, share * np.isnan(numbers.data), width)
    present = np.maximum(1 - missing, _ROUNDING)
    mean = np.bincount(columns, share * values, width) / present
    share *= values != 0
    nonzero = np.bincount(columns, share, width)
    about_mean = np.bincount(columns, share * (values - mean[columns]) ** 2, width)
    zeros = np.where(present - nonzero > 1e-10, present - nonzero, 0)
    variance = (about_mean + zeros * mean**2) / present
    spread = np.where(variance > 1e-20, np.sqrt(variance), 0) * largest
    typical = np.sqrt(np.bincount(columns, share * values**2, width) / np.maximum(nonzero, TINY))
    is_flag = np.abs(mean * present) > (1 - 1e-12) * nonzero
    unit = np.where(is_flag | of_nonzeros, typical * largest / 2, spread)
    is_awkward = (spread > 0) & ~_is_comfortable(np.zeros(width), spread, numbers.dtype)
    return Moments(mean * largest, spread, unit, missing, is_awkward)


@summed
def _plain_sums(numbers: Array, relative: Array | None) -> tuple[Array, ...]:
    def sums(rows: slice) -> tuple[Array, Array]:
        block = numbers[rows]
        with np.errstate(all="ignore"):
            if relative is None:
                both = np.ones(len(block), block.dtype) @ block, np.einsum("ij,ij->j", block, block)
            else:
                share = relative[rows].astype(block.dtype)
                both = share @ block, share @ np.square(block)
        return both[0].astype(float), both[1].astype(float)

    with np.errstate(all="ignore"):
        return add_up(sums, split_rows(*numbers.shape))


def _half_ranges(numbers: Array, columns: Array) -> Array:
    """Half the distance between each column's two values; 0 where it has more."""
    seen = np.vstack(each_block(_ends, numbers, columns))
    low, high = np.fmin.reduce(seen), np.fmax.reduce(seen)
    return np.where(((seen > low) & (seen < high)).any(axis=0), 0, high / 2 - low / 2)


def _ends(numbers: Array, columns: Array) -> Array:
    """For each partition the least and greatest value and, if there is a third, their middle."""

    def ends(rows: slice) -> Array:
        block = np.asfortranarray(numbers[rows, columns])
        low, high = np.fmin.reduce(block), np.fmax.reduce(block)
        between = ((block > low) & (block < high)).any(axis=0)
        return np.array([low, high, np.where(between, low / 2 + high / 2, low)], dtype=float)

    return np.vstack(run_all(ends, split_rows(*numbers.shape)))


def _is_comfortable(mean: Array, spread: Array, dtype: np.dtype[Any]) -> Array:
    # Centring happens after the products, so a mean far from zero costs digits.
    farthest = 10 if dtype == np.float32 else 300
    return (spread > 1e-9) & (spread < 1e9) & (np.abs(mean) / farthest <= spread)


def _careful(numbers: Array, columns: Array, weight: Array) -> tuple[Array, Array, Array]:
    """The mean, spread and missing share, pooled from those of the blocks."""
    by_block = np.array(each_block(_careful_columns, numbers, columns, weight))
    present, missing, means, spreads = by_block.transpose(2, 0, 1)
    share = present / present.sum(axis=0).clip(TINY)
    origin = np.take_along_axis(means, share.argmax(axis=0)[None], 0)[0]
    unit = np.maximum(np.abs(means), spreads).max(axis=0).clip(TINY)
    offsets = means / unit - origin / unit
    offset = (share * offsets).sum(axis=0)
    spread = np.sqrt((share * ((spreads / unit) ** 2 + (offsets - offset) ** 2)).sum(axis=0))
    missing_share = missing.sum(axis=0) / (present + missing).sum(axis=0)
    return origin + offset * unit, np.where(spread > _ROUNDING, spread * unit, 0), missing_share


def _careful_columns(numbers: Array, columns: Array, weight: Array) -> list[tuple[float, ...]]:
    return run_all(lambda column: _careful_column(numbers[:, column], weight), columns.tolist())


def _careful_column(column: Array, weight: Array) -> tuple[float, float, float, float]:
    """The weight that is present and that is missing, the mean and the spread."""
    values = column.astype(float)
    present = np.isfinite(values)
    values[~present] = 0
    share = weight * present
    total, missing, unit = share.sum(), float(weight @ ~present), np.abs(values).max()
    if total == 0 or unit == 0:
        return total, missing, 0.0, 0.0
    values /= unit
    origin = values[share.argmax()]
    values -= origin
    mean = share @ values / total
    spread = np.sqrt(share @ np.square(values - mean) / total)
    return total, missing, (mean + origin) * unit, spread * unit if spread > _ROUNDING else 0.0
