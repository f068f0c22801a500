"""The columns that a model learned from, and how later tables are matched to them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from halfseen.arrays import Array, State
from halfseen.blocks import rowwise
from halfseen.errors import InputError, listed, nearest, warn
from halfseen.folds import sampled
from halfseen.partitions import run_all
from halfseen.tables import hashing
from halfseen.tables.columns import Column, recode, used_codes
from halfseen.tables.hashing import too_many_levels
from halfseen.tables.identifiers import categories_identify, may_be_identifiers, numbers_identify
from halfseen.tables.labels import label_key
from halfseen.tables.table import Table, read_table
from halfseen.tables.text import (
    as_numbers,
    holds_dates,
    holds_numbers,
    is_missing,
    level_text,
    read_spelled,
)

_ROWS_TO_NOTICE = 20


@dataclass(frozen=True)
class Features:
    """A table in the order of its schema.

    Attributes
    ----------
    numbers : (n, numeric columns) array or CSR matrix, NaN where missing
    codes : list of (n,) arrays, one a category, -1 where missing or unseen
    is_copy : bool
        Whether ``numbers`` is ours to change, rather than the user's own memory.
    frame : narwhals DataFrame or None
        The user's columns, for learners that do their own preparation.
    """

    numbers: Any
    codes: list[Array]
    is_copy: bool
    frame: Any


@dataclass(frozen=True)
class Schema:
    """Each input column's name and kind. Columns in neither kind are identifiers, left out."""

    names: list[str]
    has_names: bool
    numeric: list[int]
    """Positions of the numeric columns."""
    categories: dict[int, list[str]]
    """The levels of each categorical column, by position."""
    dates: list[int]
    """Positions of the numeric columns that held dates."""
    spellings: dict[int, str]
    """The decimal mark or the order of dates that a column's text showed; a few rows may not."""

    @property
    def identifiers(self) -> list[str]:
        used = {*self.numeric, *self.categories}
        return [name for position, name in enumerate(self.names) if position not in used]

    def read(self, X: Any) -> Features:
        """Match a table by name, or by position where either side has no names."""
        table = read_table(X)
        source = self._match(table)
        parsed = {
            source[position]: read_spelled(table.column(source[position]), usual)[0]
            for position, usual in self.spellings.items()
        }
        for position in self.dates:
            column = table.column(source[position])
            if not (holds_dates(column) or np.isnan(as_numbers(column)).all()):
                cause = f"Column {column.name!r} held dates in training, but holds numbers here."
                raise InputError(cause, "Give dates, or text such as 2024-12-31.")
        codes = [
            _codes_in(table.column(source[position]), lookup)
            for position, lookup in self._lookups.items()
        ]
        return _gather(
            table, [source[position] for position in self.numeric], codes, source, parsed
        )

    def state(self) -> State:
        return {
            "names": self.names,
            "has_names": self.has_names,
            "numeric": self.numeric,
            "dates": self.dates,
            "categories": [{"position": p, "levels": v} for p, v in self.categories.items()],
            "spellings": [[position, usual] for position, usual in self.spellings.items()],
        }

    @classmethod
    def from_state(cls, state: State) -> Schema:
        names = [str(name) for name in state["names"]]
        numeric = [int(position) for position in state["numeric"]]
        categories = {
            int(entry["position"]): [str(level) for level in entry["levels"]]
            for entry in state["categories"]
        }
        used = [*numeric, *categories]
        if len(set(used)) < len(used) or not set(used) <= set(range(len(names))):
            raise ValueError("the schema's column positions do not fit its names")
        dates = [numeric[numeric.index(position)] for position in state["dates"]]
        spellings = {
            numeric[numeric.index(p)]: str(usual) for p, usual in state.get("spellings", [])
        }
        return cls(names, bool(state["has_names"]), numeric, categories, dates, spellings)

    @cached_property
    def _lookups(self) -> dict[int, _Lookup]:
        return {position: _Lookup(levels) for position, levels in self.categories.items()}

    def _match(self, table: Table) -> dict[int, int]:
        """For each of our columns that the table has, its position there."""
        if not (self.has_names and table.has_names):
            if len(table.names) != len(self.names):
                raise InputError(
                    f"X has {len(table.names)} features, but the model is expecting "
                    f"{len(self.names)} features as input.",
                    "Without names, columns must be the same as in training, in the same order.",
                )
            return {position: position for position in range(len(self.names))}
        found = {name: position for position, name in enumerate(table.names)}
        needed = [self.names[position] for position in sorted([*self.numeric, *self.categories])]
        if absent := [name for name in needed if name not in found]:
            raise InputError(
                f"The model needs columns that the data lack: {listed(absent)}.",
                "Add them under these names; their cells may be empty.",
            )
        return {position: found[name] for position, name in enumerate(self.names) if name in found}


