"""A call on Dask tables, made on the workers. No row comes to the client."""

from __future__ import annotations

import logging
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import distributed
import numpy as np

from halfseen._data.tables.columns import read_column
from halfseen._data.tables.staging import Keys, agreed_column, as_stored, new_keys
from halfseen._data.tables.table import read_table
from halfseen._data.tables.vectors import require_length, require_same_index
from halfseen._parallel.blocks import Store, block_lengths, is_dask
from halfseen._parallel.blocks.plan import replaced
from halfseen._parallel.dispatch.inputs import PER_ROW, SCORES
from halfseen._parallel.dispatch.lazy import are_copartitioned, require_all_dask
from halfseen._parallel.dispatch.workers import (
    Workers,
    caches,
    despite_losses,
    hosts_for,
    on_worker,
    results_of,
)
from halfseen.errors import InputError


@dataclass(frozen=True)
class _Staged:
    """Stands for one of the call's Dask inputs, once its columns are in the blocks."""

    name: str
    keys: dict[Any, Keys]
    is_table: bool
    is_matrix: bool


def call_on_cluster(function: Any, given: dict[str, Any], inputs: dict[str, Any]) -> Any:
    """``function(**given)``; a function given by name is a method of ``given["self"]``."""
    try:
        client = distributed.get_client()
    except ValueError:
        cause = "Dask tables are worked on by the current client, and there is none."
        raise InputError(cause, "Start one with dask.distributed.Client().") from None
    require_all_dask(inputs)
    lazy = {
        (name, arm): part
        for name, value in inputs.items()
        for arm, part in (value.items() if isinstance(value, Mapping) else [(None, value)])
        if is_dask(part)
    }
    parts = _computed(client, lazy)
    sizes = {
        place: client.gather(client.map(_length, partitions, member=member))
        for place, (partitions, member) in parts.items()
    }
    n_rows = sum(next(iter(sizes.values())))
    for (name, _), each in sizes.items():
        require_length(sum(each), n_rows, name)
    _require_arrays_alike(lazy, sizes)
    if n_rows == 0:
        raise InputError("The table has no rows.", "Give at least a few rows.")
    lengths, numbers = block_lengths(n_rows), Store([])
    staged = {place: _staged(place[0], each, numbers) for place, each in lazy.items()}
    for (name, arm), each in staged.items():
        given = given | {name: each if arm is None else {**given[name], arm: each}}

    def attempt() -> Any:
        with hosts_for(client, len(lengths)) as workers:
            tasks: list[Any] = []
            try:
                for block, end in enumerate(np.cumsum(lengths).tolist()):
                    span = end - lengths[block], end
                    pieces = [_pieces(*parts[place], sizes[place], *span) for place in staged]
                    host = workers.owner[block]
                    cache = workers.names[host], block, pickle.dumps(list(staged.values()))
                    on_host = {"workers": [workers.addresses[host]], "pure": False}
                    tasks.append(client.submit(_stage, *cache, pieces, **on_host))
                results_of(client, tasks, workers.addresses)
            finally:
                client.cancel(tasks)
            job = partial(_steer, function, given, workers, lengths, numbers.next_number())
            return on_worker(client, job, workers.addresses)

    return despite_losses(attempt, logging.getLogger("halfseen").warning)


def _computed(client: Any, lazy: dict[Any, Any]) -> dict[Any, tuple[list[Any], int | None]]:
    """Each input's partitions, and its place in them where they hold several inputs.

    Computed apart, the columns of one merged table would each get their own order of rows.
    """
    parts: dict[Any, tuple[list[Any], int | None]] = {}
    for place, each in lazy.items():
        if not hasattr(each, "index"):
            rows = each if each.ndim == 1 else each.rechunk({1: -1})
            parts[place] = client.compute(rows.to_delayed().ravel().tolist()), None
        elif place not in parts:
            alike = {
                p: other
                for p, other in lazy.items()
                if p not in parts and are_copartitioned(each, other)
            }
            options = {"meta": (None, object), "enforce_metadata": False}
            together = each.map_partitions(_together, *list(alike.values())[1:], **options)
            partitions = client.compute(together.to_delayed())
            parts |= {p: (partitions, member) for member, p in enumerate(alike)}
    return {place: parts[place] for place in lazy}


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _rows_of(partition: Any, member: int | None) -> Any:
    return partition if member is None else partition[member]


