"""Other outcomes, which the treatment must not worsen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._causal.lost import without_gaps
from halfseen._causal.trial import Trial
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.labels import YES, label_key, read_labels
from halfseen._data.tables.text import holds_numbers, level_text
from halfseen.analysis.evidence import Goal, within_overlap
from halfseen.analysis.supplement import Basis, Finder, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.effects.average import effect_of
from halfseen.errors import InputError, listed
from halfseen.inference import Estimate
from halfseen.policy.valuation import PolicyScores, terms_for
from halfseen.report import Passage
from halfseen.report.guardrails import guardrail_passage, worsening
from halfseen.report.wording import Wording


@dataclass(frozen=True)
class Reading:
    """The effect of an arm or a policy on one guardrail, against the control."""

    goal: Goal
    effect: Estimate

    @property
    def benefit(self) -> Estimate:
        return self.effect.times(self.goal.sign)

    @property
    def finding(self) -> str:
        """No allowance is made for the number of guardrails: another must not weaken the rest."""
        benefit = self.benefit
        return "worse" if benefit.high < 0 else "no worse" if benefit.low >= 0 else "unclear"

    def summary(self) -> State:
        return {"effect": self.effect.summary(), "finding": self.finding}


@dataclass(frozen=True)
class Guardrail:
    """``judge`` holds its outcome for the rows in the overlap, and ``arms`` its readings."""

    goal: Goal
    judge: PolicyScores
    arms: dict[str, Reading]

    def under(self, chances: list[Array], instability: float) -> Reading:
        """The reading of a policy, given as each row's chance of each treated arm."""
        judge = replace(self.judge, instability=instability)
        return Reading(self.goal, judge.lead(chances, [0 * each for each in chances]))


@dataclass(frozen=True)
class Guardrails(Supplement):
    each: list[Guardrail]

    def summary(self) -> State:
        found = {
            rail.goal.outcome: {
                "good": rail.goal.good,
                "arms": {arm: reading.summary() for arm, reading in rail.arms.items()},
            }
            for rail in self.each
        }
        return {"guardrails": found}

    def passage(self, wording: Wording) -> Passage:
        return guardrail_passage(self.each, wording)

    def objections(self, wording: Wording) -> dict[str, str]:
        worse = {
            arm: [rail.arms[arm] for rail in self.each if rail.arms[arm].finding == "worse"]
            for arm in self.each[0].arms
        }
        return {
            arm: worsening(f"giving {wording.arm(arm)}", readings, wording)
            for arm, readings in worse.items()
            if readings
        }


def prepare(columns: TrialColumns) -> Finder | None:
    if (given := columns.choice.guardrail) is None:
        return None
    selection, rails = columns.selection, {}
    for part in split_list(given) or [""]:
        name, _, good = part.rpartition("=")
        if (good := good.strip().lower()) not in ("high", "low") or not name.strip():
            raise InputError(
                f"Which way is good for the guardrail {part!r}?",
                "Write its column, then =high or =low, as in complaints=low,margin=high.",
            )
        if (name := selection.claim(name, "--guardrail")) in rails:
            raise InputError(f"{name!r} is given twice for --guardrail.", "Give it once.")
        columns.require_no_feature(name, "--guardrail", "A guardrail is known only after treatment")
        rails[name] = good, _values(columns, name)
    return partial(_find, columns, rails)


def _values(columns: TrialColumns, name: str) -> Array:
    """For every row of the file, with NaN for one that is lost."""
    selection, meaning = columns.selection, columns.choice.missing_outcome
    column = selection.data.labels(name, None)
    values = selection.data.numbers(name) if holds_numbers(column) else _as_flags(column)
    is_blank = np.isnan(values)
    if meaning is None and (n_blank := np.count_nonzero(is_blank & selection.is_complete)):
        raise InputError(
            f"The guardrail {name!r} is blank in {n_blank:,} rows.",
            "Fill them in, or say what a blank means in every outcome: --missing-outcome zero if "
            "nothing happened, or --missing-outcome lost if it is unknown.",
        )
    if meaning == "zero":
        return np.where(is_blank, 0.0, values)
    if np.count_nonzero(is_blank) == len(values):
        raise InputError(f"The guardrail {name!r} is blank in every row.", "Check the column.")
    return values


def _as_flags(column: Column) -> Array:
    labels = read_labels(column)
    keys = [label_key(value) for value in labels.values]
    if not set(keys) <= {"0", "1", "no", "yes", "n", "y"}:
        raise InputError(
            f"The guardrail {column.name!r} holds {listed(map(level_text, labels.values))}.",
            "Give a column of numbers, or of yes and no.",
        )
    return recode(labels.codes, [float(key in YES) for key in keys], np.nan)


def _find(columns: TrialColumns, rails: dict[str, tuple[str, Array]], basis: Basis) -> Guardrails:
    study, found = basis.study, []
    for name, (good, values) in rails.items():
        y, is_seen = without_gaps(columns.selection.kept(values), "lost", None)
        y = y.values if isinstance(y, Column) else y
        is_flag = bool(((y == 0) | (y == 1)).all())
        own = study.with_outcome(_trial_of(basis, 1.0 * y, is_flag, is_seen))
        own = within_overlap(replace(own, nuisances=replace(own.nuisances, predictions=None)))[0]
        # Randomised arms need no regression, which would add much to the command's time.
        needs_model = columns.choice.observational or is_seen is not None
        trial, expected = own.trial, own.expected if needs_model else None
        goal = Goal(name, good, False, good, is_chance=is_flag)
        arms = {
            level_text(trial.arms[code]): Reading(goal, effect_of(trial, code, expected))
            for code in trial.treated_arms
        }
        judge = PolicyScores(trial, expected, terms_for(trial, 1.0, 0.0, None), 0.0)
        found.append(Guardrail(goal, judge, arms))
    return Guardrails(found)


def _trial_of(basis: Basis, y: Array, is_flag: bool, is_seen: Array | None) -> Trial:
    """An amount stays one even if it has two values, so that no label has to be guessed."""
    loss = None if is_seen is None else basis.study.nuisances.loss(is_seen)
    plain = replace(basis.study.trial, measure=None, scenarios=None, n_bounds=0)
    return replace(plain, outcome=y, positive=1 if is_flag else None, loss=loss)
