"""Competing events: where a file records them, or hints at them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.files.datafile import DataFile
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.labels import Labels, label_key, read_labels, yes_among
from halfseen._data.tables.numerals import looks_like_number
from halfseen._data.tables.text import level_text
from halfseen.analysis.outcome_columns import code_of
from halfseen.analysis.selection import Selection
from halfseen.errors import InputError, listed, nearest, row_name
from halfseen.survival.endings import CENSORED, DEATH, Endings, death_among, read_times

_GOOD = ":good"
STATUS = re.compile(r"vital|(?<![a-z])stat(us)?(?![a-z])", re.IGNORECASE)
# A wide file is searched for hints only so far, besides the columns with a telling name.
_MOST_SEARCHED = 40
# In standard errors, how much commoner a mark must be among the rows that end early.
_TELLING_GAP = 3.5
# A column with more values is no status.
_MOST_STATES = 10
# The share of the rows without the event in which the times of two endpoints agree.
_SAME_END = 0.5


@dataclass(frozen=True)
class Cause:
    """One part of --competing: a value of the event's column, or of another with its ``clock``."""

    column: str
    value: str
    clock: str | None = None
    is_good: bool = False

    def __str__(self) -> str:
        return f"{self.column} = {self.value}"

    @property
    def typed(self) -> str:
        return f"{self.column}={self.value}" + (f"@{self.clock}" if self.clock else "")


def read_causes(data: DataFile, given: str | None, event: str, labels: Labels) -> list[Cause]:
    return [_read_cause(data, part, event, labels) for part in split_list(given or "") if part]


def _read_cause(data: DataFile, part: str, event: str, labels: Labels) -> Cause:
    is_good = part.lower().endswith(_GOOD)
    part = part[: -len(_GOOD)].strip() if is_good else part
    if labels.find(part) is not None or (part not in data.names and looks_like_number(part)):
        return Cause(event, part, None, is_good)
    part, clock = _split(part, "@", data.names)
    column, value = _split(part, "=", data.names)
    for name, known in ((column, [*map(level_text, labels.values)]), (clock, [])):
        if name is not None and name not in data.names:
            raise InputError(
                f"{name!r} is neither a column of {data.name} nor a value of {event!r}.",
                f"{nearest(name, [*known, *data.names])} Give --competing as values of the "
                "column in --event, or as COL=VALUE@TIME for another column and its time.",
            )
    if value is None and (value := yes_among(own := read_labels(data.column(column)))) is None:
        raise InputError(
            f"Which value of {column!r} marks a competing event? Its values are "
            f"{listed(map(level_text, own.values))}.",
            f"Say so as for --event, with --competing {shlex.quote(f'{column}=VALUE')}.",
        )
    return Cause(column, value, None if column == event else clock, is_good)


def _split(text: str, mark: str, names: Collection[str]) -> tuple[str, str | None]:
    if text in names or mark not in text:
        return text, None
    first, _, second = text.rpartition(mark)
    return first.strip(), second.strip()


def with_cause(
    endings: Endings, kind: int, cause: Cause, selection: Selection, clock: str, horizon: float
) -> Endings:
    """The endings of the file's rows, with a competing event from a column of its own."""
    data, is_used = selection.data, selection.is_complete
    _claim(selection, cause.column)
    labels = read_labels(data.labels(cause.column, cause.value), cause.value)
    happened = np.zeros(data.n_rows, bool)
    if labels.find(cause.value) is not None or yes_among(labels) != label_key(cause.value):
        happened = is_used & (labels.codes == code_of(cause.value, labels, cause.column))
    is_early = is_used & endings.left_before(horizon)
    when = endings.time
    if cause.clock is None:
        _require_no_later_time(data, cause, clock, endings, is_used, happened & is_early)
    elif cause.clock != clock:
        _claim(selection, cause.clock)
        column = data.as_trained(cause.clock, None, None)
        _require_filled(cause.clock, happened & is_early & np.isnan(column.values))
        happened &= ~np.isnan(column.values)
        when = read_times(replace(column, values=np.where(happened, column.values, 0)), "time")
    # Leaving such rows out would remove only people without the event.
    _require_filled(cause.column, is_early & (labels.codes < 0))
    return endings.with_competing(happened, when, kind)


def _claim(selection: Selection, name: str) -> None:
    selection.claim(name, "--competing")
    if name in (
        *selection.data.find_all(selection.choice.features, "--features"),
        *selection.baseline,
    ):
        raise InputError(f"{name!r} cannot be both a feature and in --competing.", "Choose one.")


