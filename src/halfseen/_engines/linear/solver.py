"""Damped Fisher scoring with secant corrections, for every linear model.

Each step is an L-BFGS step whose initial matrix is the penalised Fisher information. While
steps are large the information is recomputed, which is Fisher scoring (Newton's method, for the
logistic and squared losses). Once they are small it is kept, and the secant pairs correct it.
Where the design is too wide for more than its diagonal, this is a first-order method.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.linear.problem import Curvature, Inverse, Problem

MOST_STEPS = 500
PINNED = 1e30
_SECANT_PAIRS = 12
# A step that moves the typical margin by more than this outdates the information.
_LARGE_MARGIN_CHANGE = 0.1
# But costly information still serves if that step left no more than this share of its gain.
_WELL_GUIDED = 2e-3
# Beyond this change of the typical margin, a logistic loss is nothing like its quadratic model.
_LONGEST_MARGIN_CHANGE = 3.0


@dataclass(frozen=True)
class Solution:
    """Where the solver stopped.

    ``loss`` includes the penalty. ``inverse`` is the last curvature used, for warm starts.
    """

    parameters: Array
    penalty: Array
    loss: float
    inverse: Inverse
    n_steps: int
    converged: bool


def minimise(
    problem: Problem,
    penalty: Array,
    start: Array,
    inverse: Inverse | None = None,
    tolerance: float | None = None,
) -> Solution:
    """Minimise the loss plus ``sum(penalty * parameters**2) / 2``.

    Parameters
    ----------
    penalty : array
        A parameter whose penalty is ``PINNED`` stays at its start, at no cost.
    inverse : Inverse, optional
        The penalised curvature of a similar problem, used for as long as it serves.
    tolerance : float, optional
        The loss that may be left, relative to the information about the first intercept: about
        half the mean squared error left in the margins.
    """
    ridge = ridge_part(penalty)

    def evaluate(point: Array) -> tuple[float, Array]:
        loss, gradient = problem.evaluate(point)
        pull = ridge * point
        return loss + 0.5 * float(pull @ point), gradient + pull

    parameters = start
    loss, gradient = evaluate(parameters)
    if inverse is None:
        inverse = problem.curvature(parameters, may_sample=True).inverse(penalty)
    if tolerance is None:
        tolerance = _default_tolerance(inverse.curvature)
    pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_SECANT_PAIRS)
    may_sample, damping, last_gain, steps_on_curvature = True, 0.0, 0.0, 0
    # New curvature costs about this many steps.
    patience = 2 + len(inverse.root) // 15
    for n_steps in range(1, MOST_STEPS + 1):
        curvature = inverse.curvature
        step = -_apply(inverse, pairs, gradient)
        gain = -0.5 * float(gradient @ step)
        # The last step is not evaluated: it leaves about as small a share as the one before did.
        rate = min(1.0, 4 * gain / last_gain) if last_gain > 0 else 1.0
        allowed = tolerance * curvature.total
        if gain * rate <= allowed and damping == 0:
            return Solution(parameters + step, penalty, loss - gain, inverse, n_steps, True)

        change = np.sqrt(2 * gain / curvature.total)
        is_curved = problem.objective.is_likelihood
        length = min(1.0, _LONGEST_MARGIN_CHANGE / change) if is_curved and change > 0 else 1.0
        first_length, rounding = length, _rounding(problem, loss)
        for _ in range(40):
            new_loss, new_gradient = evaluate(parameters + length * step)
            if new_loss <= loss - 2e-4 * length * gain + rounding:
                break
            excess = new_loss - loss + 2 * length * gain
            length *= min(0.5, max(0.1, length * gain / excess)) if np.isfinite(excess) else 0.1
        else:
            break

        moved, turned = length * step, new_gradient - gradient
        parameters, loss, gradient = parameters + moved, new_loss, new_gradient
        if (bend := float(moved @ turned)) > 0:
            pairs.append((moved, turned, bend))
        steps_on_curvature += 1
        was_cut = length < first_length
        is_large = is_curved and length * change > _LARGE_MARGIN_CHANGE
        is_slow = was_cut or (last_gain > 0 and gain > 0.25 * last_gain)
        is_exact = len(curvature.rest) == 0
        last_gain = gain
        if is_large and is_exact and patience > 2 and not curvature.is_sampled:
            is_large = 0.5 * float(gradient @ inverse.times(gradient)) > _WELL_GUIDED * gain
        if is_exact:
            is_due = is_large or damping > 0 or (is_slow and steps_on_curvature >= patience)
        else:
            is_due = (is_large and n_steps <= 4) or steps_on_curvature >= 25
        if is_due:
            may_sample &= is_large or not is_slow
            damping = _next_damping(damping, was_cut and is_exact and is_large)
            curvature = problem.curvature(parameters, may_sample)
            inverse = curvature.inverse(penalty + damping * curvature.total)
            steps_on_curvature = 0
            if is_large and is_exact:
                pairs.clear()
    return Solution(parameters, penalty, loss, inverse, n_steps, False)


def ridge_part(penalty: Array) -> Array:
    """The penalty with none on the pinned parameters."""
    return np.where(penalty < PINNED, penalty, 0)


def scale_penalty(penalty: Array, factor: float) -> Array:
    """The penalty for weights multiplied by ``factor``; pinned parameters stay pinned."""
    return np.where(penalty < PINNED, factor * penalty, PINNED)


def _default_tolerance(curvature: Curvature) -> float:
    """Far below the sampling error, and tighter still where steps are cheap."""
    is_cheap = not curvature.is_sampled and len(curvature.rest) == 0
    return 1e-13 if is_cheap else 1e-8


def _rounding(problem: Problem, loss: float) -> float:
    """How far apart rounding alone can put two values of the loss."""
    is_single = problem.designs[0].dense.dtype == np.float32
    return (1e-7 if is_single else 1e-13) * abs(loss)


def _next_damping(damping: float, overshot: bool) -> float:
    """Levenberg's rule: damp more after an overshoot, and let go quickly otherwise."""
    if overshot:
        return max(10 * damping, 1e-3)
    return damping / 10 if damping > 1e-4 else 0.0


def _apply(inverse: Inverse, pairs: deque[tuple[Array, Array, float]], gradient: Array) -> Array:
    """The gradient times the secant-corrected inverse: the two-loop recursion."""
    shares = []
    for moved, turned, bend in reversed(pairs):
        shares.append(moved @ gradient / bend)
        gradient = gradient - shares[-1] * turned
    direction = inverse.times(gradient)
    if pairs and len(inverse.reciprocal):  # a diagonal misjudges the scale of correlated columns
        _, turned, bend = pairs[-1]
        direction *= bend / (turned @ inverse.times(turned))
    for (moved, turned, bend), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - turned @ direction / bend) * moved
    return direction
