"""One model of the outcome in each arm; the uplift is their difference."""

from __future__ import annotations

import numpy as np

from halfseen.arrays import Array, State
from halfseen.learners import models_from_state
from halfseen.linear.design import Design
from halfseen.trial.data import Trial
from halfseen.uplift.base import UpliftEstimator


class TwoModel(UpliftEstimator):
    """The treated arm's predicted outcome minus the control's.

    Each arm is weighted by its inverse propensities, so that its model stands for everyone.
    The parameters and attributes are those of :class:`~halfseen.uplift.base.UpliftEstimator`.
    """

    def _fit(self, design: Design, trial: Trial) -> None:
        learner = self._learner()
        objectives = map(trial.arm_objective, range(len(trial.arms)))
        self._models: list = [learner.fit(design, each, trial.groups) for each in objectives]

    def _predict(self, design: Design) -> Array:
        outcomes = np.column_stack([model.predict(design) for model in self._models])
        return outcomes[:, 1:] - outcomes[:, :1]

    def _state(self) -> State:
        return super()._state() | {"models": [model.state() for model in self._models]}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._models = models_from_state(state["models"], self._encoder.width, 1 + len(self.arms_))
