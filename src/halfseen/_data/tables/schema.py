"""The columns that a model learned from, and how later tables are matched to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from halfseen._base.arrays import Array, State
from halfseen._base.folds import sampled
from halfseen._data.tables import hashing
from halfseen._data.tables.columns import Column
from halfseen._data.tables.dates import REAL_DAYS, decades, moment_of
from halfseen._data.tables.identifiers import (
    HEAD_ROWS,
    levels_identify,
    may_be_identifiers,
    numbers_identify,
)
from halfseen._data.tables.levels import Coded, Levels, learn_levels
from halfseen._data.tables.parsing import parsed
from halfseen._data.tables.reading import DATE, PLAIN, Reading
from halfseen._data.tables.records import columns_of_records, records_of
from halfseen._data.tables.summaries import FEWEST_ROWS, Summaries
from halfseen._data.tables.table import Table, read_table
from halfseen._data.tables.text import holds_numbers
from halfseen._data.tables.vectors import require_length
from halfseen._parallel.blocks import rowwise
from halfseen._parallel.partitions import run_all
from halfseen.errors import InputError, listed, nearest, row_name, warn

_ROWS_TO_NOTICE = 20  # in fewer rows, every level may be new by chance


@dataclass(frozen=True)
class Features:
    """A table in the order of its schema.

    Attributes
    ----------
    numbers : (n, numeric columns) array or CSR matrix, NaN where missing
    categories : list of Coded
    is_copy : bool
        Whether ``numbers`` is ours to change, rather than the user's own memory.
    frame : narwhals DataFrame or None
        The user's columns, for learners that do their own preparation.
    """

    numbers: Any
    categories: list[Coded]
    is_copy: bool
    frame: Any

    @property
    def codes(self) -> list[Array]:
        """For each category, the rows' levels: -1 where missing, unseen or too rare to keep."""
        return [each.codes for each in self.categories]


