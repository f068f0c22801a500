"""Checks of a call's Dask inputs, which need no cluster."""

from __future__ import annotations

from typing import Any

import numpy as np

from halfseen._base.folds import spread_rows
from halfseen._parallel.blocks import is_dask
from halfseen._parallel.dispatch.inputs import PER_ROW, parts_of
from halfseen.errors import InputError

_SAMPLE_ROWS = 100_000


def with_scalars_computed(given: dict[str, Any]) -> dict[str, Any]:
    """A lazy number, such as a column's mean, is not one for each row."""
    lazy = [name for name, value in given.items() if is_dask(value)]
    return given | {
        name: given[name].compute() for name in lazy if not getattr(given[name], "ndim", 0)
    }


def collected_sample(X: Any) -> Any:
    """A Dask table's or array's rows in memory, at random where they are many; else ``X``."""
    if not is_dask(X):
        return X
    if hasattr(X, "sample"):
        return X.sample(frac=min(1, _SAMPLE_ROWS / max(len(X), 1)), random_state=0).compute()
    X = X.compute_chunk_sizes()
    return X[spread_rows(len(X), min(len(X), _SAMPLE_ROWS))].compute()


def are_copartitioned(first: Any, second: Any) -> bool:
    """Whether two Dask inputs can be worked on partition by partition.

    Whether tables then hold the same rows is checked by their indexes, as in memory.
    """
    if hasattr(first, "index") and hasattr(second, "index"):
        return bool(first.npartitions == second.npartitions)
    return str(getattr(first, "chunks", [0])[0]) == str(getattr(second, "chunks", [0])[0])


def require_all_dask(given: dict[str, Any]) -> None:
    """After a merge or a shuffle Dask's rows have no fixed order, for others to be matched to."""
    for name in PER_ROW.keys() & given.keys():
        if any(not is_dask(part) and np.ndim(part) for part in parts_of({name: given[name]})):
            raise InputError(
                f"{name} is in memory, so its rows cannot be matched to those on Dask.",
                "Make it a column of the Dask table.",
            )
