"""The unbiased risk, with its estimate for the negatives kept from going below zero."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen.learners import flexible_learner, make_learner
from halfseen.pu.label_frequency import held_out_chances
from halfseen.pu.scar import SCAREstimator
from halfseen.pu.weighted import fit_weighted_risk
from halfseen.typing import Columns, EstimatorLike, Label, Seed

# They find the discount to within 4%, between 1 and a least one that is as good as none.
_HALVINGS = 8
_LEAST_DISCOUNT = 1e-4


@documented(PU)
class NonNegativePU(SCAREstimator):
    """nnPU: minimises the non-negative estimate of the log loss, under SCAR.

    That is the positives' loss plus max(0, the negatives'). Where the second would be below zero,
    the minimum lies at the discount of it that brings it to zero, which bisection finds.

    Parameters
    ----------
    estimator
        A classifier that honours negative weights, or a regressor; a linear model by default.

    Attributes
    ----------
    discount_ : float
        The weight of the negatives' loss; 1 where no correction was needed.

    References
    ----------
    Kiryo, Niu, du Plessis and Sugiyama (2017). Positive-unlabeled learning with non-negative risk
    estimator.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4, n_propensity_features=0)
    >>> model = pu.NonNegativePU(prior=0.4).fit(data.X, data.s)
    >>> print((model.predict(data.X) == data.y).mean().round(2))
    0.84
    """

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        prior: float | str = "auto",
        case_control: bool = False,
        penalty: float | str = "auto",
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.estimator = estimator
        self.prior = prior
        self.case_control = case_control
        self.penalty = penalty
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    def _fit(self, design: Design, rows: Labelled) -> None:
        learner = make_learner(self.estimator, self.penalty, self.random_state)
        scorer = flexible_learner(self.estimator, self.random_state)
        self._settle(
            design, rows, partial(held_out_chances, scorer, design, rows, self.random_state)
        )
        positive = rows.labelled / self.label_frequency_

        def fit(discount: float, previous: Any = None) -> tuple[Any, bool]:
            total = positive + discount * (1 - positive)
            model = fit_weighted_risk(
                learner, design, positive / total, rows.weight * total, rows.groups, previous
            )
            losses = np.logaddexp(0, model.margins(design))
            return model, bool((rows.weight * (1 - positive)) @ losses >= 0)

        # Later fits keep this one's penalty: the discounted loss would choose far too little.
        model, is_valid = fit(1.0)
        first = model
        low, high = 1.0 if is_valid else _LEAST_DISCOUNT, 1.0
        for _ in range(0 if is_valid else _HALVINGS):
            tried, is_valid = fit(middle := (low * high) ** 0.5, first)
            model = tried if is_valid or low == _LEAST_DISCOUNT else model
            low, high = (middle, high) if is_valid else (low, middle)
        self._models, self.discount_ = [model], high if low == _LEAST_DISCOUNT else low

    def _positive(self, design: Design) -> Array:
        return self._models[0].predict(design)

    def _state(self) -> State:
        return super()._state() | {"discount": self.discount_}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.discount_ = float(state["discount"])