def _require_filled(name: str, is_blank: Array) -> None:
    if is_blank.any():
        raise InputError(
            f"{name!r} is blank in {row_name(int(is_blank.argmax()))}, whose follow-up ended early "
            f"without the event; {is_blank.sum():,} row(s) are like that.",
            "Fill it in. Where it is not known whether a competing event came, write that none "
            "did: the row then counts as censored.",
        )


def _require_no_later_time(
    data: DataFile, cause: Cause, clock: str, endings: Endings, is_used: Array, counted: Array
) -> None:
    """A death long after the last visit did not end that follow-up. Ask, if the file may say so."""
    if not counted.any():
        return
    for name in _searched(data, {clock, cause.column}):
        if (time := _numbers(data, name)) is None or not (time > endings.time)[counted].any():
            continue
        has_time = is_used & ~np.isnan(time)
        is_named = DEATH.search(name) or cause.column.lower() in name.lower()
        ends_together = (time == endings.time)[has_time & (endings.kind == CENSORED)].any()
        is_clock = (time >= endings.time)[has_time].all() and np.ptp(time[has_time]) > 0
        if is_clock and (is_named or ends_together):
            raise InputError(
                f"When did {cause} happen? {name!r} is later than {clock!r} in "
                f"{(time > endings.time)[counted].sum():,} row(s) that have it and not the event, "
                "and after the end of follow-up it does not compete.",
                f"Name its time: --competing {shlex.quote(replace(cause, clock=name).typed)} "
                "or, if it came at the time that goes with --event, "
                f"--competing {shlex.quote(replace(cause, clock=clock).typed)}",
            )


@dataclass(frozen=True)
class Hint:
    """What may be an undeclared competing event, and the rows whose follow-up it would end early.

    ``is_likely`` needs the name of a death, or two lesser signs: a mark for leaving a trial, say,
    is also commoner in those rows.
    """

    cause: Cause
    rows: Array
    is_likely: bool


def hinted_cause(
    selection: Selection, known: Collection[str], endings: Endings, horizon: float
) -> Hint | None:
    """``endings`` are those of the used rows, and ``known`` the columns known beforehand."""
    data, rows, is_early = selection.data, selection.rows, endings.left_before(horizon)
    if not is_early.any():
        return None
    names, found = _searched(data, {*known, *selection.roles}), []
    for name in names:
        try:
            labels = read_labels(data.column(name))
        except InputError:
            continue
        value = len(labels.values) <= _MOST_STATES and death_among(labels.values)
        if not (value := value or (len(labels.values) == 2 and yes_among(labels))):
            continue
        is_marked = labels.codes[rows] == labels.find(value)
        signs = 2 * bool(DEATH.search(f"{name} {value}")) + bool(STATUS.search(name))
        gap = _gap(is_marked, is_early, endings.time >= horizon)
        if (signs := signs + (gap > _TELLING_GAP)) and (is_marked & is_early).any():
            found.append(((signs, gap), Cause(name, value), is_marked & is_early))
    if not found:
        return None
    (signs, _), cause, is_marked = max(found, key=lambda each: each[0])
    # Follow-up that goes on after the event, and otherwise ends with it, is that of a death.
    clocks = {}
    for name in names:
        if (time := _numbers(data, name)) is None or not (time[rows] >= endings.time).all():
            continue
        if np.mean((time[rows] == endings.time)[endings.kind == CENSORED]) >= _SAME_END:
            clocks[name] = time[rows]
    if clock := max(clocks, key=lambda name: clocks[name].sum(), default=None):
        is_marked &= clocks[clock] == endings.time
    is_likely = signs + (clock is not None) > 1
    return Hint(replace(cause, clock=clock), is_marked, is_likely) if is_marked.any() else None


def _searched(data: DataFile, skipped: Collection[str]) -> list[str]:
    names = [name for name in data.names if name not in skipped]
    return [
        name
        for place, name in enumerate(names)
        if place < _MOST_SEARCHED or DEATH.search(name) or STATUS.search(name)
    ]


def _numbers(data: DataFile, name: str) -> Array | None:
    try:
        column = data.column(name)
    except InputError:
        return None
    return column.values if column.levels is None and not column.is_hashed else None


def _gap(is_marked: Array, first: Array, second: Array) -> float:
    """How much commoner the mark is in the first rows than in the second, in standard errors."""
    if not second.any() or not 0 < (share := is_marked[first | second].mean()) < 1:
        return 0.0
    error = np.sqrt(share * (1 - share) * (1 / first.sum() + 1 / second.sum()))
    return float((is_marked[first].mean() - is_marked[second].mean()) / error)
