"""The nuisance models of a study: its propensities, losses and outcome regressions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import folds_for_scores, generator, random_folds
from halfseen._causal.mixing import Mix
from halfseen._causal.outcomes import (
    attrition_outcomes,
    learned_outcomes,
    observational_outcomes,
    trial_outcomes,
)
from halfseen._causal.propensity import estimate_propensity
from halfseen._causal.trial import Loss, Trial, in_own_arm
from halfseen._data.design import Design
from halfseen._parallel.blocks import aligned, constant_like
from halfseen.errors import InputError, row_name, warn
from halfseen.learners import Learner, make_learner

# Flexible fits are most of an observational study's time, and a fifth fold hardly improves them.
_OBSERVATIONAL_FOLDS = 4
# A pattern worth so many parameters is too faint for the terms engine, and is an error too.
_UNSEEN_FREEDOM = 6.0
# The bound is loose where models are large, so it may widen an interval by half at most.
_MOST_REMAINDER = 1.25
# Losses of up to this times the root of an arm's size need no model: even if those outcomes were a
# standard deviation off, the arm's mean would move by only so many standard errors.
_HANDFUL = 0.5
# An estimated chance of being seen that is below this is mostly error, and would swamp other rows.
_LEAST_CHANCE_SEEN = 0.05
# As for overlap: so many rows lie in ordinary tails, and so many could decide the estimate.
_SHARE_TO_WARN, _SHARE_TO_REFUSE = 0.02, 0.05
# An arm's noise, and a model of it in every fold, need a few outcomes.
_FEWEST_SEEN = 5


@dataclass(frozen=True)
class Nuisances:
    """Cross-fits each model once, when it is first asked for.

    A row's predictions come from models that saw neither it nor its group. They did see the
    other rows, so a model that is to be judged on some of those learns from ``outcomes_within``.

    Attributes
    ----------
    trial, design : the rows to which the models are fitted
    is_observational : whether the propensities are estimated
    classifier, estimator : the user's learners of the arm and of the outcome, or None for ours
    predictions : (n, arms) array, the user's own outcome regressions, or None
    """

    trial: Trial
    design: Design | None
    random_state: Any
    is_observational: bool = False
    classifier: Any = None
    estimator: Any = None
    predictions: Array | None = None

    @cached_property
    def propensity(self) -> Mix:
        """Each row's chance of each arm: the trial's, or else estimated. None for a plain trial."""
        if self.trial.propensity is not None or not self.is_observational:
            return Mix(self.trial.propensity)
        assert self.design is not None
        learner = self._learner(self.classifier)
        return estimate_propensity(self.design, self.trial, learner, self._folds, self._seed)

    @cached_property
    def outcomes(self) -> Mix:
        """Each row's expected outcome in each arm, (n, arms); None without features."""
        return self._fit_outcomes()

    def outcomes_within(self, trial: Trial, design: Design) -> Mix:
        """The same for some of the rows, from models that saw none of the others."""
        return replace(self, trial=trial, design=design, predictions=None)._fit_outcomes()

    def loss(self, is_seen: Array, is_checked: bool = True, given: str = "features") -> Loss:
        """Each row's chance of being seen in each arm; ``given`` says what the design holds."""
        is_seen = aligned(is_seen, self.trial.arm)
        trial = replace(self.trial, outcome=1.0 * is_seen, positive=1, propensity=None)
        rows, seen = (trial.arm_totals(1.0 * (trial.weight > 0) * x) for x in (1, is_seen))
        if (is_short := seen < np.minimum(rows, _FEWEST_SEEN)).any():
            arm = int(is_short.argmax())
            raise InputError(
                f"The arm {trial.arms[arm]!r} has an outcome in only {seen[arm]:,.0f} of its "
                f"{rows[arm]:,.0f} rows, which is too few to stand for the others.",
                'If a blank means that nothing happened, give missing_outcome="zero".',
                "If a blank means that nothing happened, give --missing-outcome zero.",
            )
        rates = trial.arm_totals(trial.weight * is_seen) / trial.sizes
        chances = [constant_like(trial.arm, rate) for rate in rates]
        is_many = rows - seen > _HANDFUL * np.sqrt(rows)
        if self.design is None or not is_many.any():
            return Loss(is_seen, np.column_stack(chances))
        folds = replace(self, trial=trial)._folds
        mix = attrition_outcomes(self.design, trial, folds, self._seed)
        least = np.minimum(_LEAST_CHANCE_SEEN, rates / 2)
        for arm in np.flatnonzero(is_many).tolist():
            chances[arm] = mix.values[:, arm].clip(least[arm])
        is_unseen = in_own_arm(mix.values < least, trial.arm)
        if is_checked:
            _require_counterparts(trial, is_unseen & (trial.weight > 0), given)
        if (share := np.average(is_unseen, weights=trial.weight)) > _SHARE_TO_WARN:
            warn(
                f"For {share:.1%} of the rows, the {given} all but rule out that the outcome is "
                "seen, so theirs are extrapolated."
                + " Leave out any feature recorded at follow-up."
                * ("features" in given)
            )
        return Loss(is_seen, np.column_stack(chances), mix.freedom)

    def remainder(self, propensity: Mix) -> float:
        """The squared bias that a doubly robust estimate may have, over its variance.

        The bias is the covariance of the two models' errors. A model's squared error is about its
        degrees of freedom over n, which bounds that covariance (Cauchy and Schwarz).
        """
        is_estimated = self.is_observational and self.classifier is None
        freedom = (propensity.freedom + _UNSEEN_FREEDOM) * is_estimated
        if (loss := self.trial.loss) is not None and loss.freedom is not None:
            seen = float(loss.is_seen.mean())  # the weights err as the odds of being lost do
            freedom += (loss.freedom + _UNSEEN_FREEDOM) * (1 - seen) / seen
        if not freedom:
            return 0.0
        count = float(np.count_nonzero(self._folds))
        if (groups := self.trial.groups) is not None:  # a cluster's rows are fitted as one
            count *= len(groups) / np.count_nonzero(np.bincount(groups))
        return min(freedom * self.outcomes.freedom / count, _MOST_REMAINDER)

    def _fit_outcomes(self) -> Mix:
        if self.predictions is not None or self.design is None:
            return Mix(self.predictions)
        # Estimated inverse weights would add noise, and they depend on the held-out rows.
        trial = replace(self.trial, propensity=None) if self.is_observational else self.trial
        fit = trial_outcomes
        if (loss := trial.loss) is not None:
            trial = replace(trial, weight=trial.weight * loss.is_seen, loss=None)
            fit = fit if loss.freedom is None else attrition_outcomes
        if (learner := self._learner(self.estimator)) is not None:
            return Mix(learned_outcomes(self.design, trial, learner, self._folds))
        fit = observational_outcomes if self.is_observational else fit
        return fit(self.design, trial, self._folds, self._seed)

    @cached_property
    def _folds(self) -> Array:
        trial, count = self.trial, folds_for_scores(len(self.trial))
        count = min(count, _OBSERVATIONAL_FOLDS) if self.is_observational else count
        return random_folds(trial.fold_strata(), trial.groups, count, self.random_state)

    @cached_property
    def _seed(self) -> int:
        return int(generator(self.random_state).integers(2**63))

    def _learner(self, estimator: Any) -> Learner | None:
        return None if estimator is None else make_learner(estimator, None, self.random_state)


def _require_counterparts(trial: Trial, is_unseen: Array, given: str) -> None:
    """The ``trial``'s outcome is being seen, and ``is_unseen`` marks those unlikely to be."""
    shares = trial.arm_totals(trial.weight * is_unseen) / trial.sizes
    shares *= trial.arm_totals(trial.outcome * is_unseen) < _FEWEST_SEEN
    if shares[arm := int(shares.argmax())] > _SHARE_TO_REFUSE:
        first = row_name(int((is_unseen & (trial.arm == arm)).argmax()))
        way_out = (
            "If a feature was recorded at follow-up, leave it out. Otherwise leave out such people "
            "from every arm, or give their site as {}; the result then holds for the others."
        )
        raise InputError(
            f"For {shares[arm]:.0%} of the arm {trial.arms[arm]!r}, such as {first}, next to no "
            f"one with like {given} has an outcome, so their effect cannot be estimated.",
            way_out.format("strata="),
            way_out.format("--strata"),
        )
