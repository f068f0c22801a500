"""Logistic models of the class and the propensity, fitted together."""

from __future__ import annotations

from typing import Any

from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen.pu.base import ModelPair
from halfseen.pu.likelihood import fit_labels


class LinearSAR(ModelPair):
    """Maximises the likelihood of the labels directly: SAR-EM's optimum, in a few steps.

    It assumes that the class is logistic in the features, and the propensity in the propensity
    features. The split of P(s=1|x) into the two, and so the prior, rests on that form.

    Parameters
    ----------
    propensity_features : names or positions, optional
        The features on which labelling depends. With none, the propensity is a constant.

    The other parameters and the attributes are those of :class:`~halfseen.pu.base.PUEstimator`.
    """

    _runs_in_blocks = True

    def __init__(
        self,
        propensity_features: Any = None,
        *,
        penalty: float | str = "auto",
        pos_label: Any = None,
        baseline: Any = None,
        as_of: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.propensity_features = propensity_features
        self.penalty = penalty
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    def _fit(self, design: Design, rows: Labelled) -> None:
        columns = self._propensity_design(design, self.propensity_features)
        fit = fit_labels(design, columns, rows, self.penalty)
        (self._class_model, self._propensity_model), self.prior_estimate_ = fit.models, fit.prior
