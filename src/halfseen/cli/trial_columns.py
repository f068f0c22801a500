"""The arm, the outcome and the design of a trial, from the command's options."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.cli.datafile import split_list
from halfseen.cli.options import TrialChoice
from halfseen.cli.selection import Selection
from halfseen.errors import InputError, listed, nearest, warn
from halfseen.report.uplift import Goal
from halfseen.tables.columns import Column
from halfseen.tables.labels import Labels, is_continuous, read_labels
from halfseen.tables.text import holds_numbers, level_text
from halfseen.trial.randomisation import arm_predictors
from halfseen.trial.study import read_study


@dataclass
class TrialColumns:
    """Reads the columns at once; the used rows are settled when :meth:`inputs` is called."""

    selection: Selection
    choice: TrialChoice

    def __post_init__(self) -> None:
        selection, choice = self.selection, self.choice
        if choice.treatment is None or choice.outcome is None:
            raise InputError(
                "Give --treatment and --outcome, or --label for positive-unlabeled data."
            )
        if choice.propensity is not None and choice.observational:
            raise InputError("Give only one of --propensity and --observational.")
        treatment = selection.claim(choice.treatment, "--treatment")
        self._arms = read_labels(selection.data.labels(treatment, choice.control), choice.control)
        selection.require(self._arms.codes >= 0, treatment)
        self.goal, self._outcome = _read_outcome(selection, choice.outcome, choice.good)
        selection.require(~np.isnan(self._outcome), self.goal.outcome)
        self._propensity: Any = "estimate" if choice.observational else None
        if choice.propensity is not None:
            self._propensity = selection.numbers(choice.propensity, "--propensity")

    @property
    def arms(self) -> list[str]:
        return [level_text(arm) for arm in self._arms.values]

    @property
    def design(self) -> str:
        if self.choice.observational:
            return (
                "The data are observational: the figures assume that the features hold everything "
                "that affected both the treatment and the outcome."
            )
        known = (
            "randomised" if self.choice.propensity is None else "assigned with the given chances"
        )
        return f"The arms are taken to have been {known}."

    def inputs(self) -> dict[str, Any]:
        """The library's per-row arguments, for the used rows."""
        selection = self.selection
        return {
            "y": selection.kept(self._outcome),
            "treatment": Column("treatment", selection.kept(self._arms.codes), self.arms),
            "propensity": selection.kept(self._propensity),
            **selection.per_row,
        }

    def left_out(self) -> dict[str, int]:
        """Count the rows left out by arm, and tell the user."""
        codes = self._arms.codes[~self.selection.is_complete].astype(int)
        names = ["(no arm)", *self.arms]
        counts = {names[code]: int(n) for code, n in enumerate(np.bincount(codes + 1)) if n}
        by_arm = ", ".join(f"{count:,} in {arm}" for arm, count in counts.items())
        if note := self.selection.left_out_note(f": {by_arm}"):
            warn(note)
        return counts

    def features(self) -> dict[str, Column]:
        return self.selection.features(self.inputs()["y"], "outcome", self._arm_predictors)

    def _arm_predictors(self, table: dict[str, Column]) -> dict[str, str]:
        if self.choice.observational:
            return {}
        inputs: Any = self.inputs() | {"X": table, "control": self.choice.control}
        study = read_study(inputs.pop("y"), inputs.pop("treatment"), inputs, is_checked=False)
        assert study.design is not None
        return {
            list(table)[p]: "predicts the arm" for p in arm_predictors(study.design, study.trial)
        }


def _read_outcome(selection: Selection, name: str, good: str | None) -> tuple[Goal, Array]:
    """The goal, and the outcome as amounts or as 1 for good; NaN where missing."""
    name = selection.claim(name, "--outcome")
    column = selection.data.labels(name, good)
    direction = (good or "").strip().lower()
    is_direction = direction in ("high", "low") and holds_numbers(column)
    if is_direction and is_continuous(column):
        return Goal(name, direction, False, direction), selection.data.numbers(name)
    labels = read_labels(column, good)
    values = [level_text(value) for value in labels.values]
    if good is None or not direction or not values:
        raise InputError(
            f"Which value of {name!r} is good? Its values are {listed(values) or 'all missing'}.",
            "Say so with --good VALUE or, for an amount, with --good high or --good low.",
        )
    if is_direction:
        codes = [len(values) - 1 if direction == "high" else 0]
    else:
        codes = [
            _code_of(each, labels, name)
            for each in ([good] if labels.find(good) is not None else split_list(good))
        ]
    goal = Goal(name, " or ".join(values[code] for code in codes), True, good)
    if len(set(codes)) == len(values) > 1:
        raise InputError(f"Every value of {name!r} is given as good.", "Leave the bad ones out.")
    if len(values) > 2:
        others = [value for code, value in enumerate(values) if code not in codes]
        warn(f"Good means {goal}; these values count as not good: {listed(others)}.")
    return goal, np.where(labels.codes < 0, np.nan, np.isin(labels.codes, codes))


def _code_of(value: str, labels: Labels, name: str) -> int:
    if (code := labels.find(value)) is None:
        raise InputError(
            f"No row has {name} = {value!r}.", nearest(value, map(level_text, labels.values))
        )
    return code
