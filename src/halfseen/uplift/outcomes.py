"""Each arm's expected outcome, made to agree with the predicted effects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.folds import sampled, shared_draws
from halfseen._causal.trial import Trial
from halfseen._data.design import Design, Layout
from halfseen._engines.objectives import Logistic, Squared
from halfseen._parallel.blocks import look_up, rowwise
from halfseen.learners import Learner, models_from_state

# An outcome is far easier to learn than an effect, so a tenth of the rows will do, within these.
_SHARE_OF_ROWS, _ROWS = 0.1, (5000, 200_000)


@dataclass(frozen=True)
class OutcomeRegression:
    """For an estimator that models effects only: the outcome, averaged over the arms.

    All arms' rows then help to predict the control's outcome, which is this less the effects'
    part in it.

    Attributes
    ----------
    unit : that of the model's predictions
    shares : (treated arms,) array, each one's weight in the average
    """

    model: Any
    unit: float
    shares: Array

    @classmethod
    def of(cls, design: Design, trial: Trial, learner: Learner) -> OutcomeRegression:
        shares = trial.sizes / trial.sizes.sum()
        weight = trial.share * look_up(shares, trial.arm)
        if len(trial) > (count := np.clip(_SHARE_OF_ROWS * len(trial), *_ROWS)):
            chance = _chance_of_use(trial.outcome, count)
            rows = np.flatnonzero(shared_draws(trial.arm, None, np.random.default_rng(0)) < chance)
            design, trial, weight = design.take(rows), trial.take(rows), (weight / chance)[rows]
        unit = 1.0 if trial.is_binary else float(np.abs(trial.outcome).mean()) or 1.0
        kind = Logistic if trial.is_binary else Squared
        objective = kind(trial.outcome / unit, weight / weight.mean())
        # So few rows are brought together: in blocks, each pass would cost more than its work.
        whole = slice(0, len(trial))
        groups = None if trial.groups is None else trial.groups[whole]
        return cls(learner.fit(design.take(whole), objective.take(whole), groups), unit, shares[1:])

    def control(self, design: Design, effects: Array) -> Array:
        return self.unit * self.model.predict(design) - effects @ self.shares

    def state(self) -> State:
        return vars(self) | {"model": self.model.state()}

    @classmethod
    def from_state(cls, state: State, layout: Layout, n_treated: int) -> OutcomeRegression:
        (model,) = models_from_state([state["model"]], layout, 1)
        return cls(model, float(state["unit"]), state["shares"].reshape(n_treated))


def _chance_of_use(outcome: Array, count: float) -> Array:
    """About ``count`` rows, in which rare events or purchases are all kept."""
    is_unusual = (outcome != np.median(sampled(outcome))).view(np.int8)
    sizes = np.bincount(is_unusual, minlength=2).clip(1)
    each = count / np.count_nonzero(sizes >= count / 2)
    return look_up((each / sizes).clip(max=1), is_unusual)


@rowwise
def jointly_possible(effects: Array, most: float) -> Array:
    """Effects, (n, treated arms), shrunk where two arms would differ by more than ``most``."""
    span = effects.max(axis=1, initial=0) - effects.min(axis=1, initial=0)
    return effects * (most / np.maximum(span, most))[:, None]


def arm_outcomes(control: Array, effects: Array, least: float, most: float) -> Array:
    """(n, arms). The control moves as little as will keep every arm within these bounds."""
    steps = np.column_stack([np.zeros(len(effects)), effects])
    control = control.clip(least - steps.min(axis=1), most - steps.max(axis=1))
    return (control[:, None] + steps).clip(least, most)  # against rounding
