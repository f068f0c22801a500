"""One model of the outcome for all arms, with the arm among its features."""

from __future__ import annotations

from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic, Squared
from halfseen._engines.trees.binning import can_bin
from halfseen.errors import InputError
from halfseen.learners import flexible_learner, models_from_state
from halfseen.learners.foreign_input import picks_columns
from halfseen.typing import Columns, EstimatorLike, Label, Seed
from halfseen.uplift.base import UpliftEstimator


@documented(TRIAL)
class SLearner(UpliftEstimator):
    """The S-learner: the change in one model's prediction when only the arm is changed.

    The learner must be able to let the arm interact with other features. It shrinks the effect like
    any other term, so weak differences come out too small. With the default learner, each arm's
    mean residual is added back, which keeps the average effect unbiased.

    Parameters
    ----------
    estimator
        A classifier or regressor. By default it is halfseen's Bayesian average over basis
        functions.

    References
    ----------
    Künzel, Sekhon, Bickel and Yu (2019). Metalearners for estimating heterogeneous treatment
    effects using machine learning.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3, variation=2)
    >>> model = uplift.SLearner().fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0], [-1, -1, 0]]) > 0
    array([ True, False])
    """

    _rows_for_one_split = 2000

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.estimator = estimator
        self._keep_shared(control, pos_label, adjust_for, baseline, as_of, random_state, n_jobs)

    def _fit(self, design: Design, trial: Trial) -> None:
        learner = flexible_learner(self.estimator, self.random_state)
        if self.estimator is not None and picks_columns(self.estimator):
            raise InputError(
                "This learner picks its columns itself, so it would never see the arm.",
                "Give the bare model; halfseen encodes text and gaps for it.",
            )
        if self.estimator is None and not can_bin(design):
            raise InputError(
                "A wide sparse matrix gets a linear model, in which the arm's effect cannot vary.",
                "Use TwoModel or AutoUplift, or give an estimator that finds interactions.",
            )
        weight = trial.share * trial.sizes[trial.arm]  # each arm then stands for everyone
        objective = (Logistic if trial.is_binary else Squared)(trial.outcome, weight)
        with_arm = self._with_arm(design, trial.arm)
        self._model: Any = learner.fit(with_arm, objective, trial.groups)
        self._level, self._offsets = 0.0, np.zeros(len(self.arms_))
        if self.estimator is None:
            residual = trial.outcome - self._model.predict(with_arm)
            means = trial.arm_means(residual)
            self._level, self._offsets = float(means[0]), means[1:] - means[0]

    def _predict(self, design: Design) -> Array:
        arms = (np.full(len(design), arm) for arm in range(1 + len(self.arms_)))
        outcomes = np.column_stack(
            [self._model.predict(self._with_arm(design, arm)) for arm in arms]
        )
        return outcomes[:, 1:] - outcomes[:, :1] + self._offsets

    def _control_outcome(self, design: Design) -> Array:
        return self._model.predict(self._with_arm(design, np.zeros(len(design)))) + self._level

    def _with_arm(self, design: Design, arm: Array) -> Design:
        return design.with_flags(arm[:, None] == 1 + np.arange(len(self.arms_)))

    def _state(self) -> State:
        own = {"model": self._model.state(), "level": self._level, "offsets": self._offsets}
        return super()._state() | own

    def _restore(self, state: State) -> None:
        super()._restore(state)
        layout = self._encoder.layout.with_flags(len(self.arms_))
        (self._model,) = models_from_state([state["model"]], layout, 1)
        self._level = float(state.get("level", 0.0))
        self._offsets = state.get("offsets", np.zeros(len(self.arms_))).reshape(len(self.arms_))
