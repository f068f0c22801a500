"""Measuring a saved model's plan on a new trial, whose outcome is read as it was in training."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.sample_ratio import CountedArms
from halfseen._causal.study import Study, read_study
from halfseen._causal.suspects import is_named_like_design
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.labels import label_key, read_labels
from halfseen._data.tables.reading import DATE
from halfseen._data.tables.schema import positions_of
from halfseen._data.tables.text import level_text
from halfseen.analysis.campaign import NO_CHANCE, PLANNED, given_chances
from halfseen.analysis.choices import FollowUpChoice, RecordingChoice, TrialChoice
from halfseen.analysis.evidence import Goal
from halfseen.analysis.money import Prices
from halfseen.analysis.outcome_notes import gain_cautions
from halfseen.analysis.outcomes import as_remembered
from halfseen.analysis.saved_notes import reading_notes
from halfseen.analysis.selection import Selection
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.errors import InputError, listed
from halfseen.inference import Estimate
from halfseen.policy.allocation import at_arm
from halfseen.policy.terms import Terms
from halfseen.policy.valuation import PolicyScores, judge_of

_OUTCOME_OPTION = re.compile(
    r"--(audited|censored|competing|control|event|good|horizon|positive|record)"
)
_ABSENT_OUTCOME = re.compile(r"--(?:outcome|time|event) names (.+), which is not a column")
# A spreadsheet may round the list's features, which moves a few rows across a tree's split.
_SAME_SCORES = 0.99


@contextmanager
def with_outcome_as_trained() -> Iterator[None]:
    """The model says how a new trial's outcome is read, and whom it is for: no option can."""
    try:
        yield
    except InputError as error:
        if absent := _ABSENT_OUTCOME.match(error.cause):
            cause = f"The file has no column {absent[1]}, which held the outcome in training."
            raise InputError(cause, "Add it under that name, or leave out --treatment.") from None
        if _OUTCOME_OPTION.search(error.command_message):
            way_out = "Give the arm and the outcome in the same columns and values as in training."
            raise InputError(error.cause, way_out) from None
        if "--estimand" in error.command_message:
            way_out = "Measure the gain on a randomised trial, or leave out --treatment."
            raise InputError(error.cause, way_out) from None
        raise


def as_trained(model: Any, goal: Goal, design: TrialChoice) -> TrialChoice:
    """The design, with the control and the outcome that the model was fitted on."""
    choice = replace(
        design, control=level_text(model.control_), outcome=goal.outcome, good=goal.option
    )
    with reading_notes():
        if (saved := model.notes_.get("columns")) is not None:
            parts = FollowUpChoice(**saved["follow_up"]), RecordingChoice(**saved["recording"])
            choice = replace(choice, follow_up=parts[0], recording=parts[1])
            choice = replace(choice, outcome=saved["outcome"], bands=saved.get("bands"))
    return as_remembered(choice, model.notes_)


def arm_names(model: Any) -> list[str]:
    return [level_text(arm) for arm in (model.control_, *model.arms_)]


@dataclass(frozen=True)
class Measurement:
    """``inputs`` are the library's arguments from which the ``judge`` was made."""

    columns: TrialColumns
    inputs: dict[str, Any]
    judge: PolicyScores

    def cautions(self, arms: Array, gain: Estimate, n_people: float) -> list[str]:
        """Where lost or extreme outcomes could decide the gain of giving the rows these arms."""

        def gain_with(y: Any) -> Estimate:
            judge = judge_of(_study_of(self.inputs | {"y": y}), self.judge.terms, [])
            return judge.totals(judge.chances_of(arms), n_people, gain.level).gain

        names = np.array(self.judge.trial.arms, dtype=object)
        return gain_cautions(self.columns, self.inputs, names[arms], gain, gain_with)


def _study_of(inputs: dict[str, Any], is_checked: bool = True) -> Study:
    options: Any = dict(inputs)
    return read_study(options.pop("y"), options.pop("treatment"), options, is_checked)


