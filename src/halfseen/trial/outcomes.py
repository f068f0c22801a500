"""Each row's expected outcome in every arm, from models that did not see it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from halfseen.arrays import Array
from halfseen.folds import cross_fit
from halfseen.learners import Learner
from halfseen.linear.design import Design
from halfseen.trial.data import Trial


def expected_outcomes(design: Design, trial: Trial, learner: Learner, folds: Array) -> Array:
    """(n, arms), with a model for each arm and fold."""

    def fit_predict(training: Array, held_out: Array) -> Array:
        weight = np.zeros_like(trial.weight)
        weight[training] = trial.weight[training]
        seen, unseen = replace(trial, weight=weight), design.take(held_out)
        objectives = map(seen.arm_objective, range(len(seen.sizes)))
        models = [learner.fit(design, objective, trial.groups) for objective in objectives]
        return np.column_stack([model.predict(unseen) for model in models])

    # One row with a wild feature must not bring a wild prediction into every estimate.
    return cross_fit(folds, fit_predict).clip(trial.outcome.min(), trial.outcome.max())
