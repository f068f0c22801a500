"""A group of people, as a condition on one column that can be saved and applied to another file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._data.tables.columns import Column
from halfseen._data.tables.dates import date_text
from halfseen._data.tables.labels import read_labels
from halfseen._data.tables.parsing import parsed
from halfseen._data.tables.reading import DATE, PLAIN, Reading
from halfseen._data.tables.text import holds_numbers, level_text
from halfseen.inference import finite

if TYPE_CHECKING:
    from halfseen._data.files.datafile import DataFile
    from halfseen.report.wording import Wording


@dataclass(frozen=True)
class Group:
    """Those with this ``level``; or else with a number above ``low`` and up to ``high``.

    Equal ends stand for that one number. With none of the three, it is those with no value.
    """

    column: str
    level: str | None = None
    low: float = -np.inf
    high: float = np.inf
    reading: Reading = PLAIN

    @classmethod
    def equal_to(cls, column: str, value: float, reading: Reading) -> Group:
        return cls(column, None, value, value, reading)

    @classmethod
    def marked(cls, column: Column, inside: Array, name: str) -> Group:
        """The condition behind one subgroup of a column: a value, a range or the missing."""
        if not holds_numbers(column):
            is_missing = (read_labels(column).codes[inside] < 0).all()
            return cls(column.name, None if is_missing else name, reading=column.reading)
        column = parsed(column)
        values, reading = column.values, column.reading
        least, most = float(values[inside].min()), float(values[inside].max())
        if np.isnan(least):
            return cls(column.name, reading=reading)
        if level_text(least) == name:
            return cls.equal_to(column.name, most, reading)
        low = float(np.where(values < least, values, -np.inf).max())
        return cls(column.name, None, low, most if (values > most).any() else np.inf, reading)

    def mask(self, data: DataFile) -> Array:
        """Over all the rows of a file."""
        if self.level is None and (self.low, self.high) != (-np.inf, np.inf):
            values = data.as_trained(self.column, None, self.reading).values
            if self.low == self.high:  # as a file in single precision holds it, too
                return np.abs(values - self.high) <= 2e-7 * abs(self.high) * (self.high % 1 != 0)
            return (values > self.low) & (values <= self.high)
        levels = [] if self.level is None else [self.level]
        labels = read_labels(data.as_trained(self.column, levels, self.reading))
        code = -1 if self.level is None else labels.find(self.level)
        return np.zeros_like(labels.codes, bool) if code is None else labels.codes == code

    def in_words(self, wording: Wording) -> str:
        def shown(value: float) -> str:
            return date_text(value // 1) if self.reading.kind == DATE else f"{value:,.12g}"

        ends = {"over": self.low, "up to": self.high}
        text = " and ".join(
            f"{word} {shown(end)}" for word, end in ends.items() if np.isfinite(end)
        )
        if self.low == self.high:
            text = shown(self.high)
        return wording.people(self.column, self.level or text or "missing")

    def state(self) -> State:
        ends = {"low": finite(self.low), "high": finite(self.high)}
        return {"column": self.column, "level": self.level, **ends, "reading": self.reading.state()}

    @classmethod
    def from_state(cls, state: State) -> Group:
        level, low, high = state["level"], state["low"], state["high"]
        return cls(
            str(state["column"]),
            None if level is None else str(level),
            -np.inf if low is None else float(low),
            np.inf if high is None else float(high),
            Reading.from_state(state["reading"]),
        )
