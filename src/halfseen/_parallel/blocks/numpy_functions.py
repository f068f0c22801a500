"""What NumPy's functions mean for blocked arrays. Any that is not here is refused."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._parallel.blocks.array import (
    FUNCTIONS,
    Blocked,
    Extent,
    cheaply,
    contracted,
    in_block_order,
    needs_memory,
    record,
    reduced,
    total,
)

MOST_DISTINCT = 1_000_000
_ROW_BY_ROW = (
    *(np.column_stack, np.copy, np.empty_like, np.full_like, np.isin, np.nan_to_num),
    *(np.ones_like, np.stack, np.transpose, np.vander, np.vstack, np.where, np.zeros_like),
)
_REDUCTIONS = {
    np.sum: np.add,
    np.min: np.minimum,
    np.max: np.maximum,
    np.any: np.logical_or,
    np.all: np.logical_and,
}


def _stands_for(*functions: Any) -> Callable[[Any], Any]:
    def register(own: Any) -> Any:
        FUNCTIONS.update(dict.fromkeys(functions, own))
        return own

    return register


FUNCTIONS.update({function: partial(cheaply, function) for function in _ROW_BY_ROW})
FUNCTIONS.update({function: partial(reduced, ufunc) for function, ufunc in _REDUCTIONS.items()})
FUNCTIONS[np.tensordot] = partial(contracted, np.tensordot)
FUNCTIONS[np.searchsorted] = lambda *args, **keywords: record(np.searchsorted, args, keywords)
FUNCTIONS[np.count_nonzero] = lambda array: total(np.count_nonzero, [array])
FUNCTIONS[np.array_equal] = lambda first, second: bool((first == second).all())
FUNCTIONS[np.ptp] = lambda array: array.max() - array.min()
FUNCTIONS[np.linalg.norm] = lambda array: np.sqrt(array @ array)
FUNCTIONS[np.ndim] = lambda array: array.ndim
FUNCTIONS[np.shape] = lambda array: array.shape


@_stands_for(np.clip)
def _clip(array: Blocked, min: Any = None, max: Any = None) -> Blocked:
    return cheaply(np.clip, array, min, max)


@_stands_for(np.mean)
def _mean(array: Blocked, axis: Any = None, **keywords: Any) -> Any:
    count = array.size if axis is None else array.shape[axis]
    return array.sum(axis=axis, **{"dtype": float} | keywords) / count


@_stands_for(np.nanmean)
def _nanmean(array: Blocked) -> Any:
    return total(np.nansum, [array]) / np.count_nonzero(~np.isnan(array))


@_stands_for(np.var)
def _variance(array: Blocked, axis: Any = None) -> Any:
    if axis is not None and axis != array.row_axis:
        return cheaply(np.var, array, axis)
    return np.square(array - _mean(array, axis, keepdims=True)).mean(axis=axis)


@_stands_for(np.std)
def _spread(array: Blocked, axis: Any = None) -> Any:
    return np.sqrt(_variance(array, axis))


@_stands_for(np.average)
def _average(array: Blocked, weights: Blocked) -> Any:
    weighted, weight = total(_weighted_sums, [array, weights])
    return weighted / weight


def _weighted_sums(values: Array, weights: Array) -> tuple[Any, Any]:
    return (values * weights).sum(dtype=float), weights.sum(dtype=float)


@_stands_for(np.bincount)
def _bincount(codes: Blocked, weights: Blocked | None = None, minlength: int = 0) -> Array:
    return total(np.bincount, [codes, weights, minlength], combine=_add_padded)


def _add_padded(first: Array, second: Array) -> Array:
    shorter, longer = sorted((first, second), key=len)
    return longer + np.pad(shorter, (0, len(longer) - len(shorter)))


@_stands_for(np.flatnonzero)
def _positions(array: Blocked) -> Blocked:
    positions = cheaply(np.flatnonzero, array)
    positions.extent, positions.offsets = Extent(), np.cumsum([0, *array.lengths[:-1]])
    return positions


@_stands_for(np.unique)
def _distinct(array: Blocked, return_inverse: bool = False) -> Any:
    distinct = total(np.unique, [array], combine=_union)
    return (distinct, np.searchsorted(distinct, array)) if return_inverse else distinct


def _union(first: Array, second: Array) -> Array:
    if len(union := np.union1d(first, second)) > MOST_DISTINCT:
        raise needs_memory(f"Listing over {MOST_DISTINCT:,} different values")
    return union


def _position_of(find: Any, array: Blocked, axis: Any = None) -> Any:
    if axis is not None and axis != array.row_axis:
        return cheaply(find, array, axis)
    places, values = zip(*in_block_order(_extreme, array, find), strict=True)
    lengths = [length for length in array.lengths if length]
    return sum(lengths[: (block := int(find(values)))]) + places[block]


def _extreme(block: Array, find: Any) -> tuple[int, Any]:
    return (place := int(find(block))), block[place]


FUNCTIONS.update({find: partial(_position_of, find) for find in (np.argmax, np.argmin)})
