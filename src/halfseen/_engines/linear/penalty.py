"""Ridge penalties chosen from the data: by the evidence, or on held-out rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import assign_folds
from halfseen._engines.linear.problem import Curvature, Inverse, Problem
from halfseen._engines.linear.solver import PINNED, Solution, minimise

ROUGH_TOLERANCE = 1e-5
# Even with no sign of signal, coefficients keep their order, so that rows can still be ranked.
_MOST_SHRINKAGE = 1e3
_LEAST_PENALTY = 1e-2
# What a feature's own penalty expects of a squared coefficient, relative to the shared one.
_EXPECTED_SIZE = 0.2
# The prior makes those penalties settle in a few steps.
_RELEVANCE_STEPS = 6
_STEPS_FOR_LEVELS = 3
_PATH_RATIO = 10**0.5
_ROWS_FOR_ONE_FOLD = 10_000


def families(problem: Problem) -> Array:
    """For each parameter the number of its penalty, and -1 for the intercepts."""
    parts, count = [], 0
    for design in problem.designs:
        distinct, family = np.unique(design.layout.family, return_inverse=True)
        parts.append(np.append(-1, family + count))
        count += len(distinct)
    return np.concatenate(parts)


def uniform_penalty(problem: Problem, strength: float) -> Array:
    """The same strength on every coefficient."""
    penalty = np.full(problem.n_parameters, max(strength, 1e-8), dtype=float)
    penalty[[span.start for span in problem.spans]] = problem.objective.intercept_penalties
    if problem.pinned is not None:
        penalty[problem.pinned] = PINNED
    return penalty


def by_evidence(problem: Problem, start: Array, groups: Array | None) -> tuple[Array, Array]:
    """The penalties that maximise the Laplace approximation to the marginal likelihood.

    Each round settles MacKay's update on the quadratic model around the present fit, which
    takes no pass over the rows, and then refits. Also returns the last fit's parameters.
    """
    family = families(problem)
    penalty = uniform_penalty(problem, 1.0)
    solution = minimise(problem, penalty, start, tolerance=ROUGH_TOLERANCE)
    if family.max() < 0:
        return penalty, solution.parameters
    inflation = 1.0 if groups is None else design_effect(problem, solution.parameters, groups)
    may_sample = family.max() < max(2, len(problem.designs))  # a sample misses rare levels
    for _ in range(12):
        curvature = problem.curvature(solution.parameters, may_sample)
        penalty, parameters = _settle(problem, curvature, solution, family, inflation)
        moved = parameters - solution.parameters
        if moved @ curvature.times(moved) < 0.1 * curvature.noise:  # a third of a standard error
            return penalty, parameters
        inverse = curvature.inverse(penalty)
        solution = minimise(problem, penalty, parameters, inverse, ROUGH_TOLERANCE)
    return penalty, solution.parameters


def by_relevance(
    problem: Problem, penalty: Array, curvature: Curvature, pull: Array, noise: float
) -> tuple[Array, Inverse]:
    """A penalty for each feature, starting from the shared ones, and the inverse under it.

    MacKay's update gets a prior that is worth one coefficient, a little smaller than the shared
    penalty expects. Features with no sign of an effect then shrink more, and clear ones less.
    It runs on the loss's quadratic model, whose gradient at zero is minus ``pull``.
    """
    sources = [np.append(-np.inf, design.layout.source) for design in problem.designs]
    source = np.concatenate([each + 1e9 * margin for margin, each in enumerate(sources)])
    is_free = np.isfinite(source)
    member = np.unique(source[is_free], return_inverse=True)[1]
    expected, penalty = _EXPECTED_SIZE / penalty[is_free], penalty.copy()
    inverse = curvature.inverse(penalty)
    for _ in range(_RELEVANCE_STEPS):
        freedom = np.bincount(member, (1 - penalty * inverse.diagonal()).clip(0)[is_free])
        size = np.bincount(member, inverse.times(pull)[is_free] ** 2) / max(noise, 1e-300)
        penalty[is_free] = ((freedom[member] + 1) / (size[member] + expected)).clip(_LEAST_PENALTY)
        inverse = curvature.inverse(penalty)
    return penalty, inverse


def by_validation(problem: Problem, start: Array, groups: Array | None) -> tuple[Array, Array]:
    """The strength with the least held-out loss, along a warm-started path."""
    objective, folds = problem.objective, folds_by_content(problem, groups)
    n_folds = int(folds.max()) + 1
    is_level = np.concatenate(
        [np.append(False, each.layout.family > 0) for each in problem.designs]
    )
    # One fold of many rows can judge a few strong coefficients, but not many faint ones.
    is_one_enough = len(problem) >= _ROWS_FOR_ONE_FOLD * (n_folds if is_level.any() else 1)
    used = range(1 if is_one_enough else n_folds)
    training = [
        replace(problem, objective=replace(objective, weight=objective.weight * (folds != fold)))
        for fold in used
    ]
    held_out = [problem.take(np.flatnonzero(folds == fold)) for fold in used]
    fits = [start] * len(training)

    def fitted(penalty: Array, starts: list[Array]) -> tuple[list[Array], Array]:
        fits = [
            minimise(part, penalty, each, tolerance=10 * ROUGH_TOLERANCE).parameters
            for part, each in zip(training, starts, strict=True)
        ]
        pairs = zip(held_out, fits, strict=True)
        return fits, np.array(
            [part.objective.validation_loss(part.margins(f)) for part, f in pairs]
        )

    # The path starts where the model is nearly constant, however many features or noisy the rows.
    curvature, spread = problem.curvature(start, may_sample=True), problem.designs[0].layout.spread
    strength = 3 * curvature.total * max(curvature.noise, 1) * (1 + spread @ spread / len(problem))
    path: list[tuple[Array, list[Array]]] = []
    losses: list[Array] = []
    while not losses or (
        len(losses) - np.argmin(np.sum(losses, axis=1)) <= 2 and strength >= _LEAST_PENALTY
    ):
        penalty = uniform_penalty(problem, strength)
        fits, loss = fitted(penalty, fits)
        losses.append(loss)
        path.append((penalty, fits if is_level.any() else fits[:1]))
        strength /= _PATH_RATIO
    best = int(np.argmin(np.sum(losses, axis=1)))
    # A gain over the nearly constant model must stand out from its spread between folds.
    gain = losses[0] - losses[best]
    if gain.sum() <= 2 * len(gain) * gain.std() / np.sqrt(max(len(gain) - 1, 1)):
        best = 0
    (penalty, fits), least = path[best], losses[best].sum()
    # The levels of large categories are mostly noise, and may need holding back further.
    for _ in range(_STEPS_FOR_LEVELS * is_level.any()):
        stronger = np.where(is_level, penalty * _PATH_RATIO**2, penalty)
        tried, loss = fitted(stronger, fits)
        if loss.sum() >= least:
            break
        penalty, fits, least = stronger, tried, loss.sum()
    return penalty, fits[0]


def folds_by_content(problem: Problem, groups: Array | None) -> Array:
    """Up to five folds, dealt out by the rows' own values so that their order does not matter."""
    design, target = problem.designs[0], problem.objective.target
    if groups is not None and np.ptp(groups) == 0:
        groups = None
    units = len(problem) if groups is None else len(np.unique(groups))
    # Any direction serves that tells levels apart, and does not depend on the columns' order.
    direction = np.append(0, 2 + np.sin(1000 * design.layout.spread))
    return assign_folds(target, groups, min(5, units), design.margins(direction))


