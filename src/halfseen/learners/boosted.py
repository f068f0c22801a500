"""Our tree engine as a base learner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_flag
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator
from halfseen._base.parameters import TREES
from halfseen._data.design import Design
from halfseen._engines.objectives import Objective
from halfseen._engines.trees.boosting import Schedule, boost, refit_leaves
from halfseen._engines.trees.ensemble import Ensemble
from halfseen._engines.trees.growing import Shape
from halfseen._parallel.blocks import constant_like
from halfseen.learners.linear import LinearLearner, LinearModel, rows_in_use

# After so many refits the trees are kept and only their leaves move, or EM would never settle.
_REFITS_WITH_NEW_TREES = 15


@documented(TREES)
class Boosting(BaseEstimator):
    """Gradient-boosted trees, to be given as the ``estimator`` of a halfseen model.

    It takes text, missing values, soft labels and signed weights, and goes into model files.

    Parameters
    ----------
    linear_start : bool
        Whether the trees start from the linear engine's fit rather than from a constant.

    Examples
    --------
    >>> from halfseen import datasets, learners, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel(learners.Boosting(100, max_depth=2))
    >>> model.fit(trial.X, trial.y, trial.treatment).predict([[1, 1, 0], [-1, -1, 0]]) > 0
    array([ True, False])
    """

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        learning_rate: float = 0.1,
        max_depth: int = 4,
        min_samples_leaf: int = 20,
        max_features: float | str = 1.0,
        max_bins: int = 64,
        subsample: float = 1.0,
        min_gain: float = 0.0,
        early_stopping: bool = True,
        linear_start: bool = False,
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
        self.linear_start = linear_start


def boosting_plan(settings: Any) -> tuple[Shape, Schedule]:
    """The checked settings of anything that has the parameters of :class:`Boosting`."""
    s = settings
    require_flag("early_stopping", s.early_stopping)
    return (
        Shape(s.max_depth, s.min_samples_leaf, s.max_features, s.max_bins, s.min_gain),
        Schedule(s.n_estimators, s.learning_rate, s.subsample, bool(s.early_stopping)),
    )


@dataclass(frozen=True)
class BoostedModel:
    """Trees added to the margin of a linear model, which may be a constant."""

    start: LinearModel
    trees: Ensemble
    n_refits: int = 0

    def margins(self, design: Design) -> Array:
        parameters = self.start.parameters
        return self.trees.total(design) + (
            self.start.margins(design) if parameters[1:].any() else parameters[0]
        )

    def predict(self, design: Design) -> Array:
        return self.start.link.mean(self.margins(design))

    def state(self) -> State:
        return self.start.state() | {"trees": self.trees.state()}


class BoostedLearner:
    def __init__(self, settings: Any, random_state: Any, is_linear_start: bool = False) -> None:
        self._shape, self._schedule = boosting_plan(settings)
        self._is_linear_start = is_linear_start
        self._seed = int(generator(random_state).integers(2**63))

    def fit(
        self,
        design: Design,
        objective: Objective,
        groups: Array | None = None,
        previous: Any = None,
    ) -> BoostedModel:
        if self._is_linear_start:
            start = LinearLearner().fit(design, objective, groups, previous and previous.start)
        else:
            parameters = np.append(objective.intercepts(), np.zeros(design.width))
            start = LinearModel(parameters, 0 * parameters, objective.link)
        if (rows := rows_in_use(objective)) is not None:
            design, objective = design.without_frame().take(rows), objective.take(rows)
            groups = None if groups is None else groups[rows]
        margin = constant_like(objective.target, start.parameters[0])
        if self._is_linear_start:
            margin = start.margins(design)
        n_refits = 0 if previous is None else previous.n_refits + 1
        if n_refits > _REFITS_WITH_NEW_TREES:
            trees = refit_leaves(
                previous.trees, design, objective, margin.copy(), self._schedule.learning_rate
            )
        else:
            plan = self._shape, self._schedule, np.random.default_rng(self._seed)
            (trees,) = boost([design], objective, [margin], groups, *plan)
        return BoostedModel(start, trees, n_refits)
