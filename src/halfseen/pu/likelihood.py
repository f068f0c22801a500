"""The linear model of labels, P(s=1|x) = f(x) e(x): its fit, and the range of its prior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from halfseen.arrays import Array
from halfseen.inference import Estimate, critical_value, effective_size, variance_of_sum
from halfseen.labelled import Labelled
from halfseen.learners import LinearModel
from halfseen.linear.design import Design
from halfseen.linear.penalty import design_effect
from halfseen.linear.problem import Problem
from halfseen.linear.solver import minimise
from halfseen.objectives import Labelling, logit, sigmoid

LEVEL = 0.95
# Up to this standard error of the propensity's logit, the likelihood is close to quadratic.
_WELL_DETERMINED = 0.1
_FARTHEST_LOGIT = 9.0


def label_problem(design: Design, propensity_design: Design, rows: Labelled) -> Problem:
    return Problem([design, propensity_design], Labelling(rows.labelled, rows.weight))


def split_models(problem: Problem, parameters: Array, penalty: Array) -> list[LinearModel]:
    """The class model and the propensity model."""
    return [LinearModel(parameters[span], penalty[span], True) for span in problem.spans]


def prior_of(problem: Problem, parameters: Array, penalty: Array, rows: Labelled) -> Estimate:
    """The mean of f, with an interval that allows for the whole fit.

    Where the level of the propensity is well determined the delta method serves. Otherwise the
    likelihood is far from quadratic, and the interval comes from its profile.
    """
    margins = problem.margins(parameters)
    positive, share = sigmoid(margins[0]), rows.weight / rows.weight.sum()
    prior = float(share @ positive)
    sampling = share * (positive - prior)
    inverse = problem.curvature(parameters, may_sample=True).inverse(penalty)
    noise = float(rows.weight @ rows.weight / rows.weight.sum())
    if rows.groups is not None:
        noise *= design_effect(problem, parameters, rows.groups)
    level_error = np.sqrt(noise * inverse.diagonal()[problem.spans[1].start])
    z = critical_value(LEVEL)
    if level_error <= _WELL_DETERMINED and len(inverse.reciprocal) == 0:
        slope = np.zeros(len(parameters))
        slope[problem.spans[0]] = problem.designs[0].products(share * positive * (1 - positive))
        direction = inverse.times(slope)
        by_margin = zip(problem.objective.terms(margins)[1], problem.margins(direction), strict=True)
        influence = sampling - sum(gradient * along for gradient, along in by_margin)
        variance = variance_of_sum(influence, rows.groups)[0]
        below = above = z * np.sqrt(variance + noise * direction @ (penalty * direction))
    else:
        spread = z * np.sqrt(variance_of_sum(sampling, rows.groups)[0])
        first_step = min(max(1.5 * level_error, 0.05), 0.5)
        priors = [
            reached
            for sign in (1, -1)
            for reached in _profile(problem, parameters, penalty, sign * first_step, noise * z * z)
        ]
        below = np.hypot(prior - min(prior, *priors), spread)
        above = np.hypot(max(prior, *priors) - prior, spread)
    return bounded_prior(prior, prior - below, prior + above, rows)


def unidentified_prior(prior: float, rows: Labelled) -> Estimate:
    """A prior whose only known range is from the share of labelled rows up to 1."""
    return bounded_prior(prior, 0.0, 1.0, rows)


def bounded_prior(prior: float, low: float, high: float, rows: Labelled) -> Estimate:
    """There are at least as many positives as labelled rows, and at most all are positive."""
    labelled = rows.mean(rows.labelled, LEVEL)
    low, high = min(prior, max(low, labelled.low, 0.0)), max(prior, min(high, 1.0))
    std_error = (high - low) / (2 * critical_value(LEVEL))
    size = effective_size(rows.weight * rows.labelled)
    return replace(
        labelled,
        estimate=prior,
        std_error=float(std_error),
        low=float(low),
        high=float(high),
        n_effective=size,
    )


def _profile(
    problem: Problem, parameters: Array, penalty: Array, step: float, allowed: float
) -> list[float]:
    """Priors met while the propensity's level is moved away, until the deviance is ``allowed``."""
    level, weight = problem.spans[1].start, problem.objective.weight
    pinned, centre = penalty.copy(), np.zeros(len(parameters))
    pinned[level] = 1e6 * weight.sum()

    def deviance(point: Array) -> float:
        return 2 * problem.evaluate(point)[0] + float(penalty @ point**2)

    def mean_positive(point: Array) -> float:
        margins = problem.designs[0].margins(point[problem.spans[0]])
        return float(np.average(sigmoid(margins), weights=weight))

    best, lowest = deviance(parameters), logit(problem.objective.mean_target()) - 2
    point, priors, last_root = parameters.copy(), [mean_positive(parameters)], 0.0
    for _ in range(40):
        # Far out, the propensity is so near 1 that moving it changes nothing.
        point[level] = centre[level] = min(point[level] + step, _FARTHEST_LOGIT + step)
        point = minimise(problem, pinned, point, tolerance=1e-7, centre=centre).parameters
        root = np.sqrt(max(deviance(point) - best, 0) / allowed)
        reached = mean_positive(point)
        if root >= 1:  # the root of the deviance is nearly linear
            return [*priors, priors[-1] + (reached - priors[-1]) * (1 - last_root) / (root - last_root)]
        priors.append(reached)
        if point[level] >= _FARTHEST_LOGIT if step > 0 else point[level] <= lowest:
            break
        step *= 1.5 if root - last_root < 0.25 else 1.0
        last_root = root
    return priors