def _settle(
    problem: Problem, curvature: Curvature, solution: Solution, family: Array, inflation: float
) -> tuple[Array, Array]:
    """Iterate MacKay's update, strength = noise * freedom / |coefficients|^2, for each family."""
    penalised = family >= 0
    member = family[penalised]
    penalty, parameters = solution.penalty.copy(), solution.parameters
    pull = curvature.times(parameters) + penalty * parameters
    weight_noise = problem.objective.weight_noise()
    n_effective = float(np.abs(problem.objective.weight).sum()) / weight_noise
    inverse = curvature.inverse(penalty)
    for _ in range(30):
        freedom = np.bincount(member, np.maximum(1 - penalty * inverse.diagonal(), 0)[penalised])
        size = np.bincount(member, parameters[penalised] ** 2)
        if problem.objective.is_likelihood:
            noise = weight_noise
        else:
            noise = curvature.noise * n_effective / max(n_effective - 1 - freedom.sum(), 0.5)
        strength = inflation * noise * freedom / np.maximum(size, 1e-300)
        strength = strength.clip(_LEAST_PENALTY, max(_MOST_SHRINKAGE * curvature.total, 1))[member]
        change = np.abs(np.log(strength / penalty[penalised])).max()
        penalty[penalised] = strength
        inverse = curvature.inverse(penalty)
        parameters = inverse.times(pull)
        if change < 0.03:
            break
    return penalty, parameters


def design_effect(problem: Problem, parameters: Array, groups: Array, margin: int = 0) -> float:
    """How much clustering inflates the gradient's variance, averaged over random directions."""
    design = problem.designs[margin]
    slope = problem.objective.terms(problem.margins(parameters))[1][margin]
    directions = np.random.default_rng(0).standard_normal((8, 1 + design.width))
    directions[:, 0] = 0
    together = apart = 0.0
    for direction in directions:
        terms = slope * design.margins(direction)
        together += np.square(np.bincount(groups, terms)).sum()
        apart += terms @ terms
    return max(1.0, together / apart) if apart > 0 else 1.0
