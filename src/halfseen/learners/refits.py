"""Several classifiers on one design, refitted again and again as their rows' weights change."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._data.design import Design
from halfseen._engines.linear.problem import Problem
from halfseen._engines.objectives import Logistic, sigmoid
from halfseen.learners.base import Learner
from halfseen.learners.linear import LinearLearner

_MOST_TRACKED_CELLS = 1_000_000
# Margins closer than this to the optimum are at it, as far as rounding lets one tell.
_EXACT = 1e-9
_RATE_TO_REFRESH = 0.15
_RATE_TO_GIVE_UP = 0.5


class Refits:
    """Refits each model with its learner, from where it was.

    Attributes
    ----------
    margins : (models, n) array
    error : float
        How far the margins may still be from those of the finished fits.
    """

    error = 0.0

    def __init__(
        self, learner: Learner, design: Design, groups: Array | None, start: list[Any]
    ) -> None:
        self._learner, self._design, self._groups, self._models = learner, design, groups, start

    def refit(self, weight: Array, positive_weight: Array) -> None:
        """Fit anew. Both arrays are (models, n): a row's weight, and the part that is positive."""
        self.margins: Array = np.empty(0)  # frees the old ones
        targets = (
            part / np.maximum(whole, TINY)
            for part, whole in zip(positive_weight, weight, strict=True)
        )
        self._models = [
            self._learner.fit(self._design, Logistic(target, row_weight), self._groups, previous)
            for target, row_weight, previous in zip(targets, weight, self._models, strict=True)
        ]
        self.margins = np.empty(weight.shape)
        for margins, model in zip(self.margins, self._models, strict=True):
            margins[:] = model.margins(self._design)

    def refine(self) -> None:
        """Make ``error`` smaller."""

    def models(self) -> list[Any]:
        return self._models


class TrackedRefits(Refits):
    """Follows linear fits through changes of a row or two, on a design that fits in cache.

    There the cost of a fit is the number of NumPy calls. So all models take their Newton steps
    in the same calls, with curvature kept from earlier rounds, and only as many as the caller
    asks for. Where those steps do not close in quickly, the solver takes over.
    """

    _parameters: Array | None = None

    @staticmethod
    def suits(learner: Learner, design: Design) -> bool:
        is_small = len(design) * design.width <= _MOST_TRACKED_CELLS
        return (
            isinstance(learner, LinearLearner)
            and is_small
            and design.layout.n_exact == design.width
        )

    def refit(self, weight: Array, positive_weight: Array) -> None:
        self._weight, self._positive_weight = weight, positive_weight
        if self._parameters is None:
            self._columns = np.array(
                [self._design.margins(e) for e in np.eye(1 + self._design.width)]
            )
            self._solve()
            return
        self._last_step = self._step()
        self.refine()

    def refine(self) -> None:
        step = self._step()
        rate = step / max(self._last_step, _EXACT)
        self._last_step, self.error = step, 0.0 if step < _EXACT else 4 * step * max(rate, 0.02)
        if rate > _RATE_TO_GIVE_UP and self.error:
            self._solve()
        elif rate > _RATE_TO_REFRESH and self.error:
            self._refresh()

    def models(self) -> list[Any]:
        while self.error:
            self.refine()
        assert self._parameters is not None
        pairs = zip(self._models, self._parameters.copy(), strict=True)
        return [replace(model, parameters=parameters, inverse=None) for model, parameters in pairs]

    def _step(self) -> float:
        """One Newton step for every model; returns the largest change of a margin."""
        residual = sigmoid(self.margins)
        residual *= self._weight
        residual -= self._positive_weight
        # Stacked matrix-vector products: BLAS multiplies matrices this thin much more slowly.
        gradient = (self._columns @ residual[:, :, None])[
            :, :, 0
        ] + self._penalty * self._parameters
        self._parameters = self._parameters - (self._inverses @ gradient[:, :, None])[:, :, 0]
        change, self.margins = self.margins, (self._parameters[:, None] @ self._columns)[:, 0]
        change -= self.margins
        return float(np.abs(change, out=change).max())

    def _solve(self) -> None:
        super().refit(self._weight, self._positive_weight)
        self._parameters = np.array([model.parameters for model in self._models])
        self._penalty = np.array([model.penalty for model in self._models])
        self.error = 0.0
        self._refresh()

    def _refresh(self) -> None:
        assert self._parameters is not None
        identity, inverses = np.eye(len(self._columns)), []
        for weight, parameters, penalty in zip(
            self._weight, self._parameters, self._penalty, strict=True
        ):
            problem = Problem([self._design], Logistic(weight, weight))  # curvature needs no target
            inverses.append(problem.curvature(parameters).inverse(penalty).times(identity))
        self._inverses = np.array(inverses)