@dataclass(frozen=True)
class NewTrial:
    """``chances`` is (used rows, the model's arms) where some row had no chance of an arm."""

    columns: TrialColumns
    model: Any
    X: dict[str, Column]
    prices: Prices
    seed: int
    chances: Array | None

    @classmethod
    def read(
        cls, model: Any, goal: Goal, design: TrialChoice, X: Any, prices: Prices, seed: int
    ) -> NewTrial:
        selection, known = prices.selection, arm_names(model)
        # Estimated chances are right for a randomised file too, and the reverse is not true.
        is_stated = design.propensity is not None or design.strata is not None
        was_observational = not is_stated and bool(model.notes_.get("observational"))
        choice = as_trained(model, goal, design)
        choice = replace(choice, observational=design.observational or was_observational)
        columns = TrialColumns(selection, choice)
        given, keys = given_chances(columns), list(map(label_key, columns.arms))
        columns.left_out()
        # A plan may have given some arms to no one, which the chances then show.
        missed = set(map(label_key, known)) - set(keys)
        if set(keys) - set(map(label_key, known)) or (missed and design.propensity is None):
            cause = (
                f"The file's arms are {listed(columns.arms)}, but the model's are {listed(known)}."
            )
            raise InputError(cause, "Use a trial of the same arms, spelled the same way.")
        trial = cls(columns, model, X, prices, seed, None)
        if given is not None:
            parts = list(map(selection.kept, given))
        elif design.propensity is not None and (missed or PLANNED in selection.data.names):
            inputs = columns.inputs() | {"control": model.control_}
            read = _study_of(inputs, is_checked=False).trial
            assert read.propensity is not None
            keys, parts = list(map(label_key, read.arms)), list(read.propensity.T)
        else:
            return trial
        by_key = dict(zip(keys, parts, strict=True))
        chances = [by_key.get(label_key(arm), 0 * parts[0]) for arm in known]
        return replace(trial, chances=np.column_stack(chances))

    @property
    def has_every_chance(self) -> bool:
        return self.chances is None or bool(self.chances.min() >= NO_CHANCE)

    @property
    def arms(self) -> Array:
        """Those that the used rows got, as the model's codes."""
        return self._codes(self.columns.selection.kept(self.columns.arm_codes), self.columns.arms)

    def planned(self, scores: dict[str, Array]) -> Array | None:
        """Each row's planned arm, if the file is a list that was drawn from these scores."""
        selection = self.columns.selection
        data = selection.data
        if self.chances is None or not {PLANNED, *scores} <= set(data.names):
            return None
        for name, own in scores.items():
            if np.isclose(selection.kept(data.numbers(name)), own, 1e-4).mean() < _SAME_SCORES:
                return None
        if not _holds_only(selection, PLANNED, names := arm_names(self.model)):
            return None
        labels = read_labels(data.labels(PLANNED, names[0]), names[0])
        codes = selection.kept(labels.codes)
        return None if codes.min() < 0 else self._codes(codes, labels.values)

    def of_any_plan(self, terms: Terms) -> Measurement:
        """Every row must have had a chance of every arm."""
        selection, saved = self.columns.selection, self.model.notes_.get("columns") or {}
        excluded = selection.data.find_all(selection.choice.exclude, "--exclude")
        known = {*self.X, *selection.roles, *excluded, *selection.baseline}
        # The fit's strata are not among its features, which alone are checked otherwise.
        trained = split_list(str(saved.get("strata") or ""))
        others = (name for name in selection.data.names if name not in known)
        self.columns.require_no_strata(
            [name for name in others if name in trained or is_named_like_design(name)]
        )
        return self._measurement(terms, {})

    def of_plan(self, planned: Array, terms: Terms) -> tuple[Measurement, Array]:
        """A trial of the planned arm against the control, and the chosen rows that it stands for.

        Those are the rows that had a chance of both. It leaves the other rows out for good.
        """
        assert self.chances is not None
        selection, rows, arms = self.columns.selection, np.arange(len(planned)), self.arms
        own, control = self.chances[rows, planned], self.chances[:, 0]
        is_open = (planned > 0) & (np.minimum(own, control) >= NO_CHANCE)
        rows = np.flatnonzero(is_open & ((arms == planned) | (arms == 0)))
        if not 0 < np.count_nonzero(arms[rows]) < len(rows):
            raise InputError(
                "The gain cannot be measured: among the rows that the plan chooses, none were "
                "left to chance between their arm and the control.",
                "Check --propensity, or leave out --treatment for a forecast.",
            )
        is_used = np.zeros(selection.data.n_rows, bool)
        is_used[np.flatnonzero(selection.is_complete)[rows]] = True
        selection.require(is_used, "a chance of their planned arm")
        names, given = arm_names(self.model), np.unique(planned[rows])
        pair = [names[0], names[given[0]] if len(given) == 1 else PLANNED]
        either = (own + control)[rows]
        changes = {
            "treatment": CountedArms("treatment", 1 * (arms[rows] > 0), pair),
            "propensity": own[rows] / either,
            "sample_weight": 1 / either,  # for the like rows that got another arm
        }
        parts = (terms.values, terms.costs, terms.conversion_costs)
        paired: Any = (part and [at_arm(part, rows, planned[rows])] for part in parts)
        return self._measurement(Terms(*paired), changes), is_open

    def _codes(self, codes: Array, labels: list[Any]) -> Array:
        keys = list(map(label_key, arm_names(self.model)))
        return recode(codes, [keys.index(label_key(label)) for label in labels])

    def _measurement(self, terms: Terms, changes: dict[str, Any]) -> Measurement:
        inputs = self.columns.inputs() | self._features() | changes
        inputs |= {"control": self.model.control_, "random_state": self.seed}
        with self.columns.selection.naming_file_rows():
            study = _study_of(inputs)
        self.prices.require_known_beforehand(study.trial.outcome)
        return Measurement(self.columns, inputs, judge_of(study, terms, []))

    def _features(self) -> dict[str, Any]:
        """They check the design, and censoring and recording may depend on them."""
        selection, model = self.columns.selection, self.model
        schema, rows = model._encoder.schema, selection.rows
        names = schema.names if schema.has_names else list(self.X)
        excluded = selection.data.find_all(selection.choice.exclude, "--exclude")
        adjusters = [names[p] for p in schema.adjusters if names[p] not in excluded]
        are_needed = self.columns.choice.observational
        X = self.X | _adjusting_columns(selection, model, adjusters, are_needed)
        X = {name: column.take(rows) for name, column in X.items() if name not in excluded}
        has_dates = sum(column.reading.kind == DATE for column in X.values()) > 1
        vouched = [names[p] for p in positions_of(model.baseline, schema.names, "baseline")]
        return {
            "X": X or None,
            "baseline": [name for name in (*vouched, *selection.baseline) if name in X],
            "as_of": names[schema.as_of] if schema.as_of is not None and has_dates else None,
        }


def _holds_only(selection: Selection, name: str, arms: list[str]) -> bool:
    data = selection.data
    labels = read_labels(data.labels(data.find(name, "--treatment"), arms[0]), arms[0])
    return set(map(label_key, labels.values)) <= set(map(label_key, arms))


def _adjusting_columns(
    selection: Selection, model: Any, names: list[str], are_needed: bool
) -> dict[str, Column]:
    """Scores do without the columns that adjusted the model, but a confounded gain cannot."""
    data = selection.data
    if are_needed and (absent := [name for name in names if name not in data.names]):
        raise InputError(
            f"The model was adjusted for {listed(absent)}, and so must the gain on these rows be.",
            "Add what is missing to the file, give --propensity, or leave out --treatment.",
        )
    categorical = split_list(str(model.notes_.get("categorical") or ""))
    return {name: data.feature(name, name in categorical) for name in names if name in data.names}
