"""Boosted trees of the effect itself."""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator
from halfseen._base.parameters import TRIAL
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen.learners.boosted import BoostedLearner
from halfseen.typing import Columns, Label, Seed
from halfseen.uplift.base import ModelPerArm
from halfseen.uplift.residuals import residuals_by_arm


@documented(TRIAL)
class UpliftBoost(ModelPerArm):
    """Gradient boosting of the CATE on the R-loss.

    A cross-fitted outcome regression is taken out first, so no tree is spent on who does well
    anyway.

    Attributes
    ----------
    n_estimators_ : list of int
        The trees kept for each treated arm; none means a constant effect.

    References
    ----------
    Nie and Wager (2021). Quasi-oracle estimation of heterogeneous treatment effects.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3, variation=2)
    >>> model = uplift.UpliftBoost().fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0], [-1, -1, 0]]) > 0
    array([ True, False])
    """

    _rows_for_one_split = 10_000
    _runs_in_blocks = True

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        learning_rate: float = 0.05,
        max_depth: int = 4,
        min_samples_leaf: int = 50,
        max_features: float | str = 1.0,
        max_bins: int = 64,
        subsample: float = 1.0,
        min_gain: float = 10.0,
        early_stopping: bool = True,
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.subsample = subsample
        self.min_gain = min_gain
        self.early_stopping = early_stopping
        self._keep_shared(control, pos_label, adjust_for, baseline, as_of, random_state, n_jobs)

    @property
    def n_estimators_(self) -> list[int]:
        return [len(model.trees) for model in self._models]

    def _fit(self, design: Design, trial: Trial) -> None:
        random = generator(self.random_state)
        learner, self._models = BoostedLearner(self, random), []
        for each in residuals_by_arm(design, trial, random):
            own, objective, groups = each.design, each.objective(), each.pair.groups
            del each  # its arrays would add a tenth to the peak memory
            self._models.append(learner.fit(own, objective, groups))

    def _predict(self, design: Design) -> Array:
        return np.column_stack([model.predict(design) for model in self._models])

    def _predict_arm(self, design: Design, place: int) -> Array:
        return self._models[place].predict(design)
