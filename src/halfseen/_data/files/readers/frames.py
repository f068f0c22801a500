"""Data frames, which are read as the Parquet file that they would be saved as."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow
from pyarrow import parquet

from halfseen._data.tables.columns import is_null
from halfseen._data.tables.table import read_table
from halfseen._parallel.blocks import is_dask
from halfseen.errors import InputError


def save_frame(frame: Any, path: Path) -> set[str]:
    """Returns the names of its categories, which Parquet forgets where they hold numbers."""
    is_table = isinstance(nw.from_native(frame, pass_through=True), nw.DataFrame)
    if is_dask(frame) or not (is_table or isinstance(frame, Mapping)):
        raise InputError(
            f"The table is a {type(frame).__name__}, not a data frame in memory.",
            "Give a pandas, Polars or PyArrow table, a dict of columns, or the path of a file.",
        )
    table = read_table(frame)
    given = (
        frame.values()
        if table.frame is None
        else (c.to_native() for c in table.frame.iter_columns())
    )
    columns = dict(zip(table.names, map(_as_arrow, given), strict=True))
    with path.open("wb") as file:
        parquet.write_table(pyarrow.table(columns), file, compression="none")
    return {
        name.strip() for name, each in columns.items() if pyarrow.types.is_dictionary(each.type)
    }


def _as_arrow(values: Any) -> Any:
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    try:
        return pyarrow.array(values, from_pandas=True)
    except (pyarrow.ArrowException, OverflowError):  # numbers among text, as a file would hold them
        return pyarrow.array([None if is_null(value) else str(value) for value in values])
