"""The level of the propensity, its mean logit: what the labels say least about."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import less_fold_means
from halfseen._data.design import plain_design
from halfseen._engines.linear.penalty import uniform_penalty
from halfseen._engines.linear.problem import Problem
from halfseen._engines.linear.solver import Solution, minimise
from halfseen._engines.objectives import Objective, sigmoid

MODERATE = 1.0
"""A penalty on the level that keeps it moderate where the labels say little about it."""
_STRAIGHT = 1e6


@dataclass(frozen=True)
class Levels:
    objective: Objective
    folds: Array

    def held_out(self, margins: Array) -> float:
        """The level by held-out margins. Penalties pull it up, and held-out rows do not."""
        problem, fit = self.small_model(margins, _STRAIGHT, MODERATE)
        return float(fit.parameters[problem.spans[1].start])

    def for_prior(self, margins: Array, prior: float) -> float:
        """The level that would turn these margins' count of hidden positives into the known one."""
        labelled, positive, level = self._means(
            [self.objective.target, sigmoid(margins[0]), margins[1]]
        )
        found, wanted = np.maximum([positive - labelled, prior - labelled], 1e-3 * labelled)
        return float(level + np.clip(np.log(found / wanted), -2, 2))

    def small_model(
        self, margins: Array, bend_penalty: float, level_penalty: float
    ) -> tuple[Problem, Solution]:
        """A model of the labels on held-out margins, in which the class's logit may bend.

        The class also gets the propensity's margin, so that effects can move between the two.
        """
        own, labelling = map(self._standardised, margins)
        table = np.column_stack([own, labelling, self._standardised(own.clip(-3, 3) ** 2)])
        problem = Problem([plain_design(table), plain_design(labelling[:, None])], self.objective)
        penalty, centres = uniform_penalty(problem, 0.01), self._means(list(margins))
        penalty[2:5] = 1.0, bend_penalty, level_penalty
        starts = np.array([centres[0], margins[0].std(), 0, 0, centres[1], 0]), problem.start()
        fits = (minimise(problem, penalty, start, tolerance=1e-9) for start in starts)
        return problem, min(fits, key=lambda fit: fit.loss)

    def _means(self, lines: list[Array]) -> Array:
        return np.array([np.average(line, weights=self.objective.weight) for line in lines])

    def _standardised(self, values: Array) -> Array:
        centred = less_fold_means(values, self.objective.weight, self.folds)  # folds disagree
        return centred / spread if (spread := float(centred.std())) > 1e-6 else 0 * centred
