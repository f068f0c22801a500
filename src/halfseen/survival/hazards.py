"""Proportional hazards with lines and terms. With no features, this is Kaplan and Meier's curve."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from halfseen._base.arrays import TINY, Array, Rows
from halfseen._causal.flexible import can_bend
from halfseen._data.design import Design
from halfseen._engines.objectives import Poisson
from halfseen.learners import LinearLearner
from halfseen.learners.terms import TermsLearner

_FEWEST_EVENTS = 10  # with fewer, the features are left out of the hazard
_ROUNDS = 4  # of fitting the baseline and the risks by turns
# Terms cost far more than lines, and a second fit is enough to follow the baseline's change.
_ROUNDS_WITH_TERMS = (1, 3)
# Fewer events cannot show a curve.
_FEWEST_TO_BEND = 30
# One row with an outlying feature must not take over every risk set that it is in.
_LARGEST_LOG_RISK = 6.0


@dataclass(frozen=True)
class _Events(Poisson):
    """Minus the log-likelihood of events whose expected number is exposure * exp(margin)."""

    exposure: Array

    is_likelihood = True

    def intercepts(self) -> list[float]:
        return [float(np.log((self.weight @ self.target) / (self.weight @ self.exposure)))]

    def take(self, rows: Rows) -> Self:
        return replace(super().take(rows), exposure=self.exposure[rows])

    def _mean(self, margin: Array) -> Array:
        return self.exposure * np.exp(np.minimum(margin, 30))


@dataclass(frozen=True)
class Hazard:
    """A row's chance of getting through the first k times is ``exp(-risk * cumulative[k])``.

    Attributes
    ----------
    cumulative : (times + 1,) array, starting at 0
    risk : (n,) array
    """

    cumulative: Array
    risk: Array


def fit_hazard(
    happened: Array,
    n_at_risk: Array,
    n_times: int,
    weight: Array,
    design: Design | None,
    groups: Array | None,
) -> Hazard:
    """Each row is at risk at the first ``n_at_risk`` times, and may have its event at the last.

    Cox's fit is found by turns: the baseline given the risks (Breslow), and a Poisson model of
    the events given the baseline. Terms add the curves, steps and pairs that its lines miss.
    """
    events = np.bincount(n_at_risk, weight * happened, n_times + 1)[1:]

    def at_risk(per_row: Array) -> Array:
        totals = np.bincount(n_at_risk, per_row, n_times + 1)[:0:-1].cumsum()[::-1]
        return np.maximum(totals, TINY)

    def given(risk: Array, offset: Array) -> _Events:
        exposure = np.append(0, np.cumsum(events / at_risk(weight * risk)))[n_at_risk]
        return _Events(happened.astype(float), weight, exposure * _risk(offset))

    count, model = np.count_nonzero(weight * happened), None
    lines, curves = np.zeros((2, len(weight)))
    if design is not None and count >= _FEWEST_EVENTS:
        for done in range(1, _ROUNDS + 1):
            objective = given(_risk(lines + curves), curves)
            model = LinearLearner(warm_tolerance=1e-6).fit(design, objective, groups, model)
            lines = model.margins(design)
            if done in _ROUNDS_WITH_TERMS and count >= _FEWEST_TO_BEND and can_bend(design):
                objective = given(_risk(lines + curves), lines)
                curves = TermsLearner(0).fit(design, objective, groups).margins(design)
    risk = _risk(lines + curves)
    everyone = at_risk(weight)
    steps = -np.log1p(-np.minimum(events / everyone, 1 - 1e-12))
    return Hazard(np.append(0, np.cumsum(steps * everyone / at_risk(weight * risk))), risk)


def _risk(margin: Array) -> Array:
    return np.exp((margin - np.median(margin)).clip(-_LARGEST_LOG_RISK, _LARGEST_LOG_RISK))
