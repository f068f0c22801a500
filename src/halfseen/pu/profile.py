"""The profile likelihood of the propensity's level, its intercept, about which labels say least."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._engines.linear.problem import Problem
from halfseen._engines.linear.solver import PINNED, Solution, minimise

# A step changes the propensity, and so the prior, by about a fifth. Near a propensity of 1 that
# would be a leap in its logit, so there the second number limits it. The third is not worth a fit.
_STEP, _LONGEST_STEP, _SHORTEST_STEP = 0.2, 0.9, 0.1
# Leaves about a hundredth of a unit of log-likelihood for every thousand labels.
TOLERANCE = 1e-5


@dataclass(frozen=True)
class Profile:
    """The ``fits`` of a model of labels, by the level at which each was pinned."""

    problem: Problem
    penalty: Array
    start: Array
    fits: dict[float, Solution] = field(default_factory=dict)

    def at(self, level: float) -> Solution:
        """The fit starts from the nearest one, moved along the tangent of the profile."""
        if level in self.fits:
            return self.fits[level]
        place, penalty = self.problem.spans[1].start, self.penalty.copy()
        start, inverse, penalty[place] = self.start.copy(), None, PINNED
        if self.fits:
            near = min(self.fits, key=lambda each: abs(each - level))
            inverse, move = self.fits[near].inverse, 0 * start
            # The other parameters follow the propensity's logarithm more closely than its logit.
            move[place] = (np.logaddexp(0, -near) - np.logaddexp(0, -level)) * (1 + np.exp(near))
            start = self.fits[near].parameters - inverse.times(inverse.curvature.times(move))
        start[place] = level
        fit = minimise(self.problem, penalty, start, inverse, TOLERANCE)
        inverse = self.problem.curvature(fit.parameters, may_sample=True).inverse(penalty)
        loss = fit.loss + self.penalty[place] * level**2 / 2
        self.fits[level] = replace(fit, inverse=inverse, loss=loss)
        return self.fits[level]

    def walk(self, level: float, end: float, ruled_out: float) -> None:
        """From ``level`` towards ``end``, until the loss is ``ruled_out`` above the least."""
        sign = 1 if end > level else -1
        while self.at(level).loss < min(fit.loss for fit in self.fits.values()) + ruled_out:
            if sign * (end - level) < _SHORTEST_STEP:
                break
            level += sign * min(_STEP * (1 + np.exp(level)), _LONGEST_STEP, sign * (end - level))


def priors_within(priors: Array, excess: Array, allowed: float) -> Array:
    """Of priors in the order of their levels, those whose ``excess`` loss is ``allowed``.

    With them come the priors at which the profile leaves that bound. The root of the excess is
    nearly linear in the prior's logarithm.
    """
    roots, logs = np.sqrt(excess.clip(0) / allowed), np.log(priors.clip(TINY))
    ends = np.flatnonzero((roots[:-1] < 1) != (roots[1:] < 1))
    crossed = logs[ends] + np.diff(logs)[ends] * (1 - roots[ends]) / np.diff(roots)[ends]
    return np.append(priors[roots < 1], np.exp(crossed))
