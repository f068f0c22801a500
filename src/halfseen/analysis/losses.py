"""Lost outcomes, and whether unequal loss could explain the result."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.folds import sample_of
from halfseen._causal.randomisation import arm_predictors
from halfseen._causal.study import Study, read_study
from halfseen._causal.trial import Trial
from halfseen._data.encoder import learn_encoder
from halfseen._data.tables.columns import Column
from halfseen._data.tables.text import level_text
from halfseen.analysis.conclusions import break_evens, shown_by
from halfseen.analysis.supplement import Basis, Finder, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.effects.average import effect_of
from halfseen.effects.losses import LostOutcomes, losses_of
from halfseen.errors import DataWarning, InputError
from halfseen.inference import Estimate
from halfseen.metrics.scores import read_scores
from halfseen.report import Passage
from halfseen.report.losses import loss_objection, losses_passage
from halfseen.report.wording import Wording

# Losses that are equal but for chance would often span a modest effect, so they must differ first.
_UNEQUAL = 0.05
# Fewer rows of an arm than this show too little to be examined on their own.
_FEWEST_ROWS = 20
# Past so many cells, only the columns that the user excluded by name are read for a check.
_MOST_UNUSED_CELLS = 5_000_000


@dataclass(frozen=True)
class AttritionBias:
    """Why a result may come from loss alone: its bounds, or its value adjusted for ``columns``."""

    effect: Any
    columns: tuple[str, ...] = ()
    is_of_chosen: bool = False
    """Whether it concerns only those whom the scores choose."""


@dataclass(frozen=True)
class Losses(Supplement):
    """``counts`` has each arm's lost and all rows; the others are by treated arm."""

    counts: dict[str, tuple[int, int]]
    arms: dict[str, LostOutcomes]
    biases: dict[str, AttritionBias]
    alike: list[str]
    """What the lost share with those who stand for them."""
    seen: tuple[float, float]
    """The least and the greatest outcome."""

    def summary(self) -> State:
        by_arm = {
            name: asdict(each) | {"could_explain_result": name in self.biases}
            for name, each in self.arms.items()
        }
        lost = {name: n_lost for name, (n_lost, _) in self.counts.items()}
        return {"lost_outcomes": {"rows": lost, "arms": by_arm}}

    def passage(self, wording: Wording) -> Passage:
        return losses_passage(self, wording)

    def objections(self, wording: Wording) -> dict[str, str]:
        return {name: loss_objection(self, name, wording) for name in self.biases}


def prepare(columns: TrialColumns) -> Finder | None:
    return lambda basis: None if basis.study.trial.loss is None else _find(columns, basis)


def lost_counts(trial: Trial) -> dict[str, tuple[int, int]]:
    assert trial.loss is not None
    lost, rows = trial.arm_totals(1.0 * ~trial.loss.is_seen), np.bincount(trial.arm)
    return {level_text(a): (int(lost[code]), int(rows[code])) for code, a in enumerate(trial.arms)}


def could_explain(found: LostOutcomes, sign: int, break_even: float = 0.0) -> bool:
    """Whether the arms' losses differ, and the result goes if the difference is selective."""
    gone = shown_by(found.effect, sign, break_even) - shown_by(found.lee, sign, break_even)
    return found.loss_difference.p_value < _UNEQUAL and bool(gone)


def losses_among(study: Study, arm: int, is_chosen: Array) -> LostOutcomes | None:
    """Among these rows alone; None where they are too few."""
    trial = study.trial
    if (trial.arm_totals(1.0 * (is_chosen & (trial.share > 0))) < _FEWEST_ROWS)[[0, arm]].any():
        return None
    return losses_of(replace(trial, weight=trial.weight * is_chosen), arm, study.expected)


