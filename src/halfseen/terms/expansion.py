"""An objective's quadratic model, which is all that the terms engine sees of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen.arrays import Array
from halfseen.inference import cluster_inflation
from halfseen.objectives import Objective


@dataclass(frozen=True)
class Expansion:
    """The objective's quadratic model at a point, in units of the noise; all are (margins, n).

    ``unit`` is the size of a large coefficient: 1 for a logit, and else the outcome's spread.
    """

    point: Array
    loss: float
    slopes: Array
    roots: Array
    noise: float
    unit: float

    @classmethod
    def at(
        cls, point: Array, objective: Objective, groups: Array | None, freedom: float
    ) -> Expansion:
        loss, by_margin = objective.terms(list(point))
        slopes, roots = np.array(by_margin), np.array(objective.information_roots(list(point)))
        noise, unit = objective.weight_noise(), objective.margin_unit()
        if not objective.is_likelihood:
            count = np.count_nonzero(objective.weight)
            # The rows that the fit sets apart can be noisier than the rest.
            apart = np.square(point - np.median(point[:, :1001], axis=1, keepdims=True))
            pairs = [(by * slopes**2, by * roots**2) for by in (1.0, apart)]
            noise = max((a.sum(axis=1) / (b.sum(axis=1) + 1e-300)).max() for a, b in pairs)
            noise *= count / max(count - 1.5 * freedom, count / 5)
            noise = max(noise, 1e-5 * unit**2 * np.square(roots[0]).mean())
        if groups is not None:
            centred = slopes - slopes.mean(axis=1, keepdims=True)
            noise *= max(cluster_inflation(each, groups) for each in centred)
        return cls(point, loss, slopes / noise, roots / np.sqrt(noise), noise, unit)

    def scores(self, margins: Array | float) -> Array:
        """Minus the quadratic model's gradient at these margins."""
        return self.roots * (self.roots * (self.point - margins)).sum(axis=0) - self.slopes

    def safe_share(self, objective: Objective, goal: Array, freedom: float) -> float:
        """The share of the way to the goal that the true loss allows; the model can overshoot."""
        # Dropping a useless term raises the loss a little, and rightly so.
        allowed, share = self.loss + self.noise * (2 + 0.25 * freedom), 1.0
        while share > 0.01:
            if objective.terms(list(self.point + share * (goal - self.point)))[0] <= allowed:
                break
            share /= 2
        return share
