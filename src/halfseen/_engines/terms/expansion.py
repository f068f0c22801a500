"""An objective's quadratic model, which is all that the terms engine sees of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.objectives import Objective, loss_at
from halfseen._parallel.blocks import rowwise, summed
from halfseen.inference import cluster_inflation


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
        slopes, roots = np.stack(by_margin), np.stack(objective.information_roots(list(point)))
        noise, unit = objective.weight_noise(), objective.margin_unit()
        if not objective.is_likelihood:
            count = np.count_nonzero(objective.weight)
            # The rows that the fit sets apart can be noisier than the rest.
            usual = np.median(point[:, :1001], axis=1, keepdims=True)
            squares, information = _noise_sums(point, usual, slopes, roots)
            noise = (squares / (information + 1e-300)).max()
            noise *= count / max(count - 1.5 * freedom, count / 5)
            noise = max(noise, 1e-5 * unit**2 * information[0, 0] / point.shape[1])
        if groups is not None:
            centred = slopes - slopes.mean(axis=1, keepdims=True)
            noise *= max(cluster_inflation(each, groups) for each in centred)
        return cls(point, loss, slopes / noise, roots / np.sqrt(noise), noise, unit)

    @rowwise
    def scores(self, margins: Array | float) -> Array:
        """Minus the quadratic model's gradient at these margins."""
        return self.roots * (self.roots * (self.point - margins)).sum(axis=0) - self.slopes

    def safe_share(self, objective: Objective, goal: Array, freedom: float) -> float:
        """The share of the way to the goal that the true loss allows; the model can overshoot."""
        # Dropping a useless term raises the loss a little, and rightly so.
        allowed, share = self.loss + self.noise * (2 + 0.25 * freedom), 1.0
        while share > 0.01:
            if loss_at(objective, self.point + share * (goal - self.point)) <= allowed:
                break
            share /= 2
        return share


@summed
def _noise_sums(point: Array, usual: Array, slopes: Array, roots: Array) -> Array:
    """The squared slopes and the information by margin: as they are, and weighted by distance."""
    weights = 1.0, np.square(point - usual)
    return np.array([[(by * each**2).sum(axis=1) for by in weights] for each in (slopes, roots)])
