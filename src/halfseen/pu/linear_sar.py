"""Logistic models of the class and the propensity, fitted together."""

from __future__ import annotations

from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen.pu.base import ModelPair
from halfseen.pu.likelihood import fit_labels
from halfseen.typing import Columns, Label, Seed


@documented(PU)
class LinearSAR(ModelPair):
    """Logistic models of the class and the propensity under SAR, by maximum likelihood.

    It reaches the optimum of :class:`SAREM` in a few steps.

    It assumes that the class is logistic in the features, and the propensity in the propensity
    features. The split of P(s=1|x) into the two, and so the prior, rests on that form.

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.LinearSAR(propensity_features=[2, 3]).fit(data.X, data.s)
    >>> print(f"{model.prior_:.2f}, truly {data.y.mean():.2f}")
    0.41, truly 0.38
    """

    _runs_in_blocks = True

    def __init__(
        self,
        propensity_features: Columns | None = None,
        *,
        penalty: float | str = "auto",
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.propensity_features = propensity_features
        self.penalty = penalty
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    def _fit(self, design: Design, rows: Labelled) -> None:
        columns = self._propensity_design(design, self.propensity_features)
        fit = fit_labels(design, columns, rows, self.penalty)
        (self._class_model, self._propensity_model), self.prior_estimate_ = fit.models, fit.prior
