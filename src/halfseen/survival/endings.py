"""How each row's follow-up ended: in the event, in a competing one, or in neither."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.tables.columns import Column, read_column
from halfseen._data.tables.labels import NO, YES, Labels, label_key, read_labels
from halfseen._data.tables.parsing import holds_dates
from halfseen._data.tables.text import is_missing, level_text
from halfseen._data.tables.vectors import read_numbers
from halfseen.errors import DataWarning, InputError, listed, nearest, row_name, warn

CENSORED, EVENT, COMPETING = 0, 1, 2
_NOTHING_HAPPENED = NO | {"censored", "censor", "alive", "none"}
DEATH = re.compile(r"death|dead|died|deceas|mortal|(?<![a-z])dth", re.IGNORECASE)
_DENIAL = re.compile(r"(?<![a-z])no[nt]?(?![a-z])", re.IGNORECASE)


class CompetingRiskWarning(DataWarning):
    """Competing events were declared, but no row has one."""


@dataclass(frozen=True)
class Endings:
    """Each row's time, and its ``kind``: CENSORED, EVENT or COMPETING."""

    time: Array
    kind: Array

    def by(self, horizon: float) -> Endings:
        """As if follow-up had stopped at the horizon."""
        return Endings(np.minimum(self.time, horizon), self.kind * (self.time <= horizon))

    def left_before(self, horizon: float) -> Array:
        return (self.kind == CENSORED) & (self.time < horizon)

    def take(self, rows: Any) -> Endings:
        return Endings(self.time[rows], self.kind[rows])

    def with_competing(self, happened: Array, when: Array, kind: int = COMPETING) -> Endings:
        """With a competing event that was recorded apart. It counts only where it came first.

        After the end of a row's follow-up it is too late: the event may have come in between.
        At the very time of the event, the event counts.
        """
        is_first = happened & np.where(self.kind == CENSORED, when <= self.time, when < self.time)
        return Endings(np.where(is_first, when, self.time), np.where(is_first, kind, self.kind))


def read_times(values: Any, what: str = "time", needed: Array | None = None) -> Array:
    """Times since the start. Rows that are not ``needed`` may lack one."""
    column = read_column(values, what)
    if holds_dates(column):
        raise InputError(f"The {what} holds dates.", "Give the time since each row's start.")
    rows = slice(None) if needed is None else np.flatnonzero(needed)
    time, part = np.zeros(len(column)), column.take(rows)
    if len(part):
        time[rows] = read_numbers(part, len(part), what)
    if (time < 0).any():
        raise InputError(
            f"The {what} is negative in {row_name(int(time.argmin()))}.",
            "Give the time since each row's start.",
        )
    return time


def event_labels(column: Column, named: Sequence[Any]) -> Labels:
    """A value that the user has named is no gap, whatever it looks like."""
    return read_labels(column, gap_among(named))


def gap_among(named: Sequence[Any]) -> Any:
    return next((value for value in named if is_missing(label_key(value), True)), None)


def kinds_of(
    labels: Labels, event: Any, competing: Sequence[Any], censored: Sequence[Any] | None, name: str
) -> Array:
    """The kind of each of the labels' values. None is guessed but a plain yes or no."""
    stated = [([] if event is None else [event], EVENT), (competing, COMPETING)]
    kinds: dict[str, int] = {}
    for values, kind in (*stated, (censored or [], CENSORED)):
        for value in values:
            if kinds.setdefault(label_key(value), kind) != kind:
                raise InputError(
                    f"The value {value!r} is given two meanings.",
                    "Put it in one of event_label=, competing= and censored=.",
                    "Put it in one of --event, --competing and --censored.",
                )
    keys = [label_key(value) for value in labels.values]
    rest = [key for key in keys if key not in kinds]
    if event is None:
        kinds |= dict.fromkeys(_clear_event(rest, censored is not None, labels, name), EVENT)
    elif label_key(event) not in keys and len(keys) > 1 and set(rest) - _NOTHING_HAPPENED:
        raise InputError(f"No row has {name} = {event!r}.", nearest(event, labels.values))
    rest = [key for key in keys if key not in kinds]
    may_compete = bool(competing or death_among(rest))
    is_plain = len(rest) == 1 and (rest[0] in _NOTHING_HAPPENED or not may_compete)
    if rest and not (is_plain and censored is None):
        unclear = [key for key in rest if key not in _NOTHING_HAPPENED] or rest
        spelled = dict(zip(keys, labels.values, strict=True))
        ended = [spelled[key] for key in rest if key not in unclear]
        raise _unassigned(
            name, [spelled[k] for k in unclear], competing, [*ended, *(censored or [])]
        )
    if competing and not {*map(label_key, competing)} & {*keys}:
        message = f"No row has {name} = {listed(competing)}, so nothing competes with the event."
        warn(message, CompetingRiskWarning)
    return np.array([kinds.get(key, CENSORED) for key in keys], np.int8)


def death_among(values: Collection[object]) -> str | None:
    """The first of these values that reads as a death."""
    texts = map(level_text, values)
    return next((text for text in texts if DEATH.search(text) and not _DENIAL.search(text)), None)


def _clear_event(rest: list[str], is_by_elimination: bool, labels: Labels, name: str) -> list[str]:
    if is_by_elimination and len(rest) == 1:
        return rest
    if len(yes := [key for key in rest if key in YES]) < 2 and set(rest) <= YES | NO:
        return yes
    raise InputError(
        f"Which value of {name!r} marks an event? Its values are {listed(labels.values)}.",
        "Name it with event_label=, and any others with competing= or censored=.",
        f"Say so with --event {shlex.quote(f'{name}=VALUE')}.",
    )


def _unassigned(
    name: str, unclear: list[Any], competing: Sequence[Any], censored: list[Any]
) -> InputError:
    def typed(values: list[Any]) -> str:
        return shlex.quote(",".join(map(level_text, values)))

    competing, censored = [*competing, *unclear], [*censored, *unclear]
    words = "Competing events, such as a death, rule the event out: for those give {}. If the "
    words += "event could still have come, unseen, give {}. Each value goes in one of the two."
    return InputError(
        f"What does it mean where {name!r} is {listed(unclear)}?",
        words.format(f"competing={competing}", f"censored={censored}"),
        words.format(f"--competing {typed(competing)}", f"--censored {typed(censored)}")
        + " Only one goes in --event.",
    )
