"""Outcome regressions: each row's expected outcome in every arm, from models fitted without it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.blocks import aligned
from halfseen.errors import InputError, listed
from halfseen.folds import cross_fit, spread_rows
from halfseen.learners import Learner, LinearLearner
from halfseen.linear.design import Design
from halfseen.objectives import Logistic, Squared
from halfseen.tables.vectors import read_numbers, read_probabilities
from halfseen.trial.by_arm import by_arm
from halfseen.trial.data import Trial, in_own_arm
from halfseen.trial.flexible import can_bend, flexible_margins, flexible_share, linear_margins
from halfseen.trial.joint import JointOutcome

# In a smaller trial, one fold is too few rows to tell which model is the better.
_FEWEST_ROWS_TO_BEND = 500
# A curve that so many rows do not show would not narrow an interval.
_MOST_PROBE_ROWS = 20_000
# The share of the variance that is worth the time: it narrows an interval by half as much.
_WORTHWHILE_GAIN = 0.02

_Fit = Callable[..., list[Array]]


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


def observational_outcomes(design: Design, trial: Trial, folds: Array, seed: int) -> Array:
    """The mix of linear and flexible models, in which the arms share a baseline."""
    linear = cross_fit(folds, partial(_joint_outcomes, design, trial, linear_margins))
    fit = partial(flexible_margins, seed=seed, undersmooths=True)
    return _mixed(linear, design, trial, folds, fit) if can_bend(design) else linear


def trial_outcomes(design: Design, trial: Trial, folds: Array, seed: int) -> Array:
    """Here the models only take noise away, so the flexible one must first earn its time."""
    linear = learned_outcomes(design, trial, LinearLearner(), folds)
    if len(trial) < _FEWEST_ROWS_TO_BEND or design.layout.is_wide or not can_bend(design):
        return linear
    rows = spread_rows(len(trial), min(len(trial), _MOST_PROBE_ROWS))
    probe, is_held_out = trial.take(rows), folds[rows] == 0
    training, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    if not probe.arm_totals(probe.weight * ~is_held_out).all():
        return linear
    fit, unseen = partial(flexible_margins, seed=seed), probe.take(held_out)
    flexible = _joint_outcomes(design.without_frame().take(rows), probe, fit, training, held_out)
    before, after = (
        unseen.weight @ np.square(unseen.outcome - in_own_arm(each, unseen.arm))
        for each in (linear[rows][held_out], flexible)
    )
    is_worthwhile = after < (1 - _WORTHWHILE_GAIN) * before
    return _mixed(linear, design, trial, folds, fit) if is_worthwhile else linear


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


def _mixed(linear: Array, design: Design, trial: Trial, folds: Array, fit: _Fit) -> Array:
    flexible = cross_fit(folds, partial(_joint_outcomes, design, trial, fit))
    own = (in_own_arm(each, trial.arm) for each in (linear, flexible))
    return linear + flexible_share(Squared(trial.outcome, trial.weight), *own) * (flexible - linear)


def _joint_outcomes(
    design: Design, trial: Trial, fit: _Fit, training: Array, held_out: Array
) -> Array:
    """From a model of each treated arm with the control, whose own predictions are averaged."""
    design, seen = design.without_frame(), replace(trial, propensity=None).take(training)
    kind, origin, unit = (Logistic, 0.0, 1.0) if trial.is_binary else (Squared, *_scale(seen))
    known, unseen, control, treated = design.take(training), design.take(held_out), [], []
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
    """One row with a wild feature must not bring a wild prediction into every estimate."""
    return expected.clip(trial.outcome.min(), trial.outcome.max())
