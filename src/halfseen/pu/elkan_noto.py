"""The chance of a label, divided by the label frequency."""

from __future__ import annotations

from functools import partial
from typing import Any

from halfseen._base.arrays import Array
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic
from halfseen.learners import flexible_learner
from halfseen.pu.label_frequency import held_out_chances
from halfseen.pu.scar import SCAREstimator


class ElkanNoto(SCAREstimator):
    """P(y=1|x) = P(s=1|x) / c, capped at 1 (Elkan and Noto 2008).

    Their own estimate of c, ``prior="elkan-noto"``, holds only where the classes do not overlap,
    so it is not the default.

    Parameters
    ----------
    estimator : classifier, optional
        The model of the labels; halfseen's terms engine by default.

    The others are those of :class:`~halfseen.pu.scar.SCAREstimator`.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        prior: float | str = "auto",
        case_control: bool = False,
        pos_label: Any = None,
        baseline: Any = None,
        as_of: Any = None,
        random_state: Any = 0,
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

    def _positive(self, design: Design) -> Array:
        return (self._models[0].predict(design) / self.label_frequency_).clip(max=1)