@dataclass(frozen=True)
class Schema:
    """Each input column's name, kind and reading. Identifiers are in neither kind."""

    names: list[str]
    has_names: bool
    numeric: list[int]
    """Positions of the numeric columns."""
    categories: dict[int, list[str]]
    """The levels of each categorical column, by position."""
    readings: dict[int, Reading]
    """By position, those that differ from ``usual``."""
    usual: Reading = PLAIN
    as_of: int | None = None
    """The position of the moment before which dates are counted in days."""
    summaries: Summaries | None = None
    adjusters: tuple[int, ...] = ()
    """Positions of the columns that only adjusted the fit, and are in neither kind."""

    @property
    def needed(self) -> list[int]:
        """Positions of the columns that a prediction reads."""
        return sorted([*self.numeric, *self.categories, *{self.as_of} - {None}])  # type: ignore[list-item]

    @property
    def identifiers(self) -> list[str]:
        used = {*self.needed, *self.adjusters}
        return [name for position, name in enumerate(self.names) if position not in used]

    @property
    def dates(self) -> list[int]:
        """Positions of the features whose numbers are days since 1970."""
        found = [p for p, reading in self.readings.items() if reading.kind == DATE]
        return found if self.as_of is None else []

    def level_names(self, position: int) -> list[str]:
        """A category's levels, after a name for the rows that have none."""
        slot = len(self.numeric) + list(self.categories).index(position)
        has_rare = self.summaries is not None and self.summaries.rare_share[slot] > 0
        return ["missing or rare" if has_rare else "missing", *self.categories[position]]

    def reading(self, position: int) -> Reading:
        return self.readings.get(position, self.usual)

    def read(self, X: Any) -> Features:
        """Match a table by name, or by position where either side has no names."""
        records = records_of(X)
        if records is not None:
            names = [self.names[position] for position in self.needed] or self.names
            X = columns_of_records(records, names, self.names)
        table = read_table(X)
        source = self._match(table, by_name=records is not None)
        is_plain = table.matrix is not None and not self.usual.missing
        inspected = self.readings if is_plain else self.needed
        columns = {
            position: parsed(table.column(source[position]), self.reading(position))
            for position in inspected
            if position not in self.categories
        }
        coded = [levels.coded(table.column(source[p])) for p, levels in self._levels.items()]
        if table.n_rows >= _ROWS_TO_NOTICE and (table.n_rows < FEWEST_ROWS or not self.summaries):
            for (position, levels), found in zip(self.categories.items(), coded, strict=True):
                if levels and found.n_unseen_levels > 1 and found.codes.max() < 0:
                    warn(f"No value of {self.names[position]!r} is known from training.")
        return self._gather(table, source, columns, coded)

    def state(self) -> State:
        return {
            "names": self.names,
            "has_names": self.has_names,
            "numeric": self.numeric,
            "categories": [{"position": p, "levels": v} for p, v in self.categories.items()],
            "readings": [{"position": p, "reading": r.state()} for p, r in self.readings.items()],
            "usual": self.usual.state(),
            "as_of": self.as_of,
            "summaries": self.summaries and self.summaries.state(),
        } | ({"adjusters": list(self.adjusters)} if self.adjusters else {})

    @classmethod
    def from_state(cls, state: State) -> Schema:
        names = [str(name) for name in state["names"]]
        numeric = [int(position) for position in state["numeric"]]
        categories = {
            int(entry["position"]): [str(level) for level in entry["levels"]]
            for entry in state["categories"]
        }
        saved, as_of = state["summaries"], state["as_of"]
        schema = cls(
            names,
            bool(state["has_names"]),
            numeric,
            categories,
            {int(e["position"]): Reading.from_state(e["reading"]) for e in state["readings"]},
            Reading.from_state(state["usual"]),
            None if as_of is None else int(as_of),
            None if saved is None else Summaries.from_state(saved, len(numeric), len(categories)),
            tuple(map(int, state.get("adjusters", ()))),
        )
        used = set(schema.needed)
        if len(used) < len(schema.needed) or not {*schema.readings} <= used <= {*range(len(names))}:
            raise ValueError("the schema's column positions do not fit its names")
        if list(schema.adjusters) != sorted({*range(len(names))} - used & {*schema.adjusters}):
            raise ValueError("the adjusting columns do not fit the schema")
        if schema.as_of is not None and schema.reading(schema.as_of).kind != DATE:
            raise ValueError("the column for as_of holds no dates")
        return schema

    @cached_property
    def _levels(self) -> dict[int, Levels]:
        return {p: Levels(texts, self.reading(p)) for p, texts in self.categories.items()}

    def _match(self, table: Table, by_name: bool) -> dict[int, int]:
        """For each of our columns that the table has, its position there."""
        ours = [position for position in range(len(self.names)) if position not in self.adjusters]
        if not (by_name or (self.has_names and table.has_names)):
            if len(table.names) == len(ours):
                return {position: place for place, position in enumerate(ours)}
            if len(table.names) != len(self.names):
                raise InputError(
                    f"X has {len(table.names)} features, but the model is expecting "
                    f"{len(self.names)} features as input.",
                    "Without names, columns must be the same as in training, in the same order.",
                )
            return {position: position for position in ours}
        found = {name: position for position, name in enumerate(table.names)}
        if self.as_of is not None and self.names[self.as_of] not in found:
            raise InputError(
                "The model counts dates in days before a moment, which these rows lack.",
                f"Add the column {self.names[self.as_of]!r}, with the date they are scored as of.",
            )
        if absent := [self.names[p] for p in self.needed if self.names[p] not in found]:
            raise InputError(
                f"The model needs columns that the data lack: {listed(absent)}.",
                "Add them under these names; their cells may be empty.",
            )
        return {p: found[self.names[p]] for p in ours if self.names[p] in found}

    def _gather(
        self, table: Table, source: dict[int, int], columns: dict[int, Column], coded: list[Coded]
    ) -> Features:
        """``columns`` holds the numbers that were parsed; those of a matrix may be left out."""
        frame, picked = table.frame, [source[position] for position in self.numeric]
        if frame is not None and list(source.values()) != list(range(len(table.names))):
            frame = frame[:, list(source.values())]
        if frame is not None and self.adjusters:  # blanks keep the other columns in their places
            parts = {p: nw.nth(place) for place, p in enumerate(source)}
            parts |= {p: nw.lit(0).alias(self.names[p]) for p in self.adjusters}
            frame = frame.select(parts[position] for position in sorted(parts))
        if table.matrix is not None and not any(map(self._is_changed, columns)):
            is_whole = picked == list(range(len(table.names)))
            numbers = table.matrix if is_whole else table.matrix[:, picked]
            return Features(numbers, coded, not is_whole, frame)
        if self.as_of is not None:
            columns = _counted_back(columns, columns[self.as_of])
        values = [
            (columns[p] if p in columns else table.column(source[p])).values for p in self.numeric
        ]
        rows = (values or [each.codes for each in coded] or [table.column(0).values])[0]
        return Features(_side_by_side(rows, values), coded, True, frame)

    def _is_changed(self, position: int) -> bool:
        return position == self.as_of or bool(self.reading(position).missing)


