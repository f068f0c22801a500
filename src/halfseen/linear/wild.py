"""Wild numbers, such as 9999 for "unknown", which would flatten a line through the others.

A value is wild if an empty stretch parts it from the rest that their own tail cannot explain.
That is read from counts of rows by their distance from a typical value, which add up over rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from halfseen.arrays import Array, State
from halfseen.blocks import rowwise, summed
from halfseen.folds import spread_rows
from halfseen.linear.moments import Moments
from halfseen.partitions import run_all
from halfseen.tables.schema import Features

_ROWS_FOR_QUARTILES, _ROWS_FOR_TAILS = 255, 20_000
# Without these last bits, a double numbers one of eight bins for each doubling.
_DROPPED_BITS = 49
_N_BINS = 2 ** (63 - _DROPPED_BITS)
_TAIL_ROWS = 20
_LEAST_RATIO = 5.0
# Minus the logarithm of the chance that a power-law tail leaves such a stretch empty.
_SURPRISE = 12.0
# More rows than the first share are a population of their own, unless they hold one code,
# or a few that are very far out.
_STRAY_SHARE, _CODED_SHARE = 0.01, 0.25
_MOST_CODES, _CODES_RATIO = 4, 30.0
# Rows that a sample missed matter only if they widen the column's spread by more than this.
_WIDER = 1.3


@dataclass(frozen=True)
class Limits:
    """For the numeric ``columns`` that held wild values, the range beyond which one is missing."""

    columns: Array
    low: Array
    high: Array

    def applied(self, features: Features) -> Features:
        is_ours = features.is_copy and isinstance(features.numbers, np.ndarray)
        return replace(features, numbers=self._tamed(features.numbers, is_ours), is_copy=True)

    @rowwise
    def _tamed(self, numbers: Any, is_ours: bool) -> Array:
        if sparse.issparse(numbers):
            numbers = numbers.toarray()
        elif not is_ours:
            numbers = numbers.copy(order="K")
        for column, low, high in zip(self.columns, self.low, self.high, strict=True):
            values = numbers[:, column]
            values[((values < low) | (values > high)) & np.isfinite(values)] = np.nan
        return numbers

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_columns: int) -> Limits:
        columns, low, high = (
            state["columns"].astype(int, casting="safe"),
            state["low"],
            state["high"],
        )
        is_known = np.array_equal(columns, np.intersect1d(columns, np.arange(n_columns)))
        if not (is_known and columns.shape == low.shape == high.shape and (low < high).all()):
            raise ValueError("the limits do not fit the columns")
        return cls(columns, low, high)


def find_limits(numbers: Array, weight: Array, moments: Moments, vouched: Array) -> Limits | None:
    """The limits, if any column that is not ``vouched`` for holds wild values."""
    rows = spread_rows(len(numbers), min(len(numbers), _ROWS_FOR_QUARTILES))
    sample = np.sort(numbers[rows], axis=0).astype(float)
    last = np.isfinite(sample).sum(axis=0).clip(1) - 1
    low, middle, high = np.take_along_axis(sample, np.outer([1, 2, 3], last) // 4, axis=0)
    with np.errstate(all="ignore"):
        # Only columns whose spread comes from their tails are read again, and no flags.
        is_suspect = (moments.spread > high - low) & (moments.unit == moments.spread) & ~vouched
    suspects = np.flatnonzero(is_suspect & np.isfinite(middle))
    if len(suspects) and len(numbers) > 2 * _ROWS_FOR_TAILS:
        sample = numbers[spread_rows(len(numbers), _ROWS_FOR_TAILS)][:, suspects].astype(float)
        pairs = zip(suspects, sample.T, strict=True)
        suspects = suspects[[not _is_tame(x, middle[j], moments.spread[j]) for j, x in pairs]]
    if len(suspects) == 0:
        return None
    reach = np.array(list(map(_reach, _all_counts(numbers, weight, suspects, middle))))
    columns, reach = suspects[np.isfinite(reach)], reach[np.isfinite(reach)]
    return Limits(columns, middle[columns] - reach, middle[columns] + reach) if len(reach) else None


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
    """How far from the middle a value may lie: infinity, unless some are wild."""
    bins = np.flatnonzero(counts[1:]) + 1
    sizes, logs = counts[bins], np.log((bins << _DROPPED_BITS).view(float))
    for last in np.flatnonzero(np.diff(logs) >= np.log(_LEAST_RATIO)):
        within, beyond = sizes[: last + 1].sum(), sizes[last + 1 :].sum()
        gap, far = logs[last + 1] - logs[last], bins[last + 1 :]
        is_coded = np.ptp(far) <= 1 or (len(far) <= _MOST_CODES and gap >= np.log(_CODES_RATIO))
        most = (_CODED_SHARE if is_coded else _STRAY_SHARE) * (within + beyond)
        if within <= _TAIL_ROWS or beyond > most:
            continue
        tail = np.repeat(logs[: last + 1], sizes[: last + 1].clip(max=_TAIL_ROWS + 1))
        heaviness = tail[-_TAIL_ROWS:].mean() - tail[-_TAIL_ROWS - 1]  # Hill's estimate
        if beyond * gap > _SURPRISE * heaviness:
            return float(np.exp(logs[last : last + 2].mean()))
    return np.inf
