"""Weighted means and spreads of numeric columns, safe for any units."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.partitions import add_up, run_all, split_rows

# Values this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Moments:
    """Per column: mean and standard deviation of the values present, and two findings."""

    mean: Array
    spread: Array
    missing_share: Array
    is_awkward: Array
    """Too large, small or off-centre for arithmetic on the values as they are stored."""


def dense_moments(numbers: Array, weight: Array) -> Moments:
    """One quick pass, then a careful one over the columns for which that is not accurate."""
    is_even = weight.min() == weight.max()
    relative = weight if is_even else weight / weight.mean()

    def sums(rows: slice) -> tuple[Array, Array]:
        block = numbers[rows]
        share = np.ones(len(block), block.dtype) if is_even else relative[rows].astype(block.dtype)
        with np.errstate(all="ignore"):
            squares = np.einsum("ij,ij->j", block, block) if is_even else share @ np.square(block)
            return (share @ block).astype(float), squares.astype(float)

    with np.errstate(all="ignore"):
        first, second = add_up(sums, split_rows(*numbers.shape))
        mean = first / len(numbers)
        spread = np.sqrt(second / len(numbers) - mean**2)
    doubtful = np.flatnonzero(~_is_comfortable(mean, spread, numbers.dtype))
    missing_share = np.zeros(len(mean))
    careful = run_all(lambda column: _careful(numbers[:, column], weight), doubtful.tolist())
    if careful:
        mean[doubtful], spread[doubtful], missing_share[doubtful] = np.transpose(careful)
    return Moments(mean, spread, missing_share, ~_is_comfortable(mean, spread, numbers.dtype))


def sparse_moments(numbers: Any, weight: Array, of_nonzeros: bool) -> Moments:
    """The same for a CSR matrix.

    With ``of_nonzeros`` the spread is the root mean square of the entries that are not zero.
    That is as free of units as the standard deviation, and does not inflate rare words.
    """
    width, columns = numbers.shape[1], numbers.indices
    share = np.repeat(weight / weight.sum(), np.diff(numbers.indptr))
    values = np.nan_to_num(numbers.data)
    unit = np.full(width, np.finfo(float).tiny)
    np.maximum.at(unit, columns, np.abs(values))
    values /= unit[columns]
    missing = np.bincount(columns, share * np.isnan(numbers.data), width)
    present = np.maximum(1 - missing, _ROUNDING)
    mean = np.bincount(columns, share * values, width) / present
    share *= values != 0
    nonzero = np.bincount(columns, share, width)
    if of_nonzeros:
        variance = np.bincount(columns, share * values**2, width) / np.maximum(nonzero, 1e-300)
    else:
        about_mean = np.bincount(columns, share * (values - mean[columns]) ** 2, width)
        zeros = np.where(present - nonzero > 1e-10, present - nonzero, 0)
        variance = (about_mean + zeros * mean**2) / present
    spread = np.where(variance > 1e-20, np.sqrt(variance), 0) * unit
    is_awkward = (spread > 0) & ~_is_comfortable(np.zeros(width), spread, numbers.dtype)
    return Moments(mean * unit, spread, missing, is_awkward)


def _is_comfortable(mean: Array, spread: Array, dtype: np.dtype[Any]) -> Array:
    # Centring happens after the products, so a mean far from zero costs digits.
    farthest = 10 if dtype == np.float32 else 300
    return (spread > 1e-9) & (spread < 1e9) & (np.abs(mean) / farthest <= spread)


def _careful(column: Array, weight: Array) -> tuple[float, float, float]:
    values = column.astype(float)
    present = np.isfinite(values)
    values[~present] = 0
    share = weight * present
    total, unit = share.sum(), np.abs(values).max()
    missing_share = float(weight @ ~present / weight.sum())
    if total == 0 or unit == 0:
        return 0.0, 0.0, missing_share
    values /= unit
    origin = values[share.argmax()]
    values -= origin
    mean = share @ values / total
    spread = np.sqrt(share @ np.square(values - mean) / total)
    return (mean + origin) * unit, spread * unit if spread > _ROUNDING else 0.0, missing_share
