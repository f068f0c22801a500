"""Which rows and which features of the table a job uses."""

from __future__ import annotations

import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.suspects import Role, as_typed
from halfseen._data.files.datafile import DataFile
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.columns import Column
from halfseen._data.tables.dates import read_option_date
from halfseen._data.tables.hashing import hashes
from halfseen._data.tables.labels import read_labels
from halfseen._data.tables.numerals import looks_like_number
from halfseen._data.tables.reading import DATE, Reading
from halfseen._data.tables.schema import learn_schema
from halfseen._data.tables.text import is_present
from halfseen._data.tables.vectors import read_weights
from halfseen._parallel.blocks import Blocked
from halfseen.analysis.choices import ColumnChoice
from halfseen.analysis.leaks import gives_away
from halfseen.errors import DataWarning, InputError, listed, nearest, places_in_file, warn

_OUTPUT_NAMES = {
    "row",
    "labelled",
    "probability",
    "propensity",
    "hidden",
    "checked",
    "audit_probability",
    "selected",
    "rank",
    "positive",
    "new",
    "treat",
    "arm",
    "advised_arm",
    "in_overlap",
}
_SOLE_ROLES = {
    "--treatment",
    "--outcome",
    "--label",
    "--time",
    "--event",
    "--audited",
    "--reviewed",
}


@dataclass(frozen=True)
class Suspects:
    """By column, why it is marked; and the part in the design that one of them seems to play."""

    reasons: dict[str, str] = field(default_factory=dict)
    role: Role | None = None


