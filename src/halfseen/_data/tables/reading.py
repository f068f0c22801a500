"""How a column is read: what a file or its user says of it, and what training then showed."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from halfseen._base.arrays import State
from halfseen._data.tables.dates import ORDERS

NUMBER, DATE, DURATION = "numbers", "dates", "durations"
NUMBER_OR_DURATION = "numbers or durations"
"""What a model file of format 1 knows of a column that is no date."""
DECIMAL_MARKS = (".", ",")


@dataclass(frozen=True)
class Reading:
    """A model keeps one for each column, and applies it to every later table.

    Attributes
    ----------
    kind : what the column holds, unless it is a category; dates and durations count days
    missing : its own ways to write no value, in lower case
    decimal, order : its decimal mark, or its order of day, month and year, where that is known
    unit : its currency or per cent sign; None where that was not kept
    years : the first and the last year of the decades that its dates span
    labels : a category's value label for each code
    """

    kind: str = NUMBER
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    order: str | None = None
    unit: str | None = ""
    years: tuple[int, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()

    def state(self) -> State:
        return {key: value for key, value in asdict(self).items() if value != getattr(PLAIN, key)}

    @classmethod
    def from_state(cls, state: State) -> Reading:
        given = cls(**state)
        if not (
            given.kind in (NUMBER, DATE, DURATION, NUMBER_OR_DURATION)
            and given.decimal in (None, *DECIMAL_MARKS)
            and given.order in (None, *ORDERS)
            and isinstance(given.unit, str | None)
            and len(given.years) in (0, 2)
        ):
            raise ValueError("a column's reading is unknown")
        lists: State = {
            "missing": tuple(map(str, given.missing)),
            "years": tuple(map(int, given.years)),
            "labels": tuple((str(code), str(label)) for code, label in given.labels),
        }
        return cls(**state | lists)


PLAIN = Reading()
