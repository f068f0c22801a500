"""Putting a column into blocks piece by piece, and agreeing on its kind and levels across them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables import hashing
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.parsing import parsed
from halfseen._data.tables.reading import Reading
from halfseen._data.tables.text import holds_numbers, is_present
from halfseen._parallel.blocks import Blocked, Store, in_block_order, record, total
from halfseen._parallel.blocks.array import Extent
from halfseen._parallel.blocks.store import Value
from halfseen.errors import InputError

Keys = tuple[int, int]
"""Where the blocks keep a column's values, and the rest of it."""


def new_keys(store: Store) -> Keys:
    return store.next_number(), store.next_number()


def as_stored(column: Column, keys: Keys) -> dict[int, Any]:
    """One block of a column, ready to be put in the block cache."""
    return dict(zip(keys, (column.values, replace(column, values=np.empty(0))), strict=True))


def staged_column(store: Store, blocks: Iterable[Column], trained: Reading | None) -> Column:
    """The whole column, from each of its blocks in turn."""
    keys = new_keys(store)
    for block, column in enumerate(blocks):
        store.executor.put(block, as_stored(column, keys))
    return agreed_column(store, keys, trained)


def agreed_column(store: Store, keys: Keys, trained: Reading | None = None) -> Column:
    """The whole column, from blocks that each have their own levels and type of number.

    Numbers with too many texts to list are parsed: as ``trained``, or else as the first of them.
    """
    extent = Extent(store.lengths)
    values, rest = (Blocked(Value(store, key=key), None, extent) for key in keys)
    forms = in_block_order(_form, values, rest)
    form, codes = next((each for each in forms if each.levels is not None), forms[0]), np.int32
    form = replace(form, is_category=any(each.is_category for each in forms))

    def converted(function: Any, argument: Any, dtype: Any) -> Any:
        return record(function, [values, rest, argument], example=np.empty(0, dtype))

    if form.levels is None:
        dtype = np.result_type(*(each.values for each in forms))
        if all(each.values.dtype == dtype for each in forms):
            values.example = np.empty(0, dtype)
            return replace(form, values=values)  # type: ignore[arg-type]
        return replace(form, values=converted(_cast, dtype, dtype))
    if (levels := total(_levels, [values, rest], combine=_union)) is not False:
        code_of = {level: code for code, level in enumerate(levels)}
        return replace(form, values=converted(_recoded, code_of.get, codes), levels=list(levels))
    kinds = in_block_order(_kind, values, rest)
    if all(is_numeric for is_numeric, _ in kinds):
        first = {[is_filled for _, is_filled in kinds].index(True)}
        reading = trained or in_block_order(_reading, values, rest, blocks=first)[0]
        numbers = converted(_numbers, (store.by_block(store.starts), reading), float)
        return Column(form.name, numbers, reading=reading)
    return Column(form.name, converted(_hashed, None, np.int64), is_hashed=True)


@contextmanager
def counting_from(first_row: int) -> Iterator[None]:
    """Make an error about some block's row findable in the whole."""
    try:
        yield
    except InputError as error:
        note = f" Rows are counted from row {first_row + 1:,} of the data." * bool(first_row)
        moved = InputError(f"{error}{note}")
        moved.command_message = error.command_message + note
        raise moved from None


def _form(values: Array, rest: Column) -> Column:
    return replace(rest, values=values[:0].copy(), levels=None if rest.levels is None else [])


def _cast(values: Array, _: Column, dtype: Any) -> Array:
    return values.astype(dtype)


def _levels(values: Array, rest: Column) -> dict[Any, None]:
    return dict.fromkeys(replace(rest, values=values).coded()[1])


def _union(first: Any, second: Any) -> Any:
    """False once there are too many."""
    if first is False or second is False:
        return False
    return union if len(union := first | second) <= hashing.MOST_LEVELS else False


def _recoded(values: Array, rest: Column, code_of: Any) -> Array:
    codes, levels = replace(rest, values=values).coded()
    return recode(codes, list(map(code_of, levels))).astype(np.int32)


def _kind(values: Array, rest: Column) -> tuple[bool, bool]:
    column = replace(rest, values=values)
    return holds_numbers(column), bool(is_present(column).any())


def _reading(values: Array, rest: Column) -> Reading:
    return parsed(replace(rest, values=values)).reading


def _numbers(values: Array, rest: Column, given: tuple[int, Reading]) -> Array:
    first_row, reading = given
    with counting_from(first_row):
        return parsed(replace(rest, values=values), reading).values.astype(float)


def _hashed(values: Array, rest: Column, _: None) -> Array:
    return hashing.hashes(replace(rest, values=values))
