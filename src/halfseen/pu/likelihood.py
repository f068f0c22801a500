"""The linear model of labels, P(s=1|x) = f(x) e(x): its fit, and the range of its prior.

The hard part is the level of the propensity, its intercept. A penalty on the class's
coefficients favours the explanation that needs the smallest ones, which is that every positive
is labelled. Where that pull matters, the level is instead read from a small unpenalised model
of the class's held-out margins, and the full model is refitted with the level pinned.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design, plain_design
from halfseen._engines.linear.fitting import fit_linear, fits_without_folds
from halfseen._engines.linear.penalty import (
    design_effect,
    folds_by_content,
    uniform_penalty,
)
from halfseen._engines.linear.problem import Inverse, Problem
from halfseen._engines.linear.solver import PINNED, Solution, minimise, ridge_part, scale_penalty
from halfseen._engines.objectives import Labelling, Link, logit, sigmoid
from halfseen.inference import Estimate, critical_value, effective_size
from halfseen.learners import LinearModel
from halfseen.pu.profile import Profile, priors_within

LEVEL = 0.95
# Up to this standard error of the level, the likelihood is close to quadratic.
_WELL_DETERMINED = 0.1
# The penalty's pull on the level, in standard errors, that can be ignored.
_SLIGHT_PULL = 0.5
# A propensity within a thousandth of 1 implies the same prior as 1 itself.
_FARTHEST_LOGIT = 7.0
# The level and the class's margins depend on each other. They are refitted in turn up to so many
# times, until the level moves by less than this, which hardly changes the margins' shape.
_TURNS, _SETTLED = 3, 0.3
# The held-out model's columns have unit variance, so this penalty only keeps them finite.
_SLIGHT_PENALTY = 0.01


@dataclass(frozen=True)
class LabelFit:
    """The class model, the propensity model, and the prior with its interval."""

    models: list[LinearModel]
    prior: Estimate


def fit_labels(design: Design, propensity_design: Design, rows: Labelled, penalty: Any) -> LabelFit:
    """Maximise the penalised likelihood of the labels."""
    unit = Labelling(rows.labelled, rows.weight).mean_weight() if penalty == "auto" else 1.0
    problem = Problem([design, propensity_design], Labelling(rows.labelled, rows.weight / unit))
    solution = fit_linear(problem, penalty, rows.groups)
    noise = problem.objective.weight_noise()
    if rows.groups is not None:
        noise *= design_effect(problem, solution.parameters, rows.groups)
    inverse = problem.curvature(solution.parameters, may_sample=True).inverse(solution.penalty)
    priors: list[float] = []
    if not _is_level_settled(problem, solution, inverse, noise):
        solution, priors = _settle_level(problem, solution, rows, noise, refit=penalty == "auto")
        pinned = solution.penalty.copy()
        pinned[problem.spans[1].start] = PINNED
        inverse = problem.curvature(solution.parameters, may_sample=True).inverse(pinned)
    prior, reach = _delta_method(problem, solution, inverse, rows, noise)
    below, above = (np.hypot(end([prior, *priors]) - prior, reach) for end in (min, max))
    strength = scale_penalty(solution.penalty, unit)
    models = [LinearModel(solution.parameters[s], strength[s], Link.LOGIT) for s in problem.spans]
    return LabelFit(models, bounded_prior(prior, prior - below, prior + above, rows))


def bounded_prior(prior: float, low: float, high: float, rows: Labelled) -> Estimate:
    """There are at least as many positives as labelled rows, and at most all are positive."""
    labelled = rows.mean(rows.labelled, LEVEL)
    low, high = min(prior, max(low, labelled.low, 0.0)), max(prior, min(high, 1.0))
    return replace(
        labelled,
        estimate=prior,
        std_error=float(high - low) / (2 * critical_value(LEVEL)),
        low=float(low),
        high=float(high),
        n_effective=effective_size(rows.weight * rows.labelled),
    )


def _is_level_settled(problem: Problem, solution: Solution, inverse: Inverse, noise: float) -> bool:
    """Whether the data fix the level well, with the penalty hardly moving it."""
    level = problem.spans[1].start
    error = np.sqrt(noise * inverse.diagonal()[level])
    pull = abs(inverse.times(solution.penalty * solution.parameters)[level])
    is_exact = len(inverse.reciprocal) == 0
    return bool(is_exact and error <= _WELL_DETERMINED and pull <= _SLIGHT_PULL * error)


def _settle_level(
    problem: Problem, solution: Solution, rows: Labelled, noise: float, refit: bool
) -> tuple[Solution, list[float]]:
    """The fit at the held-out model's level, if ``refit``, and the priors that model allows."""
    level = problem.spans[1].start
    small, small_fit = _held_out_model(problem, solution, rows)
    for _ in range(_TURNS if refit else 0):
        start = solution.parameters.copy()
        start[level] = small_fit.parameters[small.spans[1].start]
        change = abs(start[level] - solution.parameters[level])
        solution = fit_linear(replace(problem, pinned=level), "auto", rows.groups, start)
        if change < _SETTLED:
            break
        small, small_fit = _held_out_model(problem, solution, rows)
    return solution, plausible_priors(small, small_fit, noise)


