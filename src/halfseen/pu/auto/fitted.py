"""A fit of AutoPU, with the out-of-sample scores of its own rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.trees.sample import Sample
from halfseen._parallel.blocks import rowwise
from halfseen.pu.auto.checks import looks_random
from halfseen.pu.auto.model import SplitModel, Splits, chances_of, hidden_logits
from halfseen.pu.auto.posterior import Fit, SmallModel


@dataclass(frozen=True)
class Fitted:
    """The model, with what is needed to score its own rows as if it had not seen them.

    Attributes
    ----------
    rows, table : the sampled rows, and their held-out columns
    change : those rows' held-out correction, if there is one
    small, fits : the model of the table, and its splits that were weighed
    record : each candidate's name, weight and own figures
    """

    model: SplitModel
    design: Design
    sample: Sample
    rows: Labelled
    table: Array
    change: Array | None
    small: SmallModel
    fits: list[Fit]
    record: list[State]
    of_all_rows: dict[int, Array]
    """The held-out columns, by place, of the members that learned from more than the sample."""

    @cached_property
    def sampled_chances(self) -> Array:
        """:attr:`held_out`, for the sampled rows."""
        return chances_of(self.model.splits, self.table, self.change)

    @property
    def prior(self) -> float:
        return float(np.average(self.sampled_chances[0], weights=self.rows.weight))

    @property
    def is_audit_random(self) -> bool:
        scores = hidden_logits(*self.sampled_chances), self.sampled_chances.prod(axis=0)
        return all(looks_random(self.rows, self.sample.chance, score) for score in scores)

    @cached_property
    def held_out(self) -> Array:
        """Every row's class probability and propensity, (2, n), from candidates without it."""
        return self.held_out_under(self.model.splits)

    def held_out_under(self, splits: Splits) -> Array:
        return chances_of(splits, *self._all_columns)

    def moved_to(self, prior: float) -> Fitted:
        """With this mean of the held-out class probabilities."""
        splits = self.model.splits.moved_to(prior, self.table, self.rows.weight, self.change)
        return replace(self, model=replace(self.model, splits=splits))

    def model_at(self, prior: float) -> SplitModel:
        """The model whose own mean over these rows, which it has seen, is ``prior``."""
        model, design = self.model, self.sample.of(self.design)
        change = None if model.correction is None else model.correction.margins(design)
        splits = model.splits.moved_to(prior, model.table(design), self.rows.weight, change)
        return replace(model, splits=splits)

    @cached_property
    def _all_columns(self) -> tuple[Array, Array | None]:
        model, sample = self.model, self.sample
        table = sample.held_out(
            self.table, lambda: _with_columns(model.table(self.design), self.of_all_rows)
        )
        if (terms := model.correction) is None:
            return table, None
        assert self.change is not None
        return table, sample.held_out(self.change, lambda: terms.margins(self.design))


@rowwise
def _with_columns(table: Array, columns: dict[int, Array]) -> Array:
    table = table.copy()
    for place, values in columns.items():
        table[:, place] = values
    return table