def _length(partition: Any, member: int | None) -> int:
    return len(_rows_of(partition, member))


def _require_arrays_alike(lazy: dict[Any, Any], sizes: dict[Any, list[int]]) -> None:
    """An array has no index that could show its rows to be those of the other inputs."""
    for place in (place for place, each in lazy.items() if not hasattr(each, "index")):
        if other := next((other for other in sizes if sizes[other] != sizes[place]), None):
            raise InputError(
                f"The Dask array {place[0]} is not partitioned as {other[0]} is, so their rows may "
                "not belong together.",
                "Give columns of one Dask table, without .values, or else rechunk it.",
            )


def _staged(name: str, lazy: Any, store: Store) -> _Staged:
    labels = list(getattr(lazy, "columns", range(lazy.shape[1]) if lazy.ndim > 1 else [name]))
    if len(set(map(str, labels))) < len(labels):
        read_table(lazy._meta)  # for its message
    is_prediction = name in SCORES and labels == list(range(len(labels)))
    is_table = hasattr(lazy, "columns") and (name == "X" or len(labels) > 1) and not is_prediction
    is_matrix = not is_table and lazy.ndim > 1 and (name == "X" or len(labels) > 1)
    return _Staged(name, {label: new_keys(store) for label in labels}, is_table, is_matrix)


def _pieces(
    partitions: list[Any], member: Any, sizes: list[int], start: int, stop: int
) -> list[list[Any]]:
    """The partitions that hold these rows, each with where they start and stop in it."""
    ends = np.cumsum(sizes).tolist()
    return [
        [partition, member, max(start - end + size, 0), min(stop - end + size, size)]
        for partition, size, end in zip(partitions, sizes, ends, strict=True)
        if max(start, end - size) < min(stop, end)
    ]


def _stage(cache: str, block: int, staged: bytes, pieces: list[Any]) -> None:
    inputs, blocks = pickle.loads(staged), list(map(_joined, pieces))
    require_same_index(**{each.name: rows for each, rows in zip(inputs, blocks, strict=True)})
    for each, rows in zip(inputs, blocks, strict=True):
        if each.is_table or each.is_matrix:
            columns = map(read_table(rows).column, range(len(each.keys)))
        else:
            columns = map(read_column, [rows], [PER_ROW[each.name]])
        for column, keys in zip(columns, each.keys.values(), strict=True):
            caches[cache].put(block, as_stored(column, keys))


def _joined(pieces: list[Any]) -> Any:
    pieces = [(_rows_of(partition, member), *span) for partition, member, *span in pieces]
    if isinstance(pieces[0][0], np.ndarray):
        return np.concatenate([rows[start:stop] for rows, start, stop in pieces])
    import pandas

    tables = [rows.iloc[start:stop] for rows, start, stop in pieces]
    return _with_categories(pandas.concat(tables), tables[0])


def _with_categories(joined: Any, first: Any) -> Any:
    """Partitions whose categories differ are joined as plain values."""
    if first.ndim == 1:
        return joined.astype("category") if first.dtype == "category" else joined
    return joined.astype(dict.fromkeys(first.select_dtypes("category").columns, "category"))


def _steer(function: Any, given: Any, workers: Workers, lengths: list[int], first_key: int) -> Any:
    store = Store(lengths, executor=workers, first_number=first_key)

    def agreed(each: _Staged) -> Any:
        columns = {label: agreed_column(store, keys) for label, keys in each.keys.items()}
        if each.is_matrix:
            return np.column_stack([column.values for column in columns.values()])
        return columns if each.is_table else columns.popitem()[1]

    given = replaced(given, _Staged, agreed)
    return (getattr(given.pop("self"), function) if "self" in given else function)(**given)
