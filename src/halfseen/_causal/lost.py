"""Missing outcomes: which rows have them, and what stands in their place."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._base.folds import sampled
from halfseen._causal.partly_seen import PartlySeen
from halfseen._data.tables.columns import Column, read_column
from halfseen._data.tables.labels import has_outcome, with_zeros
from halfseen._data.tables.vectors import require_length, require_no_gaps
from halfseen.errors import InputError

MEANINGS = ("lost", "zero")


def without_gaps(y: Any, meaning: str | None, pos_label: Any) -> tuple[Any, Array | None]:
    """``y`` with a value in every row; and which were seen, or None where none was lost.

    A lost row gets a typical value, which keeps the outcome's kind and range and has no weight.
    """
    if meaning is not None:
        require_choice("missing_outcome", meaning, MEANINGS)
    given = y.records() if isinstance(y, PartlySeen) else {"outcome": y}
    if any(values is None for values in given.values()):  # which its reader refuses
        return y, None
    keep = y.named_gap() if pos_label is None and isinstance(y, PartlySeen) else pos_label
    columns = {name: read_column(values, name) for name, values in given.items()}
    if meaning == "zero":  # for a time to an event, that means no event
        name, column = columns.popitem()
        return _with(y, {name: with_zeros(column, keep)}), None
    filled, seen = {}, None
    for name, column in columns.items():
        if (is_seen := has_outcome(column, keep)).all():
            continue
        if meaning is None:
            _refuse(is_seen, name)
        if not is_seen.any():
            raise InputError(f"The {name} is missing in every row.", "Check the column.")
        if seen is not None:
            require_length(len(is_seen), len(seen), name)
        filled[name], seen = _filled(column, is_seen), is_seen if seen is None else seen & is_seen
    return (_with(y, filled) if filled else y), seen


def _with(y: Any, columns: dict[str, Any]) -> Any:
    return replace(y, **columns) if isinstance(y, PartlySeen) else columns["outcome"]


def _refuse(is_seen: Array, name: str) -> None:
    try:
        require_no_gaps(~is_seen, name)
    except InputError as error:
        way_out = (
            'If they are unknown, give missing_outcome="lost" to weight for them. If a blank '
            'means that nothing happened, give missing_outcome="zero".'
        )
        raise InputError(error.cause, way_out) from None


def _filled(column: Column, is_seen: Array) -> Column:
    known = sampled(column.values[is_seen])
    is_coded = column.levels is not None
    typical = np.bincount(known).argmax() if is_coded else np.quantile(known, 0.5, method="lower")
    return replace(column, values=np.where(is_seen, column.values, typical))
