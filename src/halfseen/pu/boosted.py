"""Boosted trees of the class and the propensity, fitted together."""

from __future__ import annotations

import numpy as np

from halfseen._base.docstrings import documented
from halfseen._base.folds import generator
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.objectives import Labelling
from halfseen._engines.trees.boosting import boost
from halfseen._engines.trees.ensemble import Ensemble
from halfseen.learners.boosted import BoostedModel, boosting_plan
from halfseen.pu.base import ModelPair
from halfseen.pu.likelihood import bounded_prior, fit_labels
from halfseen.typing import Columns, Label, Seed


@documented(PU)
class BoostedSAR(ModelPair):
    """Gradient boosting of the SAR likelihood, starting from :class:`LinearSAR`'s fit.

    Each round adds a tree to the class's logit and one to the propensity's. Trees can fit the
    labels at any level of the propensity, so the prior still rests mostly on the linear start. Its
    interval is that fit's, stretched by as much as the trees move the prior.

    Attributes
    ----------
    n_estimators_ : int
        The rounds kept; none leaves the linear fit.

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.BoostedSAR(propensity_features=[2, 3]).fit(data.X, data.s)
    >>> print(f"{model.prior_:.2f}, truly {data.y.mean():.2f}")
    0.41, truly 0.38
    """

    _runs_in_blocks = True

    def __init__(
        self,
        propensity_features: Columns | None = None,
        *,
        n_estimators: int = 500,
        learning_rate: float = 0.1,
        max_depth: int = 4,
        min_samples_leaf: int = 20,
        max_features: float | str = 1.0,
        max_bins: int = 64,
        subsample: float = 1.0,
        min_gain: float = 6.0,
        early_stopping: bool = True,
        penalty: float | str = "auto",
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.propensity_features = propensity_features
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.subsample = subsample
        self.min_gain = min_gain
        self.early_stopping = early_stopping
        self.penalty = penalty
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    @property
    def n_estimators_(self) -> int:
        return len(self._class_model.trees)

    def _fit(self, design: Design, rows: Labelled) -> None:
        plan = *boosting_plan(self), generator(self.random_state)
        designs = design, self._propensity_design(design, self.propensity_features)
        linear = fit_labels(*designs, rows, self.penalty)
        margins = [model.margins(each) for model, each in zip(linear.models, designs, strict=True)]
        trees: list[Ensemble] = boost(
            designs, Labelling(rows.labelled, rows.weight), margins, rows.groups, *plan
        )
        self._class_model, self._propensity_model = map(BoostedModel, linear.models, trees)
        prior, start = float(np.average(self._positive(design), weights=rows.weight)), linear.prior
        shift = prior - start.estimate
        self.prior_estimate_ = bounded_prior(
            prior, start.low + min(shift, 0), start.high + max(shift, 0), rows
        )
