"""Letting a prediction take rows that are in a file or on a cluster, and leave them there."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from halfseen._data.tables.staging import counting_from
from halfseen._parallel.blocks import Blocked, is_dask, record
from halfseen._parallel.blocks.plan import replaced
from halfseen._parallel.dispatch.inputs import PER_ROW, cut_like, first_blocked
from halfseen._parallel.dispatch.lazy import (
    are_copartitioned,
    require_all_dask,
    with_scalars_computed,
)
from halfseen.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])


def row_by_row(method: Method) -> Method:
    """For an estimator's method that gives an array with a line for each row of ``X``."""
    names = list(inspect.signature(method).parameters)[1:]

    @wraps(method)
    def wrapped(self: Any, *args: Any, **keywords: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | keywords
        X = given.get("X")
        if is_dask(X):
            return _by_partition(self, method.__name__, given)
        if (rows := first_blocked({"X": X})) is None:
            return method(self, *args, **keywords)
        others = {n: given[n] for n in PER_ROW if n != "X" and given.get(n) is not None}
        given |= cut_like(others, rows.value.store, rows.lengths)
        example = method(self, **replaced(given, Blocked, lambda array: array[:1]))[:0]
        starts = rows.value.store.by_block(np.cumsum([0, *rows.lengths]).tolist())
        arguments = rows, getattr(self, method.__name__), given, example, starts
        return record(_of_block, arguments, example=example)

    return wrapped  # type: ignore[return-value]


def columns_of(result: Any, which: int | slice) -> Any:
    """Of an array, or of the Dask table that stands for one."""
    return getattr(result, "iloc", result)[:, which]


def blank_row(model: Any, names: Any) -> dict[Any, list[float]]:
    """A row of missing values, whose prediction shows the form of all and checks the columns."""
    check_is_fitted(model)
    return {name: [np.nan] for name in names}


def on_one_thread(model: Any) -> Any:
    """A copy for a cluster, which runs as many tasks at once as it has threads."""
    return copy.copy(model).set_params(n_jobs=1)


def _of_block(rows: Any, method: Any, given: dict[str, Any], example: Any, first_row: int) -> Any:
    with counting_from(first_row):
        return method(**given) if len(rows) else example


def _by_partition(model: Any, name: str, given: dict[str, Any]) -> Any:
    """A Dask series or table for a table, so that it keeps the index, and else a Dask array."""
    X, is_table = given["X"], hasattr(given["X"], "columns")
    given = with_scalars_computed(given)
    require_all_dask(given)
    lazy = {key: value for key, value in given.items() if is_dask(value)}
    for key, value in lazy.items():
        if not are_copartitioned(X, value):
            raise InputError(f"{key} is not partitioned as X is.", "Take both from one table.")
    settings = {key: value for key, value in given.items() if key not in lazy}
    method = partial(getattr(on_one_thread(model), name), **settings)
    blank = blank_row(model, X.columns if is_table else range(X.shape[1]))
    # Only predict_hidden has more inputs, and its result has this form.
    method_of_blank = model.predict_propensity if "s" in given else method
    example = method_of_blank(X=blank if is_table else np.full((1, len(blank)), np.nan))[:0]
    function = partial(_of_partition, method, list(lazy), example)
    if is_table:
        meta = _indexed(example, X._meta)
        return X.map_partitions(function, *list(lazy.values())[1:], meta=meta)
    import dask.array

    axes = [(each, "ic"[: each.ndim]) for each in lazy.values()]
    extra = dict(zip("j", example.shape[1:], strict=False))
    return dask.array.blockwise(
        function,
        "i" + "".join(extra),
        *sum(axes, ()),
        new_axes=extra,
        concatenate=True,
        meta=example,
    )


def _of_partition(method: Any, names: list[str], example: Any, *parts: Any) -> Any:
    found = method(**dict(zip(names, parts, strict=True))) if len(parts[0]) else example
    return _indexed(found, parts[0]) if hasattr(parts[0], "index") else found


def _indexed(values: Any, rows: Any) -> Any:
    import pandas

    return (pandas.Series if values.ndim == 1 else pandas.DataFrame)(values, rows.index)
