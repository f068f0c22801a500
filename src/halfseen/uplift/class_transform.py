"""Uplift from a single classifier, by flipping the control arm's outcomes."""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic, Objective, Squared
from halfseen.learners import Learner
from halfseen.uplift.base import ModelPerArm


@documented(TRIAL)
class ClassTransform(ModelPerArm):
    """The class transformation: one classifier learns the uplift from a relabelled outcome.

    With z = 1 for treated successes and control failures, and the two arms weighted to equal
    totals, the uplift is ``2 * P(z=1|x) - 1``. Each treated arm is paired with the control. A
    continuous outcome is centred, doubled and negated in the control arm, and then regressed.

    References
    ----------
    Jaskowski and Jaroszewicz (2012). Uplift modeling for clinical trial data.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.ClassTransform().fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0], [-1, -1, 0]]).round(2)
    array([0.14, 0.  ])
    """

    _runs_in_blocks = True

    def _fit(self, design: Design, trial: Trial) -> None:
        learner = self._learner(balances=True)
        objectives = (transformed_objective(trial, arm) for arm in trial.treated_arms)
        self._models = [learner.fit(design, each, trial.groups) for each in objectives]

    def _predict(self, design: Design) -> Array:
        means = np.column_stack([model.predict(design) for model in self._models])
        return means if self.pos_label_ is None else 2 * means - 1

    def _outcome_learner(self) -> Learner:
        return self._learner()

    def _fits_any_amount(self, design: Design, trial: Trial) -> bool:
        return not trial.is_binary


def transformed_objective(trial: Trial, arm: int) -> Objective:
    """The loss of a model of z, with this arm and the control weighted to equal totals."""
    treated = trial.arm == arm
    weight = trial.share * ((trial.sizes[0] + trial.sizes[arm]) / 2)
    if len(trial.arms) > 2:
        weight *= treated | (trial.arm == 0)
    if trial.is_binary:
        return Logistic((treated == (trial.outcome > 0)).astype(float), weight)
    centred = trial.outcome - np.average(trial.outcome, weights=weight)
    return Squared(np.where(treated, 2, -2) * centred, weight)