def learn_schema(X: Any, vouched: Any = None) -> tuple[Schema, Features]:
    """Decide each column's kind, and leave identifiers out unless they are vouched for."""
    table = read_table(X)
    kept = set(positions_of(vouched, table.names, "baseline"))
    parsed: dict[int, Array] = {}
    categories: dict[int, list[str]] = {}
    codes, dropped, dates, spellings = [], [], [], {}
    for position in _columns_to_inspect(table):
        column = table.column(position)
        if column.is_hashed:
            if position in kept:
                raise too_many_levels(column.name)
            dropped.append(position)
            continue
        if holds_numbers(column):
            values, spellings[position] = read_spelled(column)
            parsed[position] = values
            if holds_dates(column):
                dates.append(position)
                continue
            is_identifier = may_be_identifiers(values[:64, None].astype(float))[0]
            is_identifier &= position not in kept
            if is_identifier and numbers_identify(column.name, sampled(values)):
                dropped.append(position)
            continue
        levels = _levels_of(column)
        coded = _codes_in(column, _Lookup(levels))
        if position not in kept and categories_identify(coded, len(levels)):
            dropped.append(position)
        elif len(levels) > hashing.MOST_LEVELS:
            raise too_many_levels(column.name)
        else:
            categories[position] = levels
            codes.append(coded)
    everything = range(len(table.names))
    numeric = sorted(set(everything) - {*dropped, *categories})
    shown = {position: usual for position in numeric if (usual := spellings.get(position))}
    schema = Schema(table.names, table.has_names, numeric, categories, dates, shown)
    if dropped:
        warn(
            f"Left out as identifiers: {listed(schema.identifiers)}. "
            "If one is a real feature, declare it as baseline."
        )
    return schema, _gather(table, numeric, codes, dict(enumerate(everything)), parsed)


def positions_of(columns: Any, names: list[str], what: str) -> list[int]:
    """The positions of columns given by name or position, one or several."""
    if columns is None:
        return []
    single = isinstance(columns, str) or not isinstance(columns, Iterable)
    by_name = {name: position for position, name in enumerate(names)}
    positions = set()
    for column in [columns] if single else columns:
        if isinstance(column, str) and column in by_name:
            positions.add(by_name[column])
        elif isinstance(column, str):
            cause = f"{what} names {str(column)!r}, which is not among the features."
            raise InputError(cause, nearest(column, names))
        elif np.issubdtype(type(column), np.integer) and -len(names) <= column < len(names):
            positions.add(int(column) % len(names))
        else:
            way_out = f"Give column names, or positions from 0 to {len(names) - 1}."
            raise InputError(f"{what} holds {column!r}.", way_out)
    return sorted(positions)


def _columns_to_inspect(table: Table) -> Iterable[int]:
    """A matrix holds numbers only, so just its possible identifiers need a closer look."""
    if table.matrix is None:
        return range(len(table.names))
    if not sparse.issparse(table.matrix):
        return np.flatnonzero(may_be_identifiers(table.matrix)).tolist()
    filled = np.bincount(table.matrix.indices, minlength=len(table.names))
    full = np.flatnonzero(filled >= table.n_rows - 1)
    return full[may_be_identifiers(table.matrix[:64][:, full].toarray())].tolist()


def _levels_of(column: Column) -> list[str]:
    """The values present, sorted as text: libraries disagree on the order of categories."""
    codes, values = column.coded()
    texts = {level_text(values[code]) for code in used_codes(codes, len(values)).tolist()}
    return sorted(text for text in texts if not is_missing(text))


class _Lookup:
    """The code of each spelling of a category's levels. It is kept, as one row needs it all."""

    def __init__(self, levels: list[str]) -> None:
        self.exact = dict(zip(levels, range(len(levels)), strict=True))
        self._loose: dict[bool, dict[str, int]] = {}

    @cached_property
    def unpadded(self) -> dict[str, int]:
        digits = {level.lstrip("0"): code for level, code in self.exact.items() if level.isdigit()}
        return digits | self.exact

    def codes(self, texts: list[str], are_numbers: bool) -> list[int]:
        # A reader that saw only digits has dropped their leading zeros.
        known = self.unpadded if are_numbers else self.exact
        codes = [known.get(text, -1) for text in texts]
        if -1 not in codes:
            return codes
        if are_numbers not in self._loose:  # True may be written "true" or 1
            self._loose[are_numbers] = {label_key(level): code for level, code in known.items()}
        loose, pairs = self._loose[are_numbers], zip(codes, texts, strict=True)
        return [loose.get(label_key(text), -1) if code < 0 else code for code, text in pairs]


def _codes_in(column: Column, lookup: _Lookup) -> Array:
    if column.is_hashed:
        raise too_many_levels(column.name)
    codes, values = column.coded()
    used = used_codes(codes, len(values))  # a few rows can carry a large category's every level
    texts = [level_text(values[code]) for code in used.tolist()]
    new_codes = np.full(len(values), -1)
    new_codes[used] = lookup.codes(texts, column.levels is None)
    found = recode(codes, new_codes).astype(np.int32)
    if len(found) >= _ROWS_TO_NOTICE and lookup.exact and found.max() < 0:
        strangers = [text for text in texts if not is_missing(text)]
        if len(strangers) > 1:
            warn(f"No value of {column.name!r} was seen in training: {listed(strangers, 3)}.")
    return found


def _gather(
    table: Table,
    numeric: list[int],
    codes: list[Array],
    source: dict[int, int],
    parsed: dict[int, Array],
) -> Features:
    frame = table.frame
    if frame is not None and list(source.values()) != list(range(len(table.names))):
        frame = frame[:, list(source.values())]
    if table.matrix is not None:
        is_whole = numeric == list(range(len(table.names)))
        return Features(
            table.matrix if is_whole else table.matrix[:, numeric], codes, not is_whole, frame
        )
    columns = [parsed[p] if p in parsed else as_numbers(table.column(p)) for p in numeric]
    rows = (columns or codes or [table.column(0).values])[0]
    return Features(_side_by_side(rows, columns), codes, True, frame)


@rowwise
def _side_by_side(rows: Array, columns: list[Array]) -> Array:
    dtype = np.result_type(np.float32, *{column.dtype for column in columns})
    numbers = np.empty((len(rows), len(columns)), dtype, order="F")

    def fill(slot: int) -> None:
        numbers[:, slot] = columns[slot]

    run_all(fill, range(len(columns)))
    return numbers
