"""Outcomes with the baseline taken out, from which the tree models learn the effect alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import shared_draws, spread_rows
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic, Squared
from halfseen._engines.trees.binning import learn_bins
from halfseen._engines.trees.boosting import require_storable
from halfseen._engines.trees.forest import ArmTerms
from halfseen._parallel.blocks import rowwise
from halfseen.learners.boosted import BoostedLearner, Boosting

_BASELINE = Boosting(60, learning_rate=0.3, min_samples_leaf=30, min_gain=4)
_ROWS_FOR_TWO_FOLDS = 10_000
# The baseline only takes noise away, so more rows than this would hardly improve the effects.
_MOST_BASELINE_ROWS = 100_000


@dataclass(frozen=True)
class Residuals:
    """One treated arm and the control.

    With ``residual`` = y - E[y|x] and ``arm_residual`` = t - P(t=1|x), the residual's mean is the
    latter times the effect (Robinson 1988). An error in the baseline adds noise but no bias.
    """

    design: Design
    pair: Trial
    residual: Array
    arm_residual: Array

    def objective(self) -> Squared:
        """The squared error of the effect: the R-loss."""
        weight = (self.pair.weight / self.pair.weight.mean() * self.arm_residual**2).astype(
            np.float32
        )
        return Squared(self.residual / self.arm_residual, weight)

    def arm_terms(
        self,
        max_bins: int,
        random: np.random.Generator,
        outcome: Array | None = None,
        encodes: Any = 1,
    ) -> ArmTerms:
        """The terms of the residuals, or of ``outcome``; each arm's weights average 1.

        ``encodes`` marks the rows whose outcomes may shape the bins of large categories.
        """
        pair, outcome = self.pair, self.residual if outcome is None else outcome
        weight = pair.weight * np.abs(self.arm_residual)
        terms = _arm_terms(
            weight, pair.arm, outcome, np.bincount(pair.arm) / pair.arm_totals(weight)
        )
        signed = (terms[:, 0] - terms[:, 2]) * (outcome - outcome.mean(dtype=float))
        noise = float(signed @ signed)
        if pair.groups is not None:
            by_group = np.bincount(pair.groups, signed - signed.mean())
            noise = max(noise, float(by_group @ by_group))
        noise /= len(pair)
        del signed, weight

        def signal() -> tuple[Array, Array, Array]:
            objective = self.objective()
            return (
                objective.target,
                objective.weight * encodes,
                shared_draws(pair.arm, pair.groups, random),
            )

        return ArmTerms(*learn_bins(self.design, max_bins, signal), terms, noise, pair.groups)


@rowwise
def _arm_terms(weight: Array, arm: Array, outcome: Array, factors: Array) -> Array:
    terms = np.zeros((len(arm), 4), np.float32)
    for column, code in ((0, 1), (2, 0)):
        own = weight * (arm == code) * factors[code]
        terms[:, column], terms[:, column + 1] = own, own * outcome
    return terms


def residuals_by_arm(
    design: Design, trial: Trial, random: np.random.Generator
) -> Iterator[Residuals]:
    for arm in trial.treated_arms:
        pair, own = trial.pair(arm), design.without_frame().take(trial.pair_rows(arm))
        yield Residuals(
            own, pair, _residual(own, pair, random), (pair.arm - pair.chance(1)).astype(np.float32)
        )


def _residual(design: Design, pair: Trial, random: np.random.Generator) -> Array:
    """The outcome minus its prediction from the other folds: linear, then a few trees."""
    n_folds = 2 if len(pair) >= _ROWS_FOR_TWO_FOLDS else 5
    folds = (shared_draws(pair.arm, pair.groups, random) * n_folds).astype(np.int8)
    objective = (Logistic if pair.is_binary else Squared)(pair.outcome, pair.weight)
    require_storable(objective)
    learner = BoostedLearner(_BASELINE, random, is_linear_start=True)
    models = {}
    for fold in range(n_folds):
        training = np.flatnonzero(folds != fold)
        if len(training) >= 2:
            training = training[spread_rows(len(training), _MOST_BASELINE_ROWS)]
            groups = None if pair.groups is None else pair.groups[training]
            models[fold] = learner.fit(design.take(training), objective.take(training), groups)
    limits = pair.outcome.min(), pair.outcome.max()  # an outlying feature extrapolates far
    return _less_baseline(pair.outcome, design, folds, models, objective.mean_target(), limits)


@rowwise
def _less_baseline(
    outcome: Array, design: Design, folds: Array, models: dict[int, Any], mean: float, limits: Any
) -> Array:
    residual = (outcome - mean).astype(np.float32)
    for fold, model in models.items():
        held_out = np.flatnonzero(folds == fold)
        for first in range(0, len(held_out), _MOST_BASELINE_ROWS):
            rows = held_out[first : first + _MOST_BASELINE_ROWS]
            residual[rows] = outcome[rows] - model.predict(design.take(rows)).clip(*limits)
    return residual
