"""From records to a pseudo-outcome for the true outcome, with the scenarios that come with it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg

from halfseen._base.arrays import TINY, Array
from halfseen._base.folds import spread_rows
from halfseen._causal.labelled import read_labelling
from halfseen._causal.scenarios import SCENARIO_LEVEL
from halfseen._causal.trial import Measure, Trial, in_own_arm
from halfseen._engines.linear.penalty import design_effect
from halfseen._engines.objectives import hidden_probability, sigmoid
from halfseen.inference import critical_value
from halfseen.pu.likelihood import fit_labels
from halfseen.underreported.audits import audited_outcome
from halfseen.underreported.footing import Footing
from halfseen.underreported.joint import JointFit, arm_weights

TRUE_OUTCOME = Measure("true_outcome")
_MOST_SLOPE_SCENARIOS = 12  # each has every result worked out twice more
# A slope that was shrunk away may still be there: it is allowed a standard deviation of 1/2.
_MOST_PENALTY = 4.0
# An arm's true rate is open where the ends of its range are further apart than this factor.
_WIDE_OPEN = 1.5
# Records show the recording rate only among rows that nearly all have the outcome.
_NEARLY_ALL, _LIKELIEST_SHARE, _PROBE_ROWS = 0.9, 0.01, 20_000


def corrected(
    trial: Trial, footing: Footing, fit: JointFit | None, with_slopes: bool = True
) -> Trial:
    """The trial of the true outcome. ``fit`` is None where there are no features.

    ``with_slopes`` adds the scenarios about how recording varies within an arm, which move
    rankings but not averages.
    """
    scenarios: list[list[Array]] = []
    n_bounds = 0
    if footing.rate is not None:
        outcome = trial.outcome / footing.rate
    elif footing.audit is not None:
        outcome, scenarios = audited_outcome(trial, footing.audit, _hidden_chance(trial, fit))
    else:
        # Each record stands for 1 / e outcomes: those that the ceiling demands, and a hidden rest.
        least = trial.outcome / (1 if footing.ceiling is None else footing.ceiling[trial.arm])
        hidden = least * (1e-12 if fit is None else _odds_against(_own(fit, trial)))
        outcome, scenarios = least + hidden, _level_scenarios(trial, footing, fit, least, hidden)
        # A known ratio leaves one level, and complete records at its end are no rarity.
        if footing.ceiling is not None and scenarios and np.array_equal(scenarios[0][0], least):
            n_bounds = 1
        if fit is not None and with_slopes:
            scenarios += _slope_scenarios(trial, fit, least, hidden)
    versions = np.array(scenarios, np.float32) if scenarios else None
    true = replace(trial, outcome=outcome, positive=None, measure=TRUE_OUTCOME)
    return replace(true, scenarios=versions, n_bounds=n_bounds)


def is_weak(trial: Trial) -> bool:
    """Whether the scenarios of a corrected trial leave some arm's true rate wide open."""
    ranges = ([trial.arm_means(end.outcome) for end in ends] for ends in trial.versions())
    return any((high > _WIDE_OPEN * low).any() for low, high in ranges)


def recording_rates(true: Trial, records: Array) -> list[float]:
    """For each arm of a corrected trial, the share of its outcomes that have a record."""
    whole, seen = true.arm_means().clip(max=1), true.arm_means(records)
    return np.divide(seen, whole, out=np.ones(len(whole)), where=whole > seen).tolist()


def _own(fit: JointFit, trial: Trial) -> Array:
    return in_own_arm(fit.recording_logits(), trial.arm)


def _odds_against(logits: Array) -> Array:
    return np.exp(-logits.clip(-10, 30))


def _hidden_chance(trial: Trial, fit: JointFit | None) -> Array:
    if fit is None:
        return np.zeros(len(trial))
    outcome = sigmoid(in_own_arm(fit.outcome_logits(), trial.arm))
    return hidden_probability(outcome, sigmoid(_own(fit, trial)), trial.outcome)


