"""The nuisance models of a study: its propensities and its outcome regressions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from halfseen.arrays import Array
from halfseen.folds import folds_for_scores, generator, random_folds
from halfseen.learners import Learner, make_learner
from halfseen.linear.design import Design
from halfseen.trial.data import Trial
from halfseen.trial.outcomes import learned_outcomes, observational_outcomes, trial_outcomes
from halfseen.trial.propensity import estimate_propensity


@dataclass(frozen=True)
class Nuisances:
    """Cross-fits each model once, when it is first asked for.

    A row's predictions come from models that saw neither it nor its group. They did see the
    other rows, so a model that is to be judged on some of those must not learn from ``outcomes``.

    Attributes
    ----------
    trial, design : the rows to which the models are fitted
    is_observational : whether the propensities are estimated
    classifier, estimator : the user's learners of the arm and of the outcome, or None for ours
    predictions : (n, arms) array, the user's own outcome regressions, or None
    n_folds : int, or None to suit the number of rows
    """

    trial: Trial
    design: Design | None
    random_state: Any
    is_observational: bool = False
    classifier: Any = None
    estimator: Any = None
    predictions: Array | None = None
    n_folds: int | None = None

    @cached_property
    def propensity(self) -> Array | None:
        """Each row's chance of each arm: the trial's, or else estimated. None for a plain trial."""
        if self.trial.propensity is not None or not self.is_observational:
            return self.trial.propensity
        assert self.design is not None
        learner = self._learner(self.classifier)
        return estimate_propensity(self.design, self.trial, learner, self._folds, self._seed)

    @cached_property
    def outcomes(self) -> Array | None:
        """Each row's expected outcome in each arm, (n, arms); None without features."""
        if self.predictions is not None or self.design is None:
            return self.predictions
        # Estimated inverse weights would add noise, and they depend on the held-out rows.
        trial = replace(self.trial, propensity=None) if self.is_observational else self.trial
        if (learner := self._learner(self.estimator)) is not None:
            return learned_outcomes(self.design, trial, learner, self._folds)
        fit = observational_outcomes if self.is_observational else trial_outcomes
        return fit(self.design, trial, self._folds, self._seed)

    @cached_property
    def _folds(self) -> Array:
        trial, count = self.trial, self.n_folds or folds_for_scores(len(self.trial))
        return random_folds(trial.strata(), trial.groups, count, self.random_state)

    @cached_property
    def _seed(self) -> int:
        return int(generator(self.random_state).integers(2**63))

    def _learner(self, estimator: Any) -> Learner | None:
        return None if estimator is None else make_learner(estimator, None, self.random_state)
