"""Mixing cross-fitted nuisance models by their held-out loss (short-stacking).

The rows choose a share or two, which tells a model as little of any one row as a mean does.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from halfseen.arrays import Array
from halfseen.blocks import look_up
from halfseen.folds import cross_fit, shared_draws
from halfseen.objectives import Objective
from halfseen.trial.data import in_own_arm
from halfseen.trial.flexible import Fit, tree_margins

# The held-out loss is flat near its least, so finer steps would gain nothing.
_SHARES = np.linspace(0, 1, 11)
# A model on probation is fitted once, to at most so many rows of each arm.
_PROBE_ROWS = 10_000
# It must then save this many rows' worth of loss: about two standard errors.
_CLEAR_GAIN = 4.0


@dataclass(frozen=True)
class Mixer:
    """``fit_predict(fit, training, held_out)`` gives each row's margin, or one for each arm."""

    objective: Objective
    arm: Array
    folds: Array
    fit_predict: Callable[[Fit, Array, Array], Array]

    def alone(self, fit: Fit) -> Array:
        return cross_fit(self.folds, partial(self.fit_predict, fit))

    def mixed(self, current: Array, fit: Fit) -> Array:
        """The held-out predictions so far, with the best share of this model's."""
        other = self.alone(fit)
        losses = _losses(self.objective, self.arm, current, other)
        return current + float(_SHARES[np.argmin(losses)]) * (other - current)

    def with_trees(self, current: Array, seed: int) -> Array:
        """Trees find interactions of three features or more, but a small study seldom shows any."""
        fit = partial(tree_margins, seed=seed)
        is_tried = len(self.arm) > _PROBE_ROWS or self.gains(current, fit)
        return self.mixed(current, fit) if is_tried else current

    def gains(self, current: Array, fit: Fit, least: float = 0.0) -> bool:
        """Whether, on one fold, this model clearly saves more than this share of the loss."""
        draws = shared_draws(self.arm, None, np.random.default_rng(0))
        is_used = draws < look_up(_PROBE_ROWS / np.bincount(self.arm), self.arm)
        rows = np.flatnonzero(is_used & (self.folds == 0))
        other = self.fit_predict(fit, np.flatnonzero(is_used & (self.folds != 0)), rows)
        losses = _losses(self.objective.take(rows), self.arm[rows], current[rows], other)
        return min(losses) < losses[0] * (1 - max(least, _CLEAR_GAIN / len(rows)))


def _losses(objective: Objective, arm: Array, current: Array, other: Array) -> list[float]:
    if current.ndim == 2:
        current, other = in_own_arm(current, arm), in_own_arm(other, arm)
    return [objective.terms([current + share * (other - current)])[0] for share in _SHARES]
