"""Mixing cross-fitted nuisance models by their held-out loss (short-stacking).

The rows choose a share or two, which tells a model as little of any one row as a mean does.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import cross_fit, shared_draws
from halfseen._causal.flexible import Fit, tree_margins
from halfseen._causal.trial import in_own_arm
from halfseen._engines.objectives import Objective
from halfseen._parallel.blocks import look_up

# The held-out loss is flat near its least, so finer steps would gain nothing.
_SHARES = np.linspace(0, 1, 11)
# A model on probation is fitted once, to at most so many rows of each arm.
_PROBE_ROWS = 10_000
# It must then save this many rows' worth of loss: about two standard errors.
_CLEAR_GAIN = 4.0


@dataclass(frozen=True)
class Mix:
    """Held-out predictions, and how many parameters' worth of error their curves and trees have.

    Lines do not count: their errors are noise, which two models do not share.
    """

    values: Any
    freedom: float = 0.0


@dataclass(frozen=True)
class Mixer:
    """``fit_predict(fit, training, held_out)`` gives each row's margin, or one for each arm."""

    objective: Objective
    arm: Array
    folds: Array
    fit_predict: Callable[[Fit, Array, Array], Array]
    _without_first_fold: dict[Fit, Array] = field(default_factory=dict)

    def alone(self, fit: Fit) -> Mix:
        return Mix(cross_fit(self.folds, partial(self.fit_predict, fit)))

    def mixed(self, current: Mix, fit: Fit, least: float = 0.0) -> Mix:
        """The mix with the best share of this model, if that saves over ``least`` of the loss."""
        is_seen, first = self.folds != 0, self._first(fit)
        other = first.copy()
        for fold in range(1, int(self.folds.max()) + 1):
            training, rows = np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)
            other[rows] = self.fit_predict(fit, training, rows)
        losses = _losses(self.objective, self.arm, current.values, other)
        if min(losses) >= losses[0] * (1 - least):
            return current
        share = _SHARES[np.argmin(losses)]
        roots = np.sqrt([current.freedom, self._optimism(first, other, np.flatnonzero(is_seen))])
        values = current.values + float(share) * (other - current.values)
        return Mix(values, float(roots @ [1 - share, share]) ** 2)

    def with_trees(self, current: Mix, seed: int) -> Mix:
        """Trees find interactions of three features or more, but a small study seldom shows any."""
        fit = partial(tree_margins, seed=seed)
        is_tried = len(self.arm) > _PROBE_ROWS or self.gains(current, fit)
        return self.mixed(current, fit) if is_tried else current

    def gains(self, current: Mix, fit: Fit, least: float = 0.0) -> bool:
        """Whether, on one fold, this model clearly saves more than this share of the loss."""
        draws = shared_draws(self.arm, None, np.random.default_rng(0))
        is_used = draws < look_up(_PROBE_ROWS / np.bincount(self.arm), self.arm)
        rows = np.flatnonzero(is_used & (self.folds == 0))
        training = np.flatnonzero(is_used & (self.folds != 0))
        other = self._first(fit)[rows] if is_used.all() else self.fit_predict(fit, training, rows)
        losses = _losses(self.objective.take(rows), self.arm[rows], current.values[rows], other)
        return min(losses) < losses[0] * (1 - max(least, _CLEAR_GAIN / len(rows)))

    def _first(self, fit: Fit) -> Array:
        """All rows' values from the fit without the first fold, which probation has often made."""
        if fit not in self._without_first_fold:
            training, everyone = np.flatnonzero(self.folds != 0), np.flatnonzero(self.folds >= 0)
            self._without_first_fold[fit] = self.fit_predict(fit, training, everyone)
        return self._without_first_fold[fit]

    def _optimism(self, seen: Array, held_out: Array, rows: Array) -> float:
        """Efron's degrees of freedom: the log-likelihood that rows gain from having been seen."""
        objective, ends = self.objective.take(rows), (seen[rows], held_out[rows])
        inside, outside = _losses(objective, self.arm[rows], *ends, shares=[0, 1])
        noise = objective.mean_weight() if objective.is_likelihood else 2 * outside / len(rows)
        return max(outside - inside, 0.0) / (noise or 1.0)


def _losses(
    objective: Objective, arm: Array, current: Array, other: Array, shares: Any = _SHARES
) -> list[float]:
    if current.ndim == 2:
        current, other = in_own_arm(current, arm), in_own_arm(other, arm)
    return [objective.terms([current + share * (other - current)])[0] for share in shares]
