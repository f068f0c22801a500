"""One model of the outcome in each arm; the uplift is their difference."""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen.learners import Learner
from halfseen.uplift.base import ModelPerArm


@documented(TRIAL)
class TwoModel(ModelPerArm):
    """The T-learner: the treated arm's predicted outcome minus the control's.

    Each arm is weighted by its inverse propensities, so that its model stands for everyone.

    References
    ----------
    Künzel, Sekhon, Bickel and Yu (2019). Metalearners for estimating heterogeneous treatment
    effects using machine learning.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0], [-1, -1, 0]]).round(2)
    array([ 0.15, -0.06])
    """

    _n_control_models = 1
    _runs_in_blocks = True

    def _fit(self, design: Design, trial: Trial) -> None:
        learner = self._learner()
        objectives = map(trial.arm_objective, range(len(trial.arms)))
        self._models = [learner.fit(design, each, trial.groups) for each in objectives]

    def _predict(self, design: Design) -> Array:
        outcomes = np.column_stack([model.predict(design) for model in self._models])
        return outcomes[:, 1:] - outcomes[:, :1]

    def _control_outcome(self, design: Design) -> Array:
        return self._models[0].predict(design)

    def _outcome_learner(self) -> Learner:
        return self._learner()
