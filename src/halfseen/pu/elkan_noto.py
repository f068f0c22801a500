"""The chance of a label, divided by the label frequency."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.optimize import brentq

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic
from halfseen.learners import flexible_learner
from halfseen.pu.label_frequency import held_out_chances
from halfseen.pu.scar import SCAREstimator
from halfseen.typing import Columns, EstimatorLike, Label, Seed


@documented(PU)
class ElkanNoto(SCAREstimator):
    """Elkan and Noto's method under SCAR: a classifier of the labels, over the label frequency.

    P(y=1 | x) is P(s=1 | x) / c, capped at 1. Their own estimate of c, ``prior="elkan-noto"``,
    holds only where the classes do not overlap, so it is not the default.

    Parameters
    ----------
    estimator
        The classifier of the labels. By default it is halfseen's Bayesian average over basis
        functions.

    References
    ----------
    Elkan and Noto (2008). Learning classifiers from only positive and unlabeled data.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4, n_propensity_features=0, label_rate=0.5)
    >>> round(float(pu.ElkanNoto().fit(data.X, data.s).label_frequency_), 2)
    0.46
    """

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        prior: float | str = "auto",
        case_control: bool = False,
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.estimator = estimator
        self.prior = prior
        self.case_control = case_control
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    def _fit(self, design: Design, rows: Labelled) -> None:
        learner = flexible_learner(self.estimator, self.random_state)
        self._settle(
            design, rows, partial(held_out_chances, learner, design, rows, self.random_state)
        )
        self._models = [learner.fit(design, Logistic(rows.labelled, rows.weight), rows.groups)]
        self._divisor = frequency = self.label_frequency_
        if self.estimator is None and self.prior in ("auto", "likelihood"):
            # The cap cuts off the noise above c and not that below, which would lose positives.
            chance, prior = self._models[0].predict(design), self.label_rate_ / frequency

            def excess(divisor: float) -> float:
                return np.average((chance / divisor).clip(max=1), weights=rows.weight) - prior

            if excess(frequency) < 0 < excess(frequency / 2):
                self._divisor = brentq(excess, frequency / 2, frequency)

    def _positive(self, design: Design) -> Array:
        return (self._models[0].predict(design) / self._divisor).clip(max=1)

    def _state(self) -> State:
        return super()._state() | {"divisor": self._divisor}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._divisor = float(state.get("divisor", self.label_frequency_))
        if not 0 < self._divisor <= 1:
            raise ValueError("the divisor is no probability")
