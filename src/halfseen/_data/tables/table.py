"""A user's feature table, from any library, with its columns read on demand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from scipy import sparse

from halfseen._data.tables.columns import Column, read_column
from halfseen._parallel.blocks import Blocked, require_at_hand
from halfseen.errors import InputError, listed

MOST_COLUMNS = 2**24


@dataclass(frozen=True)
class Table:
    """Named columns of equal length."""

    names: list[str]
    n_rows: int
    column: Callable[[int], Column]
    has_names: bool
    """False for an array, whose columns are called x0, x1 and so on."""
    matrix: Any = None
    """The whole table as one dense or sparse matrix of floats, where it already is one."""
    frame: Any = None
    """The user's data frame, wrapped by narwhals."""


@dataclass(frozen=True)
class NamedMatrix:
    """Columns of numbers that already lie side by side, as the design needs them."""

    names: list[str]
    values: Any

    def __len__(self) -> int:
        return len(self.values)


def read_table(X: Any) -> Table:
    """Read an array, a sparse matrix, a data frame or a mapping of names to columns."""
    require_at_hand(X)
    if isinstance(X, Table):
        return X
    if isinstance(X, NamedMatrix):
        require_at_hand(X.values)
        table = _from_matrix(X.values, X.names)
    elif isinstance(X, Mapping) and not sparse.issparse(X):
        table = _from_mapping(X)
    elif sparse.issparse(X) or isinstance(X, np.ndarray | Blocked | list | tuple):
        table = _from_matrix(X)
    else:
        table = _from_frame(X)
    for count, what in ((table.n_rows, "sample"), (len(table.names), "feature")):
        if count == 0:
            shape = (table.n_rows, len(table.names))
            raise InputError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def read_columns(given: Any, name: str) -> list[Column]:
    """A table's columns; or one column alone, which gets this name unless it has its own."""
    if isinstance(given, Mapping) or len(getattr(given, "shape", ())) == 2:
        table = read_table(given)
        return [table.column(position) for position in range(len(table.names))]
    return [read_column(given, str(getattr(given, "name", None) or name))]


def _from_mapping(X: Mapping[Any, Any]) -> Table:
    names = _distinct_names(X)
    columns = [read_column(values, name) for name, values in zip(names, X.values(), strict=True)]
    if len({len(column) for column in columns}) > 1:
        raise InputError("The columns of X differ in length.", "Give one value a row in each.")
    return Table(names, len(columns[0]) if columns else 0, columns.__getitem__, True)


def _from_frame(X: Any) -> Table:
    if is_pandas_dataframe(X):
        _distinct_names(X.columns)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("X is a lazy table.", "Collect it into memory first.")
    if not isinstance(frame, nw.DataFrame):
        return _from_matrix(X)
    labels = frame.columns
    names = _distinct_names(labels)
    is_one_block = is_pandas_dataframe(X) and set(map(str, X.dtypes)) in ({"float64"}, {"float32"})

    def column(position: int) -> Column:
        return read_column(frame.get_column(labels[position]), names[position])

    return Table(names, len(frame), column, True, X.to_numpy() if is_one_block else None, frame)


def _from_matrix(X: Any, given_names: list[str] | None = None) -> Table:
    array = X if sparse.issparse(X) or isinstance(X, Blocked) else _as_array(X)
    if array.ndim != 2:
        raise InputError(
            f"X has shape {array.shape}, but needs rows and columns.",
            "Reshape your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row.",
        )
    if array.shape[1] > MOST_COLUMNS:  # a sparse matrix can be this wide at no cost, but no model
        raise InputError(
            f"X has {array.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}.",
            "Drop the empty ones, or hash into fewer.",
        )
    names = given_names or [f"x{position}" for position in range(array.shape[1])]
    matrix = None
    if array.dtype.kind in "biuf":
        dtype = np.float32 if array.dtype.itemsize < 4 or array.dtype == np.float32 else np.float64
        matrix = array.astype(dtype, copy=False)
    if sparse.issparse(array):
        if matrix is None:
            raise InputError("Complex data not supported.", "Give real numbers.")
        array = matrix = sparse.csr_array(matrix, dtype=np.float64)
        if not matrix.has_canonical_format:
            array = matrix = matrix.copy()
            matrix.sum_duplicates()

    def column(position: int) -> Column:
        values = array[:, [position]].toarray() if sparse.issparse(array) else array[:, position]
        return read_column(values, names[position])

    return Table(names, array.shape[0], column, given_names is not None, matrix)


def _as_array(X: Any) -> Any:
    if np.ma.isMaskedArray(X):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length.", "Give a rectangular table.") from None
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def _distinct_names(labels: Any) -> list[str]:
    names = [str(label) for label in labels]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns are called {listed(repeated)}.", "Rename them.")
    return names
