"""A NumPy array's stand-in, whose rows lie in blocks."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse

from halfseen._base.arrays import Array
from halfseen._parallel.blocks.plan import Call, Combine, Slot, add, is_steering, replaced
from halfseen._parallel.blocks.store import Step, Store, Value
from halfseen.errors import InputError

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""The NumPy functions that take blocked arrays; see ``numpy_functions``."""


@dataclass(eq=False)
class Extent:
    """The lengths of the blocks, once known; arrays of the same rows share one."""

    lengths: list[int] | None = None


class _Hold:
    """Lives for as long as the program can still ask for a value."""


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **keywords: getattr(np, name)(self, *args, **keywords)


class Blocked(NDArrayOperatorsMixin):
    """An array with too many rows to hold at once. ``numpy.asarray`` collects it.

    Arithmetic, sums and the commoner NumPy functions work on it. Indexing by a position, a slice
    or an ordinary array gives those rows as an ordinary array. Positions that are themselves
    blocked, as from ``numpy.flatnonzero``, count within each block.
    """

    def __init__(self, value: Value, example: Any, extent: Extent) -> None:
        """``example`` is the array with no rows, or None where the value is not one."""
        self.value, self.example, self.extent, self._hold = value, example, extent, _Hold()
        value.holder = weakref.ref(self._hold)

    strides = ()
    offsets: Array | None = None
    """For positions, the row with which each block starts."""
    sum, mean, std, var = map(_method, ("sum", "mean", "std", "var"))
    min, max, argmin, argmax = map(_method, ("min", "max", "argmin", "argmax"))
    any, all, clip, copy = map(_method, ("any", "all", "clip", "copy"))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.example.dtype

    @property
    def ndim(self) -> int:
        return self.example.ndim

    @property
    def row_axis(self) -> int:
        return self.example.shape.index(0)

    @property
    def lengths(self) -> list[int]:
        if self.extent.lengths is None:
            counts = in_block_order(_count_rows, self, self.row_axis, skips_empty=False)
            self.extent.lengths = counts
        return self.extent.lengths

    @property
    def shape(self) -> tuple[int, ...]:
        shape, axis = self.example.shape, self.row_axis
        return (*shape[:axis], int(np.sum(self.lengths)), *shape[axis + 1 :])

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def T(self) -> Blocked:
        return cheaply(np.transpose, self)

    def __len__(self) -> int:
        return len(self.example) if self.row_axis else self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self))) if self.row_axis else iter(np.asarray(self))

    def __bool__(self) -> bool:
        raise ValueError("The truth value of an array is ambiguous. Use .any() or .all().")

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} in {len(self.lengths)} block(s)>"

    def astype(self, dtype: Any, copy: bool = True) -> Blocked:
        if not copy and dtype == self.dtype:
            return self
        return cheaply(operator.methodcaller("astype", dtype), self)

    def view(self, dtype: Any) -> Blocked:
        return cheaply(operator.methodcaller("view", dtype), self)

    def __getitem__(self, key: Any) -> Any:
        parts = list(key) if isinstance(key, tuple) else [key]
        if parts[0] is ...:
            parts[:1] = [slice(None)] * (self.ndim - len(parts) + 1)
        places = [place for place, part in enumerate(parts) if part is not None]
        rows = parts[places[self.row_axis]] if len(places) > self.row_axis else slice(None)
        if isinstance(rows, Blocked):
            chosen = cheaply(_take if key is rows else operator.getitem, self, key)
            chosen.extent = Extent() if rows.dtype == bool else rows.extent
            return chosen
        if isinstance(rows, slice) and rows == slice(None):
            return self if key is rows else cheaply(operator.getitem, self, key)
        if key is rows:
            return self._gather(rows)
        parts[places[self.row_axis]] = slice(None)
        return self[tuple(parts)]._gather(rows)

    def __setitem__(self, key: Any, values: Any) -> None:
        self._become(cheaply(_assigned, self, key, values))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if is_steering.get():
            raise needs_memory("This step")
        return np.asarray(self[0 : len(self)] if self.row_axis == 0 else self.T[0:].T, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "reduce":
            return reduced(ufunc, self, keywords.pop("axis", 0), **keywords)
        if method != "__call__":
            raise needs_memory(f"{ufunc.__name__}.{method}")
        if ufunc is np.matmul:
            return contracted(operator.matmul, *inputs)
        if "out" not in keywords:
            return cheaply(ufunc, *inputs, **keywords)
        (out,) = keywords.pop("out")
        out._become(cheaply(_written, ufunc, out, *inputs, **keywords))
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function not in FUNCTIONS:
            raise needs_memory(f"numpy.{function.__name__}")
        return FUNCTIONS[function](*args, **keywords)

    def _become(self, other: Blocked) -> None:
        vars(self).update(vars(other) | {"extent": self.extent})

    def _gather(self, rows: Any) -> Any:
        axis, starts = self.row_axis, np.cumsum([0, *self.lengths])
        if isinstance(rows, slice):
            positions = np.arange(*rows.indices(starts[-1]))
        else:
            positions = np.atleast_1d(
                np.flatnonzero(rows) if np.asarray(rows).dtype == bool else rows
            )
            if (
                len(positions)
                and not -starts[-1] <= positions.min() <= positions.max() < starts[-1]
            ):
                raise IndexError(f"There are {starts[-1]:,} rows.")
            positions = positions % starts[-1]
        order = np.argsort(positions, kind="stable")
        runs = np.split(positions[order], np.searchsorted(positions[order], starts[1:-1]))
        local = [run - start for run, start in zip(runs, starts, strict=False)]
        wanted = {block for block, run in enumerate(runs) if len(run)}
        parts = in_block_order(_take, self, Slot(by_block=local), axis, blocks=wanted)
        parts = parts or [self.example]
        joined = sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else None
        joined = np.concatenate(parts, axis) if joined is None else joined
        if self.offsets is not None:
            joined += np.repeat(self.offsets, list(map(len, runs)))
        if (np.diff(positions) < 0).any():
            joined = _take(joined, np.argsort(order), axis)
        return joined.take(0, axis) if np.isscalar(rows) else joined


def needs_memory(what: str) -> InputError:
    return InputError(
        f"{what} needs all the rows in memory, and these are in a file or on a cluster.",
        "Collect them, or a sample of them, into memory first.",
        "Use a method that runs on large files, or a sample of the rows.",
    )


def split(array: Any, store: Store, lengths: list[int] | None = None) -> Any:
    """An ordinary array as a blocked one; its blocks are views."""
    ends = pairwise(accumulate(lengths or store.lengths, initial=0))
    return from_blocks((array[start:stop] for start, stop in ends), store)


def from_blocks(blocks: Iterable[Array], store: Store) -> Any:
    """The array of these blocks, which are taken one at a time."""
    value, lengths = Value(store), []
    for number, block in enumerate(blocks):
        store.executor.put(number, {value.key: block})
        lengths.append(len(block))
    return Blocked(value, block[:0].copy(), Extent(lengths))


def record(
    function: Callable[..., Any],
    args: Iterable[Any],
    keywords: dict[str, Any] | None = None,
    example: Any = ...,
    is_cheap: bool = False,
) -> Any:
    """The function of each block's rows, with a blocked array in place of each array returned.

    The function first runs on no rows, to show the form of its result, unless an ``example`` of
    that is given. With None for that, the result can be anything, and is only to be handed on.
    """
    arguments = tuple(args), keywords or {}
    template, found = _with_slots(arguments)
    step = Step(found[0].value.store, function, template, [each.value for each in found])
    is_cheap = is_cheap and all(value.is_passing or not value.step for value in step.inputs)
    if example is None:
        return Blocked(step.new_output(is_cheap), None, found[0].extent)
    example = _on_no_rows(function, arguments) if example is ... else example
    return _stand_ins(example, step, found[0].extent, is_cheap)


def _stand_ins(example: Any, step: Step, extent: Extent, is_cheap: bool) -> Any:
    if type(example) in (tuple, list):
        return type(example)(_stand_ins(part, step, extent, is_cheap) for part in example)
    output = step.new_output(is_cheap)
    return None if example is None else Blocked(output, example, extent)


def cheaply(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Record a step that costs less to repeat than to store."""
    return record(function, args, keywords, is_cheap=True)


def total(
    function: Callable[..., Any],
    args: Iterable[Any],
    keywords: dict[str, Any] | None = None,
    combine: Combine = add,
) -> Any:
    """The function's results for the blocks, combined. Blocks with no rows have none."""
    arguments = tuple(args), keywords or {}
    result = _query(function, arguments, combine, True, None)
    is_empty = result is None and not any(blocked_in(arguments)[0].lengths)
    return _on_no_rows(function, arguments) if is_empty else result


def in_block_order(
    function: Callable[..., Any], *args: Any, blocks: Any = None, skips_empty: bool = True
) -> list[Any]:
    """The function's result for each block."""
    return _query(partial(_listed, function), (args, {}), operator.add, skips_empty, blocks) or []


def reduced(ufunc: np.ufunc, array: Blocked, axis: Any = None, **keywords: Any) -> Any:
    """``ufunc.reduce``, across the blocks if the rows are among the axes."""
    function = partial(ufunc.reduce, axis=axis, **keywords)
    if axis is None or axis % array.ndim == array.row_axis:
        return total(function, [array], combine=ufunc)
    return cheaply(function, array)


def contracted(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """A product of arrays: a sum over the rows if they are gone from the result."""
    has_rows = 0 in np.shape(_on_no_rows(function, (args, keywords)))
    return record(function, args, keywords) if has_rows else total(function, args, keywords)


def blocked_in(tree: Any) -> list[Blocked]:
    found: list[Blocked] = []
    replaced(tree, Blocked, lambda array: found.append(array) or array)  # type: ignore[func-returns-value]
    return found


def _query(function: Any, arguments: Any, combine: Combine, skips_empty: bool, blocks: Any) -> Any:
    template, found = _with_slots(arguments)
    if skips_empty and found[0].example is not None:
        first = Slot(found[0].value.key), found[0].row_axis
        function, template = _unless_empty, ((*first, function, *template[0]), template[1])
    values = [each.value for each in found]
    query = Call(function, template, [value.key for value in values], [])
    return values[0].store.total(query, values, combine, blocks)


def _with_slots(arguments: Any) -> tuple[Any, list[Blocked]]:
    found = blocked_in(arguments)
    if any(each.value.store is not found[0].value.store for each in found):
        raise InputError("These columns are of different tables.", "Take all from one table.")
    return replaced(arguments, Blocked, lambda array: Slot(array.value.key)), found


def _on_no_rows(function: Callable[..., Any], arguments: Any) -> Any:
    arguments = replaced(arguments, Slot, lambda slot: slot.by_block[0])
    args, keywords = replaced(arguments, Blocked, lambda array: array.example)
    token = is_steering.set(False)
    try:
        return function(*args, **keywords)
    finally:
        is_steering.reset(token)


def _unless_empty(rows: Any, axis: int, function: Any, /, *args: Any, **keywords: Any) -> Any:
    return function(*args, **keywords) if rows.shape[axis] else None


def _listed(function: Callable[..., Any], *args: Any) -> list[Any]:
    return [function(*args)]


def _count_rows(block: Any, axis: int) -> int:
    return block.shape[axis]


def _take(block: Any, rows: Array, axis: int = 0) -> Any:
    """A matrix that is stored column by column stays so."""
    if axis:
        return block.take(rows, axis)
    if sparse.issparse(block) or block.ndim != 2 or block.strides[0] >= block.strides[1]:
        return block[rows]
    taken = np.empty(
        (np.count_nonzero(rows) if rows.dtype == bool else len(rows), block.shape[1]),
        block.dtype,
        order="F",
    )
    for column in range(block.shape[1]):
        taken[:, column] = block[:, column][rows]
    return taken


def _assigned(block: Array, key: Any, values: Any) -> Array:
    block = block.copy()
    block[key] = values
    return block


def _written(ufunc: np.ufunc, out: Array, *inputs: Any, **keywords: Any) -> Array:
    return ufunc(*inputs, out=out.copy() if "where" in keywords else np.empty_like(out), **keywords)
