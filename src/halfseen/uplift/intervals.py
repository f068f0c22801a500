"""Each person's interval: a model's own, widened where an arm has met too few events."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.folds import sampled
from halfseen._base.parameters import COMMON
from halfseen._causal.tails import PLAUSIBLY_UNSEEN, pooling, unseen_variance
from halfseen._causal.trial import Contrast, Trial
from halfseen._data.design import Design
from halfseen._parallel.dispatch import columns_of, row_by_row
from halfseen.inference import critical_value
from halfseen.typing import TableLike
from halfseen.uplift.base import UpliftEstimator

# From so many events on, the usual rule trusts a normal interval for an arm's rate.
_ENOUGH_EVENTS = 10


class IntervalEstimator(UpliftEstimator):
    """An uplift estimator that gives an interval for each row."""

    _widening: Array  # (treated arms, 2); see :func:`widening_of`

    @documented(COMMON)
    def predict_interval(self, X: TableLike, level: float = 0.95) -> tuple[Array, Array]:
        """A confidence interval for each row's CATE.

        It is for the mean effect among people with these features, not for one person's outcome. It
        allows for noise and for shrinkage, and covers at about ``level`` on average over people. A
        subgroup too small for the model to find is covered less often.

        Returns
        -------
        low, high : array
            Each is shaped like ``predict``.
        """
        check_is_fitted(self)
        self._check_saved_intervals()
        ends, n_arms = self._interval(X, level), len(self.arms_)
        lower, upper = (0, 1) if n_arms == 1 else (slice(0, n_arms), slice(n_arms, None))
        return columns_of(ends, lower), columns_of(ends, upper)

    @row_by_row
    def _interval(self, X: Any, level: float) -> Array:
        with self._reading(X) as design:
            lowest, highest, reach = self._centres_and_reach(design, level)
        factor, error = self._widening.T
        reach = np.hypot(factor * reach, critical_value(level) * error)
        return self._possible(np.hstack([lowest - reach, highest + reach]))

    def _check_saved_intervals(self) -> None:
        """Refuse, or warn, where an earlier version's file lacks what the intervals need."""
        raise NotImplementedError

    def _centres_and_reach(self, design: Design, level: float) -> tuple[Array, Array, Array]:
        """The lowest and highest estimates, and how far noise reaches: (n, treated arms) each."""
        raise NotImplementedError

    def _note_outcomes(self, trial: Trial) -> None:
        super()._note_outcomes(trial)
        self._widening = np.array([widening_of(trial.contrast(a)) for a in trial.treated_arms])

    def _state(self) -> State:
        return super()._state() | {"widening": self._widening}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        none = np.tile([1.0, 0.0], (len(self.arms_), 1))
        self._widening = state.get("widening", none).astype(float).reshape(none.shape)
        if not (self._widening >= none).all():
            raise ValueError("a variance is impossible")


def widening_of(contrast: Contrast) -> tuple[float, float]:
    """A model measures its noise by the events that it met, so an arm without any looks certain.

    Returns the factor by which pooling the arms' noise multiplies an error, and the further error
    from the few events that an arm may have missed.
    """
    pair, errors = contrast.pair, contrast.weighted_residual
    seen, pooled = float(errors @ errors), pooling(pair.outcome, contrast.residual, pair.arm)
    factor = np.sqrt(1 + unseen_variance(errors, pooled) / seen) if seen else 1.0
    distance = pair.outcome - np.median(sampled(pair.outcome))
    events, size = pair.arm_totals(1.0 * (distance != 0)), 1.0
    if pair.is_binary:
        events = np.minimum(events, np.bincount(pair.arm) - events)
    else:
        size = np.sqrt(float(distance @ distance) / max(events.sum(), 1))
    missed = PLAUSIBLY_UNSEEN * (1 - events / _ENOUGH_EVENTS).clip(0)
    return float(factor), float(size * np.sqrt(missed @ pair.arm_totals(pair.share**2) ** 2))