@dataclass
class Selection:
    """Gathers the columns that have a role, and the rows in which all of them are present."""

    data: DataFile
    choice: ColumnChoice

    def __post_init__(self) -> None:
        self.roles: dict[str, str] = {}
        self.is_complete = self.data.constant(True)
        self._lacking: list[str] = []
        choice, self._groups, self._weight = self.choice, None, None
        if choice.id is not None:
            self.roles[self.data.find(choice.id, "--id")] = "--id"
        if choice.groups is not None:
            column = self.data.column(self.claim(choice.groups, "--groups"), is_category=True)
            self._groups = _group_codes(column)
            self.require(self._groups >= 0, column.name)
        if choice.as_of is not None and choice.as_of.strip() in self.data.names:
            self.roles[choice.as_of.strip()] = "--as-of"
        if choice.weight is not None:
            self._weight = self.numbers(self.data.find(choice.weight, "--weight"), "--weight")
            read_weights(np.nan_to_num(self._weight), self.data.n_rows)

    @property
    def rows(self) -> Any:
        if not self._lacking:
            return slice(None)
        if not self.is_complete.any():
            raise InputError(
                f"No row has a value in all of {listed(self._lacking)}.", "Check the export."
            )
        return np.flatnonzero(self.is_complete)

    @property
    def per_row(self) -> dict[str, Any]:
        """The weights and groups, as the library's keywords."""
        parts = {"sample_weight": self._weight, "groups": self._groups}
        return {name: self.kept(values) for name, values in parts.items()}

    @property
    def whole_design(self) -> dict[str, Any]:
        """The same for every row of the file. A row with no group is its own."""
        groups, weight = self._groups, self._weight
        if groups is not None:
            groups = np.where(groups == -1, -1 - self.data.row_numbers, groups)
        if weight is not None:
            weight = np.where(np.isnan(weight), np.nanmean(weight), weight)
        return {"sample_weight": weight, "groups": groups}

    @property
    def has_groups(self) -> bool:
        return self._groups is not None

    @property
    def baseline(self) -> list[str]:
        return self.data.find_all(self.choice.baseline, "--baseline")

    @property
    def as_of(self) -> str | None:
        """The name of the column of :meth:`moment` in a model."""
        if (given := self.choice.as_of) is None or given.strip() in self.data.names:
            return given and given.strip()
        return next(f"as_of{'_' * n}" for n in count() if f"as_of{'_' * n}" not in self.data.names)

    def moment(self, trained: Reading | None = None) -> Column:
        """For each row of the file, the date that --as-of gives."""
        given = str(self.choice.as_of).strip()
        if given in self.data.names:
            return self.data.as_trained(given, None, trained)
        if (days := read_option_date(given)) is None:
            raise InputError(
                f"--as-of is {given!r}, which is neither a column nor a date such as 2024-12-31.",
                nearest(given, self.data.names),
            )
        return Column("--as-of", self.data.constant(days), reading=Reading(DATE))

    def claim(self, name: str, option: str) -> str:
        """Give a column a role, which keeps it out of the features."""
        name = self.data.find(name, option)
        if self.roles.get(name, option) != option and _SOLE_ROLES & {option, self.roles[name]}:
            raise InputError(
                f"{name!r} is given for both {self.roles[name]} and {option}.", "Use two columns."
            )
        self.roles[name] = option
        return name

    def group_by(self, column: Column) -> None:
        """Treat rows that share a value as one group. A row with none is its own."""
        codes = _group_codes(column)
        self._groups = np.where(codes < 0, -1 - self.data.row_numbers, codes)

    def require(self, has_value: Array, name: str) -> None:
        self._lacking += [] if has_value.all() else [name]
        self.is_complete = self.is_complete & has_value

    def numbers(self, given: str, option: str, may_be_missing: bool = False) -> Any:
        """What an option gives: a column of numbers, a number, or a dict of those by arm."""
        if given.strip() not in self.data.names:
            if "=" in given:
                pairs = (part.rpartition("=") for part in split_list(given))
                return {arm: self.numbers(each, option) for arm, _, each in pairs}
            try:
                return float(given)
            except ValueError:
                if looks_like_number(given):  # or else it was meant as a column
                    cause = f"{option} is {given!r}."
                    raise InputError(cause, "Write a plain number, such as 1.5.") from None
        values = self.data.numbers(self.claim(given, option))
        if not may_be_missing:
            self.require(~np.isnan(values), given)
        return values

    def kept(self, values: Any) -> Any:
        """The used rows of whatever :meth:`numbers` gave."""
        if isinstance(values, dict):
            return {arm: self.kept(each) for arm, each in values.items()}
        return values[self.rows] if isinstance(values, np.ndarray | Blocked) else values

    @contextmanager
    def naming_file_rows(self) -> Iterator[None]:
        """In this block, an error about one of the used rows gives its place in the file."""
        rows: Any = self.rows
        token = places_in_file.set(rows if isinstance(rows, np.ndarray) else None)
        try:
            yield
        finally:
            places_in_file.reset(token)

    def left_out_note(self, detail: str = "") -> str | None:
        if not (n_left_out := int((~self.is_complete).sum())):
            return None
        return f"Left out {n_left_out:,} row(s) that lack {' or '.join(self._lacking)}{detail}."

    def features(
        self,
        outcome: Array,
        what: str,
        other_suspects: Callable[[dict[str, Column]], Suspects] = lambda _: Suspects(),
        needed: tuple[str, ...] = (),
        adjusters: tuple[str, ...] = (),
    ) -> dict[str, Column]:
        """The chosen features of the used rows. Nothing is chosen for the user."""
        self._group_by_repeated_id()
        choice, data = self.choice, self.data
        free = [name for name in data.names if name not in self.roles]
        ways = [choice.features is not None, choice.exclude is not None, choice.all_features]
        if sum(ways) > 1:
            raise InputError("Give only one of --features, --exclude and --all-features.")
        if not any(ways):
            raise self._ask_for_features(free, outcome, what, other_suspects)
        named = [*data.find_all(choice.features, "--features"), *self.baseline, *adjusters]
        excluded = data.find_all(choice.exclude, "--exclude")
        for name in (*named, *needed):
            if name in excluded or self.roles.get(name) in _SOLE_ROLES:
                role = self.roles.get(name, "--exclude")
                raise InputError(f"{name!r} cannot be both a feature and in {role}.", "Choose one.")
        rest = [name for name in free if name not in excluded] if choice.features is None else []
        if rest and data.is_row_index(rest[0]) and rest[0] not in named:
            warn(
                "Left out the first column, which has no heading, as row names. If it is a real "
                f"feature, add --baseline {shlex.quote(rest.pop(0))}"
            )
        names = sorted({*named, *needed, *rest}, key=data.names.index)
        if not names:
            raise InputError("No column is left to use as a feature.", "Name some with --features.")
        table = self._read(names)
        if empty := [name for name in names if not is_present(table[name]).any()]:
            warn(f"No row has a value in {listed(empty)}.")
        if leaks := [n for n in names if n not in named and gives_away(table[n], outcome)]:
            raise InputError(
                f"The {what} is given away by {listed(leaks)}.",
                "If that was recorded afterwards, choose the features with "
                f"{_exclusion([*excluded, *leaks])} instead. If it really was known beforehand, "
                "name it in --features or --baseline.",
            )
        if self.as_of is not None:
            table[self.as_of] = replace(self.moment().take(self.rows), name=self.as_of)
            warn(f"Dates are counted in days before {choice.as_of}.")
        return table

    def identity(self) -> dict[str, Array]:
        """The columns that lead an output file: the row's number, and its identifier."""
        named = self.choice.id
        ids = (
            {}
            if named is None
            else {named.strip(): self.data.identifiers(named.strip())[self.rows]}
        )
        free = {
            f"id_{n}" if n in _OUTPUT_NAMES or n.startswith("uplift") else n: v
            for n, v in ids.items()
        }
        return {"row": self.data.row_numbers[self.rows]} | free

    def _group_by_repeated_id(self) -> None:
        """Rows of one person are not independent, and would score each other."""
        if self.choice.id is None or self._groups is not None:
            return
        name = self.choice.id.strip()
        n_ids, n_rows = self.data.count_distinct(name)
        if n_ids == n_rows:
            return
        if isinstance(self.is_complete, Blocked):
            codes = _group_codes(self.data.column(name, is_category=True))
            codes = np.where(codes < 0, -1 - self.data.row_numbers, codes)
        else:
            ids = self.data.text(name)
            codes = np.unique(ids, return_inverse=True)[1]
            codes = np.where(ids == "", len(ids) + np.arange(len(ids)), codes)
            n_ids, n_rows = len(np.unique(codes[self.rows])), len(codes[self.rows])
        if n_ids < n_rows:
            self._groups = codes
            warn(
                f"The {n_rows:,} rows have only {n_ids:,} different values of "
                f"{self.choice.id!r}, so rows that share one are treated as one group."
            )

    def _read(self, names: list[str]) -> dict[str, Column]:
        categorical, rows = self.data.find_all(self.choice.categorical, "--categorical"), self.rows
        categorical += self.data.categories if self.data.path is None else []
        self.data.read_ahead([name for name in names if name not in categorical])
        return {name: self.data.feature(name, name in categorical).take(rows) for name in names}

    def _ask_for_features(
        self,
        names: list[str],
        outcome: Array,
        what: str,
        other_suspects: Callable[..., Suspects],
    ) -> InputError:
        table: dict[str, Column] = {}
        reasons, others = {}, Suspects()
        for name in names:
            try:
                table |= self._read([name])
            except InputError:
                reasons[name] = "needs an option, or mixes numbers and text"
        if table:
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                others = other_suspects(table)
                reasons |= dict.fromkeys(
                    learn_schema(table)[0].identifiers, "looks like an identifier"
                )
            reasons |= {n: "has no heading" for n in table if self.data.is_row_index(n)}
            reasons |= {n: f"gives the {what} away" for n in table if gives_away(table[n], outcome)}
        return _question(names, reasons, others)


