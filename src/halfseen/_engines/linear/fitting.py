"""Fitting a linear problem from start to finish."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.linear.penalty import (
    ROUGH_TOLERANCE,
    by_evidence,
    by_relevance,
    by_validation,
    design_effect,
    families,
    uniform_penalty,
)
from halfseen._engines.linear.problem import Curvature, Inverse, Problem
from halfseen._engines.linear.solver import Solution, minimise, scale_penalty
from halfseen._engines.objectives import PropensityWeightedLogistic
from halfseen._parallel.blocks import rowwise
from halfseen.errors import InputError, warn

_ROWS_PER_PARAMETER = 10
# A Newton step that typically moves a logit by less leaves an error of under a tenth of itself.
_SHORT_STEP = 0.2


def fit_linear(
    problem: Problem, penalty: Any, groups: Array | None = None, start: Array | None = None
) -> Solution:
    """Fit with a penalty that is a number or "auto".

    With "auto" the scale of the weights does not matter. With a number, a weight of 2 counts
    as two rows.
    """
    check_penalty(penalty)
    objective = problem.objective
    if isinstance(penalty, str):
        unit = objective.mean_weight()
        scaled = problem
        if abs(unit - 1) > 1e-9:
            scaled = replace(problem, objective=replace(objective, weight=objective.weight / unit))
        # The evidence needs the full curvature, and a loss that is a likelihood.
        needs_validation = isinstance(objective, PropensityWeightedLogistic) or any(
            design.layout.is_wide for design in problem.designs
        )
        # With a coefficient for every row, it cannot tell an unknown noise level from signal.
        is_crowded = problem.designs[0].width >= int(np.count_nonzero(objective.weight))
        needs_validation |= is_crowded and not objective.is_likelihood and len(problem) >= 10
        choose = by_validation if needs_validation else by_evidence
        penalty, start = choose(scaled, _rough_start(scaled, 1.0, start), groups)
        # That fit is a fold's, whose loss may have had no lower bound where the whole's has one.
        if isinstance(objective, PropensityWeightedLogistic):
            start = min(start, scaled.start(), key=lambda point: scaled.evaluate(point)[0])
        penalty = penalty if scaled is problem else scale_penalty(penalty, unit)
    else:
        start = _rough_start(problem, penalty, start)
        penalty = uniform_penalty(problem, penalty)
    solution = minimise(problem, penalty, start)
    warn_if_unconverged(solution)
    return solution


def fits_without_folds(
    problem: Problem, solution: Solution, folds: Array
) -> Iterator[tuple[Array, Problem, Solution]]:
    """Each fold's rows, the problem without them, and its fit at the same penalty."""
    for fold in np.unique(folds):
        part = _without(problem, folds, fold)
        start = solution.parameters
        inverse: Inverse | None = solution.inverse
        # With few rows for its size, a fit stays on the fold's rows unless it is pushed off them.
        if len(problem) < _ROWS_PER_PARAMETER * problem.n_parameters:
            inverse = None
            if len(solution.inverse.reciprocal):  # no exact curvature to push with
                start = np.where(families(problem) < 0, start, 0)
        fit = minimise(part, solution.penalty, start, inverse, ROUGH_TOLERANCE)
        yield np.flatnonzero(folds == fold), part, fit


def _without(problem: Problem, folds: Array, fold: int) -> Problem:
    objective = problem.objective
    return replace(problem, objective=replace(objective, weight=objective.weight * (folds != fold)))


def held_out_margins(
    problem: Problem,
    solution: Solution,
    folds: Array,
    refine: Callable[[Problem, Solution], Solution] = lambda _, fit: fit,
) -> Array:
    """Each row's margins, (margins, n), from the fit without its fold, once that is refined."""
    fits = fits_without_folds(problem, solution, folds)
    return _margins_by_fold(
        problem, [(rows, refine(part, fit).parameters) for rows, part, fit in fits]
    )


@rowwise
def _margins_by_fold(problem: Problem, fits: list[tuple[Array, Array]]) -> Array:
    margins = np.empty((len(problem.designs), len(problem)))
    for rows, parameters in fits:
        margins[:, rows] = problem.take(rows).margins(parameters)
    return margins


def sparse_fit(
    problem: Problem,
    shared: Solution,
    folds: Array,
    groups: Array | None,
    is_canonical: bool = False,
) -> tuple[Solution, Array]:
    """The fit with a penalty for each feature, and its held-out margins.

    Each fold chooses its own penalties, or its rows would have voted for their own features.
    Where the link ``is_canonical``, the information is the loss's second derivative, so one short
    Newton step from the fit to all rows reaches a fold's fit.
    """
    if any(design.layout.is_wide for design in problem.designs):
        return shared, held_out_margins(problem, shared, folds)  # it needs the full curvature
    start, objective = shared.parameters, problem.objective
    inflation = 1.0 if groups is None else design_effect(problem, start, groups)
    known_noise = objective.weight_noise() if objective.is_likelihood else 0.0

    def relevant(curvature: Curvature, pull: Array) -> tuple[Array, Inverse]:
        noise = inflation * (known_noise or curvature.noise)
        return by_relevance(problem, shared.penalty, curvature, pull, noise)

    def refined(part: Problem, fit: Solution, curvature: Curvature) -> Solution:
        pull = curvature.times(fit.parameters) + fit.penalty * fit.parameters
        penalty, inverse = relevant(curvature, pull)
        return minimise(part, penalty, fit.parameters, inverse, ROUGH_TOLERANCE / 10)

    if not is_canonical or len(shared.inverse.reciprocal):
        whole, share = problem.curvature(start, may_sample=True), 1 - 1 / len(np.unique(folds))
        part = replace(whole, block=share * whole.block, diagonal=share * whole.diagonal)
        held_out = held_out_margins(problem, shared, folds, partial(refined, curvature=part))
        return refined(problem, shared, whole), held_out
    (*others, (_, whole)), fits = problem.without_folds(start, folds), []
    for fold, (gradient, curvature) in zip(np.unique(folds), others, strict=True):
        penalty, inverse = relevant(curvature, pull := curvature.times(start) - gradient)
        step = (parameters := inverse.times(pull)) - start
        if known_noise and step @ curvature.times(step) > _SHORT_STEP**2 * curvature.total:
            rest = _without(problem, folds, fold)
            parameters = minimise(rest, penalty, start, inverse, ROUGH_TOLERANCE).parameters
        fits.append((np.flatnonzero(folds == fold), parameters))
    return refined(problem, shared, whole), _margins_by_fold(problem, fits)


def warn_if_unconverged(solution: Solution) -> None:
    if not solution.converged:
        warn_unconverged(
            f"The linear fit stopped after {solution.n_steps} steps with its loss still falling. "
            "The data leave some coefficients almost free, as when classes separate or weights "
            "are extreme. Use a larger penalty."
        )


def check_penalty(penalty: Any) -> None:
    is_number = isinstance(penalty, Real) and 0 <= float(penalty) < np.inf
    if not (is_number or (isinstance(penalty, str) and penalty == "auto")):
        raise InputError(f"penalty is {penalty!r}.", 'Give "auto" or a number that is 0 or more.')


def warn_unconverged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and seldom needed

    warn(message, ConvergenceWarning)


def _rough_start(problem: Problem, strength: float, start: Array | None) -> Array:
    """The fit to a sample of the rows, where there are so many that it saves passes."""
    start = problem.start() if start is None else start
    if (sample := problem.sample) is None:
        return start
    penalty = uniform_penalty(sample, max(strength * len(sample) / len(problem), 1.0))
    return minimise(sample, penalty, start, tolerance=1e-4).parameters
