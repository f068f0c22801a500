"""The R-loss of one arm against the control, by which held-out effects are weighed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import nnls

from halfseen._base.arrays import TINY, Array
from halfseen._base.folds import less_fold_means, sampled
from halfseen._causal.score import Score
from halfseen._causal.trial import Trial
from halfseen._causal.units import Units
from halfseen._engines.objectives import Squared
from halfseen._engines.stacking import posterior_weights, squared_losses
from halfseen.inference import Estimate, cluster_inflation, effective_size

# Added to each row's relative variance, so that no kind of row is left with too little say.
_VARIANCE_FLOOR = 0.3


@dataclass(frozen=True)
class Judge:
    """``errors`` is each row's weight in the ``loss`` times the noise in its target."""

    pair: Trial
    folds: Array
    arm_residual: Array
    loss: Squared
    errors: Array

    @classmethod
    def of(cls, pair: Trial, expected: Array, folds: Array) -> Judge:
        """``expected`` (2, n) is each row's held-out outcome without treatment and with it."""
        chance = pair.chance(1)
        baseline, arm_residual = (
            expected[0] + chance * (expected[1] - expected[0]),
            pair.arm - chance,
        )
        noise = pair.outcome - np.where(pair.arm, expected[1], expected[0])
        weight = pair.weight * arm_residual**2 * _trust(pair, expected, noise)
        loss = Squared((pair.outcome - baseline) / arm_residual, weight / weight.mean())
        return cls(pair, folds, arm_residual, loss, loss.weight * noise / arm_residual)

    @cached_property
    def target(self) -> Array:
        return self.centred(self.loss.target)

    def centred(self, effect: Array) -> Array:
        """Each fold's level is taken out, since it errs the opposite way from the fold's rows."""
        return less_fold_means(effect, self.loss.weight, self.folds)

    def variance(self, errors: Array, by: Array | float = 1.0) -> float:
        """That of weighted errors for a weight of 1, with the rows counted ``by`` this."""
        plain = (by * errors**2).sum() / ((by * self.loss.weight).sum() + TINY)
        return float(plain * cluster_inflation(errors, self.pair.groups)) + 1e-12

    def precision(self, effects: Array) -> Array:
        """Of each row's target. The noise is at least what it is where these effects disagree."""
        variances = (self.variance(self.errors, by) for by in (1.0, effects.var(axis=0)))
        return self.loss.weight / max(variances)

    def weights(self, centred: Array, precision: Array, prior: Any) -> Array:
        return posterior_weights(squared_losses(centred, self.target, precision), prior)

    def gain(self, centred: Array, unit: float) -> Estimate:
        """How much lower the squared error is than that of a constant."""
        weight = self.loss.weight
        saved, share = centred * (2 * self.target - centred), weight / weight.sum()
        units = Units(share, self.pair.groups)
        score = Score(saved, share, units, effective_size(weight), instability=1.0)
        return score.estimate().times(unit * unit)

    def paired_errors(self) -> tuple[Array, Array]:
        """The baseline's and the effect's weighted distances from their means, and their noise."""
        pair, loss, chance = self.pair, self.loss, self.pair.chance(1)
        # The arms' shares stand in for the arm, so both weights have the same mean given x.
        weight = loss.weight * chance * (1 - chance) / self.arm_residual**2
        baseline = pair.outcome - pair.arm * loss.mean_target()
        baseline = baseline - np.average(baseline, weights=weight)
        errors = np.stack([weight * baseline, loss.weight * (loss.target - loss.mean_target())])
        noise = self.errors / loss.weight * self.arm_residual * weight, self.errors
        return errors, np.array(list(map(self.variance, noise)))


def _trust(pair: Trial, expected: Array, noise: Array) -> Array | float:
    """How much each row's outcome can be trusted, where its variance follows its mean."""
    if pair.outcome.min() < 0:
        return 1.0
    # The rarer arm's noise is the one that counts.
    mean = (expected[1] + pair.chance(1) * (expected[0] - expected[1])).clip(0)
    if pair.is_binary:
        variance = mean * (1 - mean)
    else:
        powers = np.vander(mean, 3)
        variance = powers @ nnls(sampled(powers), sampled(noise) ** 2)[0]
    return 1 / (variance / (variance.mean() + TINY) + _VARIANCE_FLOOR)
