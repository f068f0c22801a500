"""Scores that differ only by rounding are tied: their order follows the sums that made them."""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import spread_rows
from halfseen._parallel.blocks import rowwise

# The widest relative error of rounding, and the fewest rows of a tie. In single precision two or
# three scores come as near by chance.
_DOUBLE, _SINGLE = (1e-12, 2), (1e-6, 4)
# An effect is a difference, with the error of its terms: chances, up to so many times as large.
_CANCELLATION = 100
# A tie lies so many errors away from other scores. Scores that are merely dense do not.
_ISOLATION = 100
_MOST_SORTED = 2**15  # ties are sought in a sample, to spare a sort of all the rows


def without_rounding(score: Array) -> Array:
    """The scores, with each narrow and isolated run of them set to one value."""
    sample = np.sort(score[spread_rows(len(score), _MOST_SORTED)])
    if (sample == sample.round()).all():  # whole numbers are exact, however large
        return score
    size = np.abs(sample)
    # All that rounding leaves of an effect of zero is its terms' last few bits.
    if size.max() < _SINGLE[0] and np.median(np.frexp(size[size > 0])[0] * 2**10 % 1) == 0:
        return np.zeros_like(score)
    with np.errstate(over="ignore"):
        relative, fewest = _SINGLE if (sample == sample.astype(np.float32)).all() else _DOUBLE
        error = relative * size.clip(min(1.0, _CANCELLATION * size.max()))
        breaks = np.flatnonzero(np.diff(sample) > _ISOLATION * error[1:])
    first, last = np.append(0, breaks + 1), np.append(breaks, len(sample) - 1)
    low, high, error = sample[first], sample[last], error[first]
    is_tie = (low < high) & (high <= low + error) & (last - first + 1 >= fewest)
    return _snapped(score, low[is_tie], high[is_tie], error[is_tie]) if is_tie.any() else score


@rowwise
def _snapped(score: Array, low: Array, high: Array, error: Array) -> Array:
    run = np.searchsorted(high + error, score).clip(max=len(high) - 1)
    is_inside = (score >= (low - error)[run]) & (score <= (high + error)[run])
    return np.where(is_inside, np.clip(0, low, high)[run], score)