def _level_scenarios(
    trial: Trial, footing: Footing, fit: JointFit | None, least: Array, hidden: Array
) -> list[list[Array]]:
    """The hidden part, scaled so that an arm's true rate reaches the ends of its range."""
    floor, rest = trial.arm_means(least), trial.arm_means(hidden)
    scales = {}
    for arm in np.flatnonzero(rest > 0).tolist():
        ends = np.array([0.0, 1.0])
        if fit is not None and floor[arm] < 1 - 1e-9:
            ends = _true_rate_range(fit, trial, arm, floor[arm] + rest[arm])
        low, high = (ends - floor[arm]).clip(0) / rest[arm]
        scales[arm] = min(low, 1.0), max(high, 1.0)
    if footing.ceiling is None:
        # An arm with no record at all may have any rate.
        blank = [(least + hidden, trial.arm == arm) for arm in np.flatnonzero(rest == 0)]
        return [[outcome, outcome + inside] for outcome, inside in blank] + [
            [least + hidden * np.where(trial.arm == arm, scale, 1) for scale in ends]
            for arm, ends in scales.items()
        ]
    # The arms share one level, so the arm that shows it best speaks for all.
    return (
        [[least + hidden * scale for scale in min(scales.values(), key=np.ptp)]] if scales else []
    )


def _true_rate_range(fit: JointFit, trial: Trial, arm: int, fitted: float) -> Array:
    """From this arm's records alone, so that it does not rest on the arms being alike."""
    rows = np.flatnonzero((trial.arm == arm) & (trial.weight > 0))
    probe = fit.problem.take(rows[spread_rows(len(rows), _PROBE_ROWS)])
    chances = sigmoid(replace(fit, problem=probe).outcome_logits()[:, arm])
    if (top := float(np.quantile(chances, 1 - _LIKELIEST_SHARE))) < _NEARLY_ALL:
        # The level would be read from a slight bend in the records, which any flaw of the form
        # can mimic. Allow all from complete records to the likeliest rows being certain.
        return np.array([0.0, min(fitted / top, 1.0)])
    groups = None if trial.groups is None else trial.groups[rows]
    labels = read_labelling(trial.outcome[rows], None, arm_weights(trial)[rows], groups)
    design, recording = (fit.problem.designs[end].take(rows) for end in (0, -1))
    rate = fit_labels(design, recording, labels, "auto").prior
    return np.array([rate.low, rate.high])


def _slope_scenarios(trial: Trial, fit: JointFit, least: Array, hidden: Array) -> list[list[Array]]:
    """The hidden part, moved between the rows of each arm as far as the slopes of e allow."""
    rest, scenarios = trial.arm_means(hidden), []
    for step in _slope_steps(fit, trial.groups):
        pairs = zip(fit.models, fit.problem.spans, strict=True)
        moved = replace(fit, models=[replace(model, parameters=step[s]) for model, s in pairs])
        change = _own(moved, trial)
        ends = [hidden * _odds_against(sign * change) for sign in (-1, 1)]
        scales = [rest / np.maximum(trial.arm_means(end), TINY) for end in ends]
        scenarios.append(
            [least + end * by[trial.arm] for end, by in zip(ends, scales, strict=True)]
        )
    return scenarios


def _slope_steps(fit: JointFit, groups: Array | None) -> Array:
    """Independent errors of the slopes of e: all of them if they are few, else a random mix."""
    problem = fit.problem
    varies = problem.designs[-1].layout.spread > 0
    spans = problem.spans[fit.n_arms :]
    slopes = np.concatenate([span.start + 1 + np.flatnonzero(varies) for span in spans])
    if len(slopes) == 0:
        return np.empty((0, problem.n_parameters))
    parameters = np.concatenate([model.parameters for model in fit.models])
    noise = problem.objective.weight_noise()
    if groups is not None:
        noise *= design_effect(problem, parameters, groups, fit.n_arms)
    penalty = np.concatenate([model.penalty for model in fit.models])
    penalty[slopes] = np.minimum(penalty[slopes], _MOST_PENALTY * noise)
    inverse = problem.curvature(parameters, may_sample=True).inverse(penalty)
    exact, rest = inverse.curvature.exact, inverse.curvature.rest
    steps = np.zeros((min(len(slopes), _MOST_SLOPE_SCENARIOS), problem.n_parameters))
    if len(slopes) <= _MOST_SLOPE_SCENARIOS:
        steps[np.arange(len(slopes)), slopes] = 1
        covariance = np.array([inverse.times(unit)[slopes] for unit in steps])
        values, vectors = np.linalg.eigh(covariance)
        steps[:, slopes] = (vectors * np.sqrt(values.clip(0))).T
    else:
        draws = np.random.default_rng(0).standard_normal(steps.shape) / np.sqrt(len(steps))
        steps[:, exact] = linalg.solve_triangular(inverse.root, draws[:, exact].T, "T", True).T
        steps[:, rest] = draws[:, rest] * np.sqrt(inverse.reciprocal)
        steps[:, np.setdiff1d(np.arange(problem.n_parameters), slopes)] = 0
    return steps * np.sqrt(noise) * critical_value(SCENARIO_LEVEL)