def learn_schema(
    X: Any,
    vouched: Any = None,
    groups: Array | None = None,
    as_of: Any = None,
    adjusters: Sequence[int] = (),
) -> tuple[Schema, Features]:
    """Decide how each column is read, and leave identifiers out unless they are vouched for.

    The rows of one of the ``groups`` count as one person. ``as_of`` names a column of dates.
    The columns at the positions ``adjusters`` are passed over.
    """
    table = read_table(X)
    if groups is not None:
        require_length(table.n_rows, len(groups), "X")
    kept, moment = set(positions_of(vouched, table.names, "baseline")), _moment(table, as_of)
    columns: dict[int, Column] = {}
    levels: dict[int, Levels] = {}
    coded, dropped = [], []
    for position in (p for p in _columns_to_inspect(table) if p not in adjusters):
        column, is_free = table.column(position), position not in kept
        if column.is_hashed:
            if not is_free:
                raise hashing.too_many_levels(column.name)
            dropped.append(position)
        elif holds_numbers(column):
            column = _with_span(parsed(column, is_new_feature=True))
            if is_free and _numbers_rows(column):
                dropped.append(position)
            else:
                columns[position] = column
        else:
            own = learn_levels(column, groups)
            found = own.coded(column)
            if is_free and levels_identify(found):
                dropped.append(position)
            elif len(own.texts) > hashing.MOST_LEVELS:
                raise hashing.too_many_levels(column.name)
            else:
                levels[position] = own
                coded.append(found)
    if adjusters and moment is not None and _dates_of(columns) == {moment}:
        adjusters, moment = sorted({*adjusters, moment}), None  # it served the adjusters alone
        columns = {p: column for p, column in columns.items() if p not in adjusters}
    if moment is not None:
        _require_dates(columns, moment, table.names[moment])
    everything, read = range(len(table.names)), [*columns.items(), *levels.items()]
    schema = Schema(
        table.names,
        table.has_names,
        sorted(set(everything) - {*dropped, *levels, *adjusters, moment}),
        {position: own.texts for position, own in levels.items()},
        {position: each.reading for position, each in read if each.reading != PLAIN},  # type: ignore[attr-defined]
        as_of=moment,
        adjusters=tuple(adjusters),
    )
    if dropped and not adjusters:  # or else the whole table's schema has said so
        warn(
            f"Left out as identifiers: {listed(schema.identifiers)}. "
            "If one is a real feature, declare it as baseline or, if it is text, group its values "
            "so that five or more people share each."
        )
    features = schema._gather(
        table, {p: p for p in everything if p not in adjusters}, columns, coded
    )
    if sparse.issparse(features.numbers):
        return schema, features
    return replace(schema, summaries=Summaries.of(features.numbers, coded)), features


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
    return full[may_be_identifiers(table.matrix[:HEAD_ROWS][:, full].toarray())].tolist()


def _numbers_rows(column: Column) -> bool:
    values = column.values
    if (
        column.reading.kind == DATE
        or not may_be_identifiers(values[:HEAD_ROWS, None].astype(float))[0]
    ):
        return False
    return numbers_identify(column.name, sampled(values))


def _with_span(column: Column) -> Column:
    """Dates with their years, which will tell the century of a later year that has two digits.

    A placeholder beside real dates becomes a code for no value, or it would flatten them.
    """
    if column.reading.kind != DATE:
        return column
    values, (first, last) = column.values, REAL_DAYS
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    codes = [str(moment_of(end, 3)) for end in ends if end < first or end > last]
    if codes and ((values >= first) & (values <= last)).any():
        reading = replace(column.reading, missing=(*column.reading.missing, *codes))
        column = parsed(replace(column, reading=reading))
        ends = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
    years = decades(*ends) if np.isfinite(ends).all() else ()
    return replace(column, reading=replace(column.reading, years=years))


def _moment(table: Table, as_of: Any) -> int | None:
    if as_of is None:
        return None
    if not (as_of in table.names if isinstance(as_of, str) else isinstance(as_of, Integral)):
        raise InputError(
            f"as_of is {as_of!r}, which is not a column of X.",
            "Name a column of dates; for one date, add a column that holds it in every row.",
        )
    return positions_of(as_of, table.names, "as_of")[0]


def _dates_of(columns: dict[int, Column]) -> set[int]:
    return {position for position, column in columns.items() if column.reading.kind == DATE}


def _require_dates(columns: dict[int, Column], moment: int, name: str) -> None:
    dates = _dates_of(columns)
    if moment not in dates:
        raise InputError(
            f"Dates cannot be counted back from {name!r}, since it holds no dates.",
            "Write it as 2024-12-31.",
        )
    if dates == {moment}:
        way_out = "Write the features' dates as 2024-12-31, or leave out"
        cause = f"No feature holds dates to count back from {name!r}."
        raise InputError(cause, f"{way_out} as_of.", f"{way_out} --as-of.")


def _counted_back(columns: dict[int, Column], moment: Column) -> dict[int, Column]:
    """The columns, with dates as days before the moment."""
    if (is_gap := np.isnan(moment.values)).any():
        raise InputError(
            f"Column {moment.name!r} has no date in {row_name(int(is_gap.argmax()))}.",
            "Fill it in: the row's other dates are counted back from it.",
        )
    return columns | {
        position: replace(column, values=moment.values - column.values)
        for position, column in columns.items()
        if column.reading.kind == DATE
    }


@rowwise
def _side_by_side(rows: Array, columns: list[Array]) -> Array:
    dtype = np.result_type(np.float32, *{column.dtype for column in columns})
    numbers = np.empty((len(rows), len(columns)), dtype, order="F")

    def fill(slot: int) -> None:
        numbers[:, slot] = columns[slot]

    run_all(fill, range(len(columns)))
    return numbers