def _question(names: list[str], reasons: dict[str, str], others: Suspects) -> InputError:
    """The line to paste leaves out the columns with ``reasons``, and any other only on asking."""
    role, marks = others.role, others.reasons | reasons
    if role is not None:  # it explains the other suspects too
        marks[role.name] = others.reasons[role.name]
    lines = [f"  {name}" + (f"  <- {marks[name]}" if name in marks else "") for name in names]
    doubted = [name for name in others.reasons if name not in reasons and role is None]
    excluded = [n for n in names if n in (*reasons, *doubted) and not (role and n in role.names)]
    line = _exclusion(excluded) if excluded else "--all-features"
    asked, condition = "", "all unmarked ones were" if excluded else "all were"
    if role is not None:
        line = f"{role.typed} {line}"
        condition = f"it was and {'the unmarked ones' if excluded else 'the others'} were too"
        asked = f"Was {role.name!r} known before the treatment? Then it is part of the design. "
    elif doubted:
        condition = "only the unmarked ones were known beforehand"
        asked = (
            f"Was {' or '.join(map(repr, doubted))} known before the treatment? Then keep it, "
            "since leaving it out would hide that the arms differ. "
        )
    return InputError(
        "Which columns were known beforehand? Files often hold other outcomes and follow-up "
        "times, and not all of those can be detected. The columns are:\n" + "\n".join(lines),
        f"\n{asked}Name the features with --features A,B or, if {condition}, add: {line}",
    )


def _group_codes(column: Column) -> Array:
    """-1 where missing."""
    return hashes(column) if column.is_hashed else read_labels(column, fold_case=False).codes


def _exclusion(names: list[str]) -> str:
    return f"--exclude {as_typed(names)}"
