"""One column from any library, as numbers or as codes into a list of values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_series

from halfseen._base.arrays import Array, Rows
from halfseen._data.tables.reading import DATE, DURATION, PLAIN, Reading
from halfseen._parallel.blocks import Blocked, look_up, require_at_hand, summed
from halfseen.errors import InputError


@dataclass(frozen=True)
class Column:
    """Numbers with NaN for missing or, where ``levels`` is set, codes with -1 for missing."""

    name: str
    values: Array
    levels: list[Any] | None = None
    is_category: bool = False
    """The user declared it a category, so it stays one whatever its values look like."""
    reading: Reading = PLAIN
    """How its numbers were read or, for text, what the file or the user says of it."""
    likely_decimal: str | None = None
    """The decimal mark that the rest of its file suggests, where its own cells leave that open."""
    is_hashed: bool = False
    """It has too many different texts to list, and its values are their hashes."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Rows) -> Column:
        return replace(self, values=self.values[rows])

    @cached_property
    def tally(self) -> tuple[Array, list[Any], Array]:
        """What :meth:`coded` gives, and the rows with each code."""
        codes, values = self.coded()
        return codes, values, np.bincount(codes + np.intp(1), minlength=len(values) + 1)[1:]

    def coded(self) -> tuple[Array, list[Any]]:
        """Codes, and the Python values that they stand for."""
        if self.levels is not None:
            return self.values, self.levels
        values = self.values
        if values.dtype.kind == "b":
            return values.view(np.int8), [False, True]
        if len(values) and (codes := _small_whole_numbers(values)) is not None:
            return codes, np.arange(codes.max() + 1, dtype=values.dtype).tolist()
        distinct, codes = np.unique(values, return_inverse=True)
        if values.dtype.kind == "f":
            codes[np.isnan(values)] = -1
            distinct = distinct[~np.isnan(distinct)]
        return codes, distinct.tolist()


def read_column(values: Any, name: str) -> Column:
    """Read a list, an array, a series, or a table with one column."""
    require_at_hand(values.values if isinstance(values, Column) else values)
    if isinstance(values, Column):
        return values
    if isinstance(values, Blocked) and values.ndim == 1:
        return Column(name, values)  # type: ignore[arg-type]
    if not isinstance(values, np.ndarray | list | tuple):
        values = _as_series(values)
    if isinstance(values, nw.Series):
        return _from_series(values, name)
    array = np.asarray(values)
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        array = np.asarray(values, dtype=object)  # or NaN among text would become "nan"
    if np.ma.isMaskedArray(values):
        array = np.where(np.ma.getmaskarray(values), np.array(None), array)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        found = "None" if values is None else f"of shape {array.shape}"
        raise InputError(f"{name} is {found}.", "It should be a 1d array with one value a row.")
    return _from_array(array, name)


def recode(codes: Array, new_codes: Any, missing: float = -1) -> Array:
    """Replace each code by its entry in ``new_codes``, and -1 by ``missing``."""
    return look_up(np.append(new_codes, missing).astype(type(missing), copy=False), codes)


def used_codes(codes: Array, n_values: int) -> Array:
    """The codes that occur, apart from the -1 for missing."""
    return np.flatnonzero(_is_used(codes, n_values)[:-1])


@summed
def _is_used(codes: Array, n_values: int) -> Array:
    is_used = np.zeros(n_values + 1, bool)
    is_used[codes] = True
    return is_used


def _as_series(values: Any) -> Any:
    if type(values).__module__.startswith("pyarrow") and hasattr(values, "dictionary_encode"):
        import pyarrow  # type: ignore[import-untyped]

        values = pyarrow.table({"values": values})
    found = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(found, nw.DataFrame) and found.shape[1] == 1:
        return found.get_column(found.columns[0])
    return found if isinstance(found, nw.Series) else values


def _from_series(series: nw.Series[Any], name: str) -> Column:
    dtype = series.dtype
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):  # NumPy has no such types
        series = series.cast(nw.Float64)
    if dtype == nw.Datetime and getattr(dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_numeric() or dtype in (nw.Boolean, nw.Date, nw.Datetime, nw.Duration):
        return _from_array(series.to_numpy(), name)
    is_category = dtype in (nw.Categorical, nw.Enum)
    native = series.to_native()
    if is_pandas_series(native) and native.dtype == "category":
        return Column(name, native.array.codes, native.array.categories.tolist(), True)
    if is_pandas_series(native) and (is_category or native.dtype != object):
        codes, distinct = native.factorize()
        return Column(name, codes, distinct.tolist(), is_category)
    if is_pandas_series(native) or not (is_category or dtype == nw.String):
        return _from_objects(series.to_list(), name)
    text = series.cast(nw.String)
    levels = text.drop_nulls().unique().to_list()
    if not levels:
        return Column(name, np.full(len(text), -1), [], is_category)
    coded = text.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int32)
    return Column(name, coded.fill_null(-1).to_numpy(), levels, is_category)


def _from_array(array: Array, name: str) -> Column:
    if array.dtype.kind in "biuf":
        return Column(name, array)
    if array.dtype.kind in "mM":
        kind = DATE if array.dtype.kind == "M" else DURATION
        elapsed = array - np.datetime64("1970-01-01") if kind == DATE else array
        return Column(name, elapsed / np.timedelta64(1, "D"), reading=Reading(kind))
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported, as in {name!r}.", "Give real numbers.")
    return _from_objects((array.astype(str) if array.dtype.kind == "S" else array).tolist(), name)


def _from_objects(values: list[Any], name: str) -> Column:
    seen: dict[Any, int] = {}
    try:
        codes = np.array([seen.setdefault(value, len(seen)) for value in values], dtype=int)
    except TypeError as error:
        raise InputError(
            f"Column {name!r} holds nested values ({error}).",
            "Each cell must be a string or a number: flatten the column or leave it out.",
        ) from None
    if set(map(type, seen)) == {str}:
        return Column(name, codes, list(seen))
    present = np.array([not is_null(value) for value in seen], dtype=bool)
    levels = [
        value.item() if isinstance(value, np.generic) else value
        for value, keep in zip(seen, present, strict=True)
        if keep
    ]
    return Column(name, recode(codes, np.where(present, present.cumsum() - 1, -1)), levels)


def is_null(value: Any) -> bool:
    # pandas' NA compares as neither equal nor unequal to itself.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _small_whole_numbers(values: Array) -> Array | None:
    """The values as codes where they can serve as such, which saves sorting arms and labels."""
    if not (values.min() >= 0 and values.max() < 128):
        return None
    codes = values.astype(np.int8)
    return codes if values.dtype.kind != "f" or np.array_equal(codes, values) else None
