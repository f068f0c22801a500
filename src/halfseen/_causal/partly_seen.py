"""Outcomes that are only partly seen, which stand wherever a column ``y`` does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from halfseen._causal.strata import Strata
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._data.tables.columns import read_column
from halfseen._data.tables.labels import Outcome
from halfseen._parallel.blocks import WholeRows
from halfseen.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class PartlySeen(WholeRows, ABC):
    """Turns into one number a row, whose mean given the features and arm is the true outcome's.

    Whatever handles a continuous outcome can then handle it. Rows can be taken as from an
    array, which is what scikit-learn's splits do.
    """

    per_row: ClassVar[tuple[str, ...]]
    """The fields that may hold a value a row. The first always does."""

    @abstractmethod
    def seen(self, pos_label: Any) -> Outcome:
        """What was seen, as a binary outcome.

        :meta private:
        """

    @abstractmethod
    def completed(self, trial: Trial, design: Design | None, names: list[str]) -> Trial:
        """The trial of :meth:`seen`, with the pseudo-outcome for the true outcome in its place.

        :meta private:
        """

    def require_support(self, trial: Trial, strata: Strata | None) -> None:
        """Refuse rows from which the true outcome cannot be told.

        :meta private:
        """

    def fold_strata(self) -> Any:
        """The column that folds should balance.

        :meta private:
        """
        return self.seen(None).values

    def inputs(self) -> dict[str, Any]:
        """:meta private:"""
        return {name: getattr(self, name) for name in self.per_row}

    def records(self) -> dict[str, Any]:
        """The columns that make up the outcome itself: those that have no default.

        :meta private:
        """
        needed = {field.name for field in fields(self) if field.default is MISSING}
        return {name: values for name, values in self.inputs().items() if name in needed}

    def named_gap(self) -> Any:
        """A value that looks like a gap, but that the user has given a meaning; or None.

        :meta private:
        """
        return None

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(read_column(getattr(self, self.per_row[0]), self.per_row[0]))

    def __getitem__(self, rows: Any) -> Self:
        rows = rows[0] if isinstance(rows, tuple) else rows  # scikit-learn asks for [rows, ...]
        if not isinstance(rows, slice) and (rows := np.asarray(rows)).ndim != 1:
            raise TypeError("Take rows by a slice, a mask or a list of positions.")
        return replace(self, **{name: _take(v, name, rows) for name, v in self.inputs().items()})

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise InputError(
            f"{self!r} is given where a plain column belongs.",
            "Give the column itself. Only uplift estimators, effects, metrics and policies take "
            "such an outcome, and they take one kind at a time.",
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows)"


def _take(values: Any, name: str, rows: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: _take(part, name, rows) for key, part in values.items()}
    return values if values is None or np.isscalar(values) else read_column(values, name).take(rows)