def _find(columns: TrialColumns, basis: Basis) -> Losses:
    study, evidence = basis.study, basis.evidence
    names, sign = list(evidence.arms), evidence.goal.sign
    arms, biases = {}, {}
    evens = dict(zip(names, break_evens(columns, names), strict=True))
    for code, (name, even) in enumerate(evens.items(), start=1):
        found = losses_of(study.trial, code, study.expected, evidence.estimand)
        arms[name] = found = _within_cap(found, columns)
        if could_explain(found, sign, even):
            biases[name] = AttritionBias(found.lee)
        elif basis.model is not None and evidence.arms[name].verdict.varies:
            scores = read_scores(basis.benefit, len(study.trial), names, study.trial)
            among = losses_among(study, code, scores[code - 1].size > even)
            if among is not None and could_explain(among, sign, even):
                biases[name] = AttritionBias(among.lee, is_of_chosen=True)
    shown = {name: shown_by(arms[name].effect, sign, evens[name]) for name in names}
    if any(shown[name] for name in names if name not in biases):
        unused, effects = _adjusted_for_unused(columns, study, evidence.estimand)
        for name, effect in effects.items():
            if shown[name] - shown_by(effect, sign, evens[name]):
                biases.setdefault(name, AttritionBias(effect, unused))
    has_levels = study.strata is not None and not study.strata.is_small.all()
    alike = ["arm"] + ["stratum"] * has_levels + ["features"] * (study.design is not None)
    seen = float(study.trial.outcome.min()), float(study.trial.outcome.max())
    return Losses(lost_counts(study.trial), arms, biases, alike, seen)


def _within_cap(found: LostOutcomes, columns: TrialColumns) -> LostOutcomes:
    """No capped outcomes have a mean beyond the cap."""
    capped = columns.outcome.capped
    for side in ("control", "treated") if capped else ():
        mean = (lost := getattr(found, side)).tipping_mean
        if capped and mean is not None and not capped.cap.low <= mean <= capped.cap.high:
            found = replace(found, **{side: replace(lost, tipping_mean=None)})
    return found


def _adjusted_for_unused(
    columns: TrialColumns, study: Study, estimand: str
) -> tuple[tuple[str, ...], dict[str, Estimate]]:
    """Arms can lose as many people, but of different kinds, by a column that is no feature.

    Returns such columns and, if there are any, the effects with them among the features.
    """
    trial, selection = study.trial, columns.selection
    fewest = min(n_lost for n_lost, _ in lost_counts(trial).values())
    if study.nuisances.is_observational or fewest < _FEWEST_ROWS:
        return (), {}
    data, used = selection.data, [] if study.encoder is None else study.encoder.schema.names
    names = [name for name in data.names if name not in selection.roles and name not in used]
    if len(names) * len(trial) > _MOST_UNUSED_CELLS:
        names = data.find_all(selection.choice.exclude, "--exclude")
    # Any warnings concern columns that are not in use.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        table = _readable(columns, names)
        if not (found := _telling_the_lost_apart(table, trial)):
            return (), {}
        X = _readable(columns, [name for name in used if name in data.names])
        inputs: Any = columns.inputs() | {"X": X | {name: table[name] for name in found}}
        inputs |= {"control": trial.arms[0], "random_state": study.random_state}
        other = read_study(inputs.pop("y"), inputs.pop("treatment"), inputs, is_checked=False)
    return found, {
        level_text(trial.arms[arm]): effect_of(other.trial, arm, other.expected, estimand=estimand)
        for arm in trial.treated_arms
    }


def _readable(columns: TrialColumns, names: list[str]) -> dict[str, Column]:
    selection, table = columns.selection, {}
    for name in names:
        with suppress(InputError):
            table[name] = selection.data.feature(name).take(selection.rows)
    return table


def _telling_the_lost_apart(table: dict[str, Column], trial: Trial) -> tuple[str, ...]:
    """Those that predict the arm among the lost. One that does among all may be an outcome."""
    rows = sample_of(trial.arm)
    some = trial.take(rows)
    assert some.loss is not None
    lost, some = np.flatnonzero(~some.loss.is_seen), replace(some, loss=None)
    if not (table and some.take(lost).arm_totals(some.weight[lost]).all()):
        return ()
    sample = {name: column.take(rows) for name, column in table.items()}
    design = learn_encoder(sample, some.weight, None, groups=some.groups)[1]
    found = set(arm_predictors(design.take(lost), some.take(lost)))
    return tuple(list(table)[p] for p in sorted(found - set(arm_predictors(design, some))))