def _delta_method(
    problem: Problem, solution: Solution, inverse: Inverse, rows: Labelled, noise: float
) -> tuple[float, float]:
    """The mean of f, and the reach of its sandwich interval."""
    parameters, penalty = solution.parameters, ridge_part(solution.penalty)
    margins = problem.margins(parameters)
    positive, share = sigmoid(margins[0]), rows.weight / rows.weight.sum()
    prior = float(share @ positive)
    slope = np.zeros(len(parameters))
    slope[problem.spans[0]] = problem.designs[0].products(share * positive * (1 - positive))
    direction = inverse.times(slope)
    by_margin = zip(problem.objective.terms(margins)[1], problem.margins(direction), strict=True)
    influence = share * (positive - prior) - sum(gradient * along for gradient, along in by_margin)
    variance, freedom = rows.units.spread(influence)
    variance += noise * direction @ (penalty * direction)
    return prior, critical_value(LEVEL, freedom) * np.sqrt(variance)


def _held_out_model(
    problem: Problem, solution: Solution, rows: Labelled
) -> tuple[Problem, Solution]:
    """The same model with the class's features boiled down to their held-out margin."""
    design, columns = problem.designs
    objective, folds = problem.objective, folds_by_content(problem, rows.groups)

    margins = np.empty_like(objective.target)
    for held_out, _, fit in fits_without_folds(problem, solution, folds):
        found = design.margins(fit.parameters[problem.spans[0]])
        margins[held_out] = (found - found.mean())[held_out]  # folds disagree on the level
    # The second column lets the small model move effects between the propensity and the class.
    summary = [margins, columns.margins(solution.parameters[problem.spans[1]])]
    table = np.column_stack([(x - x.mean()) / max(x.std(), 1e-9) for x in summary])
    small = Problem([plain_design(table), columns], objective)
    penalty = uniform_penalty(small, _SLIGHT_PENALTY)
    penalty[2] = 1.0
    penalty[small.spans[1]][1:] = solution.penalty[problem.spans[1]][1:]
    return small, minimise(small, penalty, small.start(), tolerance=1e-9)


def plausible_priors(problem: Problem, solution: Solution, noise: float) -> list[float]:
    """Priors along the profile likelihood of the level, as far as the data allow each way."""
    objective, own = problem.objective, problem.spans[0]
    level, allowed = solution.parameters[own.stop], noise * critical_value(LEVEL) ** 2 / 2
    profile = Profile(problem, solution.penalty, solution.parameters)
    for end in (_FARTHEST_LOGIT, logit(objective.mean_target()) - 1):
        profile.walk(level, end, allowed)
    fits = [fit for _, fit in sorted(profile.fits.items())]
    positive = [sigmoid(problem.designs[0].margins(fit.parameters[own])) for fit in fits]
    priors = np.array([np.average(each, weights=objective.weight) for each in positive])
    losses = np.array([fit.loss for fit in fits])
    return priors_within(priors, losses - losses.min(), allowed).tolist()
