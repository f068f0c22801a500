"""Outcome regressions: each row's expected outcome in every arm, from models fitted without it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import cross_fit
from halfseen._causal.by_arm import by_arm
from halfseen._causal.flexible import Fit, can_bend, flexible_margins, linear_margins
from halfseen._causal.joint import JointOutcome
from halfseen._causal.memberships import by_memberships, may_cluster
from halfseen._causal.mixing import Mix, Mixer
from halfseen._causal.second_order import is_small, projected
from halfseen._causal.trial import Trial, in_own_arm
from halfseen._data.design import Design
from halfseen._data.tables.vectors import read_numbers, read_probabilities
from halfseen._engines.objectives import Logistic, Objective, Squared
from halfseen._parallel.blocks import aligned
from halfseen.errors import InputError, listed
from halfseen.learners import Learner, LinearLearner

# In a smaller trial, one fold is too few rows to tell which model is the better.
_FEWEST_ROWS_TO_BEND = 500
# With fewer, one fold could not show a gain that matters, and all the folds take little time.
_FEWEST_ROWS_TO_PROBE = 2000
# The share of the variance that is worth the time: it narrows an interval by half as much.
_WORTHWHILE_GAIN = 0.02


def learned_outcomes(design: Design, trial: Trial, learner: Learner, folds: Array) -> Array:
    """(n, arms), with a model for each arm and fold."""

    def fit_predict(training: Array, held_out: Array) -> Array:
        weight = np.zeros_like(trial.weight)
        weight[training] = trial.weight[training]
        seen, unseen = replace(trial, weight=weight), design.take(held_out)
        objectives = map(seen.arm_objective, range(len(seen.sizes)))
        models = [learner.fit(design, objective, trial.groups) for objective in objectives]
        return np.column_stack([model.predict(unseen) for model in models])

    return _possible(cross_fit(folds, fit_predict), trial)


def observational_outcomes(design: Design, trial: Trial, folds: Array, seed: int) -> Mix:
    """The mix of linear and flexible models, in which the arms share a baseline."""
    mixer = _mixer(design, trial, folds)
    linear = mixer.alone(linear_margins)
    if not can_bend(design):
        return linear
    mix = mixer.with_trees(mixer.mixed(linear, partial(flexible_margins, seed=seed)), seed)
    design = design.without_frame()

    def corrected(values: Array, fit: Callable[[Objective], Array]) -> Array:
        residual = replace(mixer.objective, target=trial.outcome - in_own_arm(values, trial.arm))
        return _possible(values + fit(residual)[:, None], trial)

    # These come last, since a mix that is chosen to predict well would smooth them away.
    values, groups = mix.values, trial.groups
    if may_cluster(design):
        values = corrected(values, lambda left: by_memberships(design, left, groups, folds, seed))
    if is_small(design):
        values = corrected(values, lambda left: projected(design, left, groups))
    return replace(mix, values=values)


def trial_outcomes(design: Design, trial: Trial, folds: Array, seed: int) -> Mix:
    """Here the models only take noise away, so the flexible one must first earn its time."""
    linear = Mix(learned_outcomes(design, trial, LinearLearner(), folds))
    if len(trial) < _FEWEST_ROWS_TO_BEND or design.layout.is_wide or not can_bend(design):
        return linear
    mixer, fit = _mixer(design, trial, folds), partial(flexible_margins, seed=seed)
    is_promising = mixer.gains(linear, fit, _WORTHWHILE_GAIN)
    return mixer.mixed(linear, fit, _WORTHWHILE_GAIN) if is_promising else linear


def attrition_outcomes(design: Design, trial: Trial, folds: Array, seed: int) -> Mix:
    """Where many outcomes are lost, a curve that is missed is bias, so any clear gain counts."""
    linear = Mix(learned_outcomes(design, trial, LinearLearner(), folds))
    if design.layout.is_wide or not can_bend(design):
        return linear
    mixer, fit = _mixer(design, trial, folds), partial(flexible_margins, seed=seed)
    is_tried = len(trial) < _FEWEST_ROWS_TO_PROBE or mixer.gains(linear, fit)
    return mixer.mixed(linear, fit) if is_tried else linear


def read_outcome_predictions(predictions: Any, trial: Trial, are_chances: bool) -> Array:
    """The user's own, (n, arms) with the control first. One column serves every arm."""
    parts = by_arm(predictions, trial.arms) or [predictions] * len(trial.arms)
    is_table = parts[0] is predictions and np.shape(predictions)[1:] not in ((), (1,))
    if is_table or any(part is None for part in parts):
        raise InputError(
            f"outcome_predictions does not give one for each of the arms {listed(trial.arms)}.",
            "Give a mapping from arm to an array, or an array with a column for each arm in that "
            "order, or one column for all arms.",
        )
    read = read_probabilities if are_chances else read_numbers
    columns = (read(part, len(trial), "outcome_predictions") for part in parts)
    return np.column_stack([aligned(column, trial.arm) for column in columns])


def _mixer(design: Design, trial: Trial, folds: Array) -> Mixer:
    loss = Squared(trial.outcome, _screened(design, trial))
    return Mixer(loss, trial.arm, folds, partial(_joint_outcomes, design, trial))


def _screened(design: Design, trial: Trial) -> Array:
    return trial.weight if trial.is_binary else design.screened(trial.outcome, trial.weight)


def _joint_outcomes(
    design: Design, trial: Trial, fit: Fit, training: Array, held_out: Array
) -> Array:
    """From a model of each treated arm with the control, whose own predictions are averaged."""
    known, unseen = (design.without_frame().take(rows) for rows in (training, held_out))
    seen, control, treated = replace(trial, propensity=None).take(training), [], []
    seen = replace(seen, weight=_screened(known, seen))
    kind, origin, unit = (Logistic, 0.0, 1.0) if trial.is_binary else (Squared, *_scale(seen))
    for arm in trial.treated_arms:
        share, pair = seen.sizes[arm] / (seen.sizes[0] + seen.sizes[arm]), seen.pair(arm)
        target, weight = (pair.outcome - origin) / unit, pair.weight / pair.weight.mean()
        objective = JointOutcome(target, weight, pair.arm - share, kind)
        baseline, effect = fit(known.take(seen.pair_rows(arm)), objective, pair.groups, unseen)
        control.append(kind.link.mean(baseline - share * effect))
        treated.append(kind.link.mean(baseline + (1 - share) * effect))
    means = np.column_stack([np.stack(control).mean(axis=0), *treated])
    return _possible(origin + unit * means, seen)


def _scale(trial: Trial) -> tuple[float, float]:
    """The solvers' tolerances assume margins of size 1."""
    origin = float(np.average(trial.outcome, weights=trial.weight))
    return origin, float(np.average(np.abs(trial.outcome - origin), weights=trial.weight)) or 1.0


def _possible(expected: Array, trial: Trial) -> Array:
    """One row with an outlying feature must not bring an extreme prediction into every estimate."""
    return expected.clip(trial.outcome.min(), trial.outcome.max())
