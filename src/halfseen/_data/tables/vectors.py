"""Per-row inputs other than features and labels: weights, groups, scores, probabilities."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_pandas_series

from halfseen._base.arrays import Array
from halfseen._data.tables.columns import read_column, recode
from halfseen._data.tables.hashing import hashed_groups
from halfseen._data.tables.parsing import as_numbers
from halfseen._data.tables.text import is_missing, level_text
from halfseen._parallel.blocks import Blocked, aligned
from halfseen.errors import InputError, row_name

_WIDEST_SCALE = 1e20  # sums of curvature are kept in single precision


def require_same_index(**inputs: Any) -> None:
    """Refuse pandas inputs whose indexes disagree, since rows are matched by position."""
    indexed = [
        (name, part.index)
        for name, value in inputs.items()
        for part in (value.values() if isinstance(value, Mapping) else [value])
        if is_pandas_series(part) or is_pandas_dataframe(part)
    ]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise InputError(
                f"The pandas indexes of {indexed[0][0]} and {name} disagree, "
                "so their rows may not belong together.",
                "Align them with .loc or, if the order is right, use .reset_index(drop=True).",
            )


def require_length(count: int, n_rows: int, what: str) -> None:
    if count != n_rows:
        raise InputError(
            f"{what} has {count:,} rows, but the other inputs have {n_rows:,}.",
            "Give one value for each row.",
        )


def require_finite(values: Array, what: str) -> None:
    bad = ~np.isfinite(values)
    if bad.any():
        row = int(bad.argmax())
        state = "missing (NaN)" if np.isnan(values[row]) else "infinite"
        raise InputError(
            f"The {what} is {state} in {row_name(row)}; {bad.sum():,} row(s) are like that.",
            "Fill them in, or leave those rows out.",
        )


def require_no_gaps(is_gap: Array, what: str) -> None:
    if is_gap.any():
        require_finite(np.where(is_gap, np.nan, 0), what)


def read_numbers(values: Any, n_rows: int, what: str, allow_missing: bool = False) -> Array:
    """One number a row; a single number stands for all rows."""
    if np.isscalar(values) or getattr(values, "ndim", 1) == 0:
        single = as_numbers(read_column([np.asarray(values).item()], what))
        numbers = np.broadcast_to(float(single[0]), n_rows)
    else:
        numbers = as_numbers(read_column(values, what)).astype(float, copy=False)
    require_length(len(numbers), n_rows, what)
    if not allow_missing:
        require_finite(numbers, what)
    return numbers


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    """Sampling weights: ones where none are given."""
    if sample_weight is None:
        return np.broadcast_to(1.0, n_rows)
    weight = read_numbers(sample_weight, n_rows, "sample_weight")
    if weight.min() < 0:
        raise InputError(
            f"The weight is negative in {row_name(int(weight.argmin()))}.",
            "Weights must be zero or more.",
        )
    if weight.max() == 0:
        raise InputError("Every weight is zero.", "At least some weights must be positive.")
    if not 1 / _WIDEST_SCALE < weight.max() < _WIDEST_SCALE:
        raise InputError(f"The largest weight is {weight.max():.1g}.", "Scale them to about 1.")
    return weight


def read_groups(groups: Any, n_rows: int) -> Array | None:
    """A code for each row's cluster."""
    if groups is None:
        return None
    column = read_column(groups, "groups")
    require_length(len(column), n_rows, "groups")
    hashed = hashed_groups(column)
    codes, values = column.coded() if hashed is None else (hashed, [])
    if values and column.levels is not None:
        texts = [level_text(value) for value in values]
        merged = np.unique(texts, return_inverse=True)[1]
        codes = recode(codes, np.where([is_missing(text) for text in texts], -1, merged))
    require_no_gaps(codes < 0, "group")
    return codes.astype(np.intp)


def read_probabilities(values: Any, n_rows: int, what: str, allow_missing: bool = False) -> Array:
    """One probability a row."""
    numbers = read_numbers(values, n_rows, what, allow_missing)
    outside = (numbers < 0) | (numbers > 1)
    if outside.any():
        row = int(outside.argmax())
        raise InputError(
            f"The {what} is {numbers[row]:g} in {row_name(row)}.",
            "Give probabilities between 0 and 1, not percentages or logits.",
        )
    return numbers


def positive_column(values: Any) -> Any:
    """The second of the two columns of ``predict_proba``; anything else as it is."""
    if np.ndim(values) != 2 or np.shape(values)[1] != 2:
        return values
    return (values if isinstance(values, Blocked) else np.asarray(values))[:, 1]


def read_label_propensity(propensity: Any, labelled: Array) -> Array:
    """Each row's chance of a label if positive. Unlabelled rows may lack one."""
    if propensity is None:
        raise InputError(
            "Known propensities are needed.",
            "Give propensity= as a number or one a row, or use LinearSAR, which estimates them.",
        )
    chance = read_probabilities(propensity, len(labelled), "propensity", allow_missing=True)
    chance = aligned(chance, labelled)
    impossible = (labelled == 1) & ~(chance > 0)
    if impossible.any():
        raise InputError(
            f"The propensity is zero or missing in {row_name(int(impossible.argmax()))}, "
            "which is labelled.",
            "A labelled row had some chance of its label: correct the propensity.",
        )
    return chance
