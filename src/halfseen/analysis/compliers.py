"""The effect on those who take a treatment because they were assigned to it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from halfseen._base.arrays import Array, State
from halfseen._data.tables.columns import Column
from halfseen._data.tables.labels import read_arms
from halfseen._data.tables.text import level_text
from halfseen.analysis.supplement import Basis, Finder, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.effects.average import compliers_of
from halfseen.effects.compliers import ComplierEffect, read_received
from halfseen.errors import InputError
from halfseen.report import Passage
from halfseen.report.estimands import complier_passage
from halfseen.report.wording import Wording


@dataclass(frozen=True)
class Compliers(Supplement):
    """``shares`` are the crude shares of each arm that received a treatment, the control first."""

    effects: dict[str, ComplierEffect]
    shares: dict[str, float]

    def summary(self) -> State:
        effects = {
            arm: found.summary()
            | {"is_bounded": found.is_bounded, "uptake": found.uptake.summary()}
            | {"assignment": found.assignment.summary()}
            for arm, found in self.effects.items()
        }
        return {"compliers": effects, "received": self.shares}

    def passage(self, wording: Wording) -> Passage:
        return complier_passage(self.effects, self.shares, wording)


def prepare(columns: TrialColumns) -> Finder | None:
    choice, selection = columns.choice, columns.selection
    if choice.received is None:
        return None
    if choice.estimand != "ate":
        raise InputError("With --received, the effect is for compliers.", "Leave out --estimand.")
    name = selection.claim(choice.received, "--received")
    reason = "What was received is known only after assignment"
    columns.require_no_feature(name, "--received", reason)
    column = selection.data.labels(name, None)
    _received(columns, column)  # so that a fault in it is told before any fit
    return partial(_find, columns, column)


def _received(columns: TrialColumns, column: Column) -> Array:
    arms = read_arms(columns.assignment()["treatment"], columns.choice.control)
    with columns.selection.naming_file_rows():
        return read_received(column.take(columns.selection.rows), arms.values, arms.codes)


def _find(columns: TrialColumns, column: Column, basis: Basis) -> Compliers:
    trial, received = basis.study.trial, _received(columns, column)
    names, effect_in = list(map(level_text, trial.arms)), compliers_of(basis.study, received)
    shares = trial.arm_totals(trial.weight * received) / trial.sizes
    effects = {names[arm]: effect_in(arm) for arm in trial.treated_arms}
    return Compliers(effects, dict(zip(names, shares.tolist(), strict=True)))
