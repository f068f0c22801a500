"""PU learning with known propensities."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled, read_known_labelling
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic, PropensityWeightedLogistic
from halfseen.learners import Learner, LinearLearner, Model, make_learner
from halfseen.pu.base import ModelPair
from halfseen.typing import Columns, EstimatorLike, Label, Numbers, Seed, TableLike, VectorLike


@documented(PU)
class PropensityWeighted(ModelPair):
    """Minimises the propensity-weighted risk, for SAR labelling with known propensities.

    A labelled row counts as a positive of weight 1/e and a negative of weight 1 - 1/e. That is
    below zero, so a classifier that drops such weights is refused; a regressor is fitted to s/e.
    ``predict_propensity`` comes from a logistic model of the propensities given to ``fit``.

    Parameters
    ----------
    estimator
        A scikit-learn classifier or regressor; a linear model by default.

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.PropensityWeighted().fit(data.X, data.s, data.propensity)
    >>> print((model.predict(data.X) == data.y).mean().round(2))
    0.85
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("propensity", "sample_weight", "groups"), True
    )

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        penalty: float | str = "auto",
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.estimator = estimator
        self.penalty = penalty
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    @documented(PU)
    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        propensity: Numbers | None = None,
        *,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
    ) -> Self:
        """Learn the true class from the labels and their known propensities.

        Parameters
        ----------
        propensity
            The chance of a label for a positive: a number, or one a row. Unlabelled rows may lack
            one.

        Returns
        -------
        self
        """
        with self._fitting():
            rows = read_known_labelling(y, propensity, self.pos_label, sample_weight, groups, X=X)
            self._fit(self._learn_design(X, rows), rows)
        return self

    def _fit(self, design: Design, rows: Labelled) -> None:
        learner = make_learner(self.estimator, self.penalty, self.random_state)
        self._class_model = fit_weighted_risk(
            learner, design, rows.positive, rows.weight, rows.groups
        )
        is_known = ~np.isnan(rows.propensity)
        is_constant = np.ptp(rows.propensity[is_known]) == 0
        self._propensity_columns = [] if is_constant else list(range(self.n_features_in_))
        given = Logistic(
            np.nan_to_num(rows.propensity), rows.weight * is_known / rows.weight.mean()
        )
        columns = design if self._propensity_columns else design.of_features([])
        self._propensity_model = LinearLearner(1.0).fit(columns, given)
        self.prior_estimate_ = rows.counted_prior(self._class_model.predict(design))


def fit_weighted_risk(
    learner: Learner,
    design: Design,
    positive: Array,
    weight: Array,
    groups: Array | None,
    previous: Any = None,
) -> Model:
    """The class model with the least propensity-weighted log loss; ``positive`` is s / e."""
    objective = PropensityWeightedLogistic(positive, weight)
    # By chance s/e can average 1 or more, and then the loss falls without end as f goes to 1.
    most = 1 - 0.5 / len(design)
    if (mean := objective.mean_target()) > most:
        objective = replace(objective, target=objective.target * (most / mean))
    return learner.fit(design, objective, groups, previous)
