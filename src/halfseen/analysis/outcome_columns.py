"""What every kind of outcome gives once it is read, and finding the values that options name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from halfseen._base.arrays import Array, State
from halfseen._data.tables.labels import Labels, yes_among
from halfseen._data.tables.text import level_text
from halfseen.analysis.caps import Cap
from halfseen.analysis.evidence import Goal
from halfseen.errors import InputError, listed, nearest


@dataclass(frozen=True)
class Capped:
    """The user's cap on a column, and its amounts as they are in the file."""

    column: str
    cap: Cap
    amounts: Array


@dataclass(frozen=True)
class OutcomeColumns:
    """``seen`` has a number for each row of the file, or NaN; ``as_y`` takes its used rows."""

    goal: Goal
    seen: Array
    as_y: Callable[[Array], Any] = lambda used: used
    features: tuple[str, ...] = ()
    """The columns that must be among the features."""
    capped: Capped | None = None
    notes: State = field(default_factory=dict)
    """What a model must remember to read a new trial's outcome alike."""


def marked(labels: Labels, given: str | None, name: str, role: str, option: str) -> int:
    """The code of the value given or, where that is clear, of the one that reads as yes."""
    if given is not None:
        return code_of(given, labels, name)
    if (yes := yes_among(labels)) and (code := labels.find(yes)) is not None:
        return code
    raise InputError(
        f"Which value of {name!r} {role}? Its values are {listed(map(level_text, labels.values))}.",
        f"Say so with {option}.",
    )


def code_of(value: str, labels: Labels, name: str) -> int:
    if (code := labels.find(value)) is None:
        raise InputError(
            f"No row has {name} = {value!r}.", nearest(value, map(level_text, labels.values))
        )
    return code
