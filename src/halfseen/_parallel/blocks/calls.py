"""Functions of ordinary arrays that also take blocked ones, and say how their results join up."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from halfseen._base.arrays import Array
from halfseen._parallel.blocks.array import (
    Blocked,
    blocked_in,
    cheaply,
    in_block_order,
    needs_memory,
    record,
    split,
    total,
)
from halfseen._parallel.blocks.plan import is_steering

Function = TypeVar("Function", bound=Callable[..., Any])


class WholeRows:
    """Base of the inputs that read or sort the rows in a way of their own, and so need them all."""


@contextmanager
def blockwise() -> Iterator[None]:
    """Let blocked arrays through. Outside it they are refused, and ordinary ones cost no search."""
    token = is_steering.set(True)
    try:
        yield
    finally:
        is_steering.reset(token)


def is_dask(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def require_at_hand(values: Any) -> None:
    """Refuse rows in blocks or on a cluster, where they meet a method that cannot take them."""
    if is_dask(values) or (isinstance(values, Blocked) and not is_steering.get()):
        raise needs_memory("This method")


def rowwise(function: Function) -> Function:
    """For a function that gives arrays with a value for each row of its first blocked argument.

    Blocked arrays may lie within tuples, lists, dicts and dataclasses. It must work on no rows.
    """
    return _on_blocks(function, record)


def summed(function: Function) -> Function:
    """For a function that gives sums over rows. Only such a one may change a mutable array."""
    return _on_blocks(function, total)


def each_block(function: Callable[..., Any], rows: Any, *others: Any) -> list[Any]:
    """The function's result for each block that has rows; an ordinary array is one block."""
    if isinstance(rows, Blocked):
        return in_block_order(function, rows, *others)
    return [function(rows, *others)]


def mutable(array: Any) -> Any:
    """Mark a newly made array as one that later passes change in place."""
    if isinstance(array, Blocked):
        array.value.is_mutable = True
    return array


def stored(arrays: list[Any]) -> list[Any]:
    """Work out any blocked arrays now and in one pass, before they are read piece by piece."""
    if found := blocked_in(arrays):
        for each in found:
            each.value.is_passing = False
        total(_nothing, found)
    return arrays


def aligned(array: Any, rows: Any) -> Any:
    """An array with as many rows, cut into the same blocks as ``rows`` if that has any."""
    if isinstance(rows, Blocked) and isinstance(array, np.ndarray):
        if array.strides == (0,):
            return constant_like(rows, array[0])
        return split(array, rows.value.store, rows.lengths)
    return array


def constant_like(rows: Any, value: Any) -> Array:
    """The same value for each of the rows. It takes no memory, and cannot be changed."""
    if isinstance(rows, Blocked):
        return cheaply(constant_like, rows, value)
    return np.broadcast_to(value, rows.shape[0])


def look_up(table: Any, codes: Any) -> Array:
    """Each row's entry of a small table."""
    return cheaply(np.take, table, codes) if isinstance(codes, Blocked) else table.take(codes)


def _nothing(*_: Any) -> None:
    pass


def _on_blocks(function: Any, how: Callable[..., Any]) -> Any:
    @wraps(function)
    def wrapped(*args: Any, **keywords: Any) -> Any:
        if is_steering.get() and blocked_in((args, keywords)):
            return how(wrapped, args, keywords)
        return function(*args, **keywords)

    return wrapped
