"""Meta-learners that regress a noisy pseudo-outcome for each row's effect on its features."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.folds import N_FOLDS, generator, random_folds
from halfseen._base.parameters import TRIAL
from halfseen._causal.flexible import can_bend
from halfseen._causal.outcomes import learned_outcomes
from halfseen._causal.pair_outcomes import pair_outcomes
from halfseen._causal.study import Study
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._engines.objectives import Squared
from halfseen.errors import InputError
from halfseen.learners import Boosting, Learner, flexible_learner
from halfseen.learners.foreign import ForeignLearner
from halfseen.learners.terms import EFFECT_PRIOR
from halfseen.typing import Columns, EstimatorLike, Label, Seed
from halfseen.uplift.base import ModelPerArm

_OutcomesOfPair = Callable[[int, Design, Trial], Array]
"""From a treated arm and its rows with the control's, their (n, 2) cross-fitted outcomes."""


class TwoStageLearner(ModelPerArm):
    """Cross-fits the outcome in each arm, and then fits each arm's effect against the control."""

    _rows_for_one_split = 1000

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        effect_estimator: EstimatorLike | None = None,
        *,
        n_folds: int = 5,
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.estimator = estimator
        self.effect_estimator = effect_estimator
        self.n_folds = n_folds
        self._keep_shared(control, pos_label, adjust_for, baseline, as_of, random_state, n_jobs)

    def _pseudo_outcome(self, pair: Trial, expected: Array) -> tuple[Array, Array]:
        """A target whose mean is the effect, and its weight, from (n, 2) expected outcomes."""
        raise NotImplementedError

    def _learn(self, study: Study, design: Design, trial: Trial) -> None:
        require_count("n_folds", self.n_folds, 2)
        second, self._models = self._effect_learner(design), []
        outcomes_of = self._first_stage(study, design, trial)
        for arm in trial.treated_arms:
            own, pair = design.take(trial.pair_rows(arm)), trial.pair(arm)
            expected = outcomes_of(arm, own, pair)
            target, weight = self._pseudo_outcome(pair, expected)
            objective = Squared(target, weight / weight.mean())
            # Another library's model may not cope with levels that it never saw.
            if not isinstance(second, ForeignLearner):
                own = self._effect_design(own, pair, expected)
            self._models.append(second.fit(own, objective, pair.groups))

    def _first_stage(self, study: Study, design: Design, trial: Trial) -> _OutcomesOfPair:
        is_default = self.estimator is None and self.n_folds == N_FOLDS
        is_shared = is_default and study.nuisances.is_observational
        if (expected := study.expected_for_fitting() if is_shared else None) is None:
            folds = random_folds(trial.fold_strata(), trial.groups, self.n_folds, self.random_state)
            # Unequal propensities need a fit for each arm, weighted to stand for everyone.
            if self.estimator is None and trial.propensity is None and can_bend(design):
                random = generator(self.random_state)
                return lambda arm, own, pair: pair_outcomes(
                    own, pair, folds[trial.pair_rows(arm)], random
                )
            expected = learned_outcomes(design, trial, self._outcome_learner(), folds)
        return lambda arm, *_: expected[trial.pair_rows(arm)][:, [0, arm]]

    def _effect_design(self, design: Design, pair: Trial, expected: Array) -> Design:
        return design

    def _predict(self, design: Design) -> Array:
        return np.column_stack([model.predict(design) for model in self._models])

    def _predict_arm(self, design: Design, place: int) -> Array:
        return self._models[place].predict(design)

    def _outcome_learner(self) -> Learner:
        return flexible_learner(self.estimator, self.random_state)

    def _effect_learner(self, design: Design) -> Learner:
        chosen = self.effect_estimator
        if chosen is None:
            chosen = self.estimator if _regresses(self.estimator) else None
        elif not _regresses(chosen):
            raise InputError(
                f"The effect_estimator {chosen!r} is not a regressor.",
                "Effects are amounts, even for a binary outcome: give a regressor, or None.",
            )
        learner = flexible_learner(chosen, self.random_state, EFFECT_PRIOR)
        if not isinstance(learner, ForeignLearner) or learner.takes_negative_targets(design):
            return learner
        if self.effect_estimator is not None:
            raise InputError(
                f"The loss of the effect_estimator {type(chosen).__name__} cannot fit negative "
                "values, which effects can have.",
                "Give it as estimator, to fit the outcomes, and leave effect_estimator at None.",
            )
        return flexible_learner(None, self.random_state, EFFECT_PRIOR)


@documented(TRIAL)
class XLearner(TwoStageLearner):
    """The X-learner: regresses each row's outcome against its imputed outcome in the other arm.

    The paper regresses those differences in each arm, and mixes the two fits so that the smaller
    arm's counts for more. Here one regression takes both, with those shares as weights.

    Parameters
    ----------
    estimator
        The learner of the outcome regressions, which are cross-fitted; halfseen's own by default.

    References
    ----------
    Künzel, Sekhon, Bickel and Yu (2019). Metalearners for estimating heterogeneous treatment
    effects using machine learning.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3, variation=2)
    >>> model = uplift.XLearner().fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0], [-1, -1, 0]]) > 0
    array([ True, False])
    """

    def _pseudo_outcome(self, pair: Trial, expected: Array) -> tuple[Array, Array]:
        is_treated, chance = pair.arm == 1, pair.chance(1)
        target = np.where(is_treated, pair.outcome - expected[:, 0], expected[:, 1] - pair.outcome)
        # Both arms are weighted to the same people, those with a real chance of either.
        share = pair.sizes[1] / pair.sizes.sum()
        return target, pair.weight * np.abs((pair.arm - chance) * (pair.arm - share))

    def _effect_design(self, design: Design, pair: Trial, expected: Array) -> Design:
        """Hold a large category constant, unless doubly robust scores bear out its differences.

        The outcome models' errors are shared within a level, so they would pass for effects.
        """
        layout, scores = design.layout, pair.effects_for_all(1, expected)
        weight = pair.weight * pair.chance(0) * pair.chance(1)
        real, apparent = (
            weight * (each - np.average(each, weights=weight))
            for each in (scores, self._pseudo_outcome(pair, expected)[0])
        )
        keeps = np.ones(layout.source.max(initial=0) + 1, bool)
        for position in np.unique(layout.source[layout.family > 0]).tolist():
            keeps[position] = _is_mostly_real(real, apparent, design.of_features([position]).sparse)
        if keeps.all():
            return design
        design = design.without_frame()
        first_row = design.take(np.zeros(len(design), int))
        return design.mixed(first_row, np.broadcast_to(keeps, (len(design), len(keeps))))


@documented(TRIAL)
class RLearner(TwoStageLearner):
    """The R-learner: regresses the outcome's residual on the treatment's.

    Parameters
    ----------
    estimator
        The learner of the outcome regressions, which are cross-fitted; halfseen's own by default.

    References
    ----------
    Nie and Wager (2021). Quasi-oracle estimation of heterogeneous treatment effects.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.RLearner(Ridge()).fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0], [-1, -1, 0]]).round(2)
    array([ 0.17, -0.03])
    """

    def _pseudo_outcome(self, pair: Trial, expected: Array) -> tuple[Array, Array]:
        chance = pair.chance(1)
        baseline = (1 - chance) * expected[:, 0] + chance * expected[:, 1]
        arm_residual = pair.arm - chance
        return (pair.outcome - baseline) / arm_residual, pair.weight * arm_residual**2


@documented(TRIAL)
class DRLearner(TwoStageLearner):
    """The DR-learner: regresses the doubly robust (AIPW) pseudo-outcome on the features.

    It is unbiased if either the propensities or the outcome models are right.

    Parameters
    ----------
    estimator
        The learner of the outcome regressions, which are cross-fitted; halfseen's own by default.

    References
    ----------
    Kennedy (2023). Towards optimal doubly robust estimation of heterogeneous causal effects.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3, variation=2)
    >>> model = uplift.DRLearner().fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0], [-1, -1, 0]]) > 0
    array([ True, False])
    """

    def _pseudo_outcome(self, pair: Trial, expected: Array) -> tuple[Array, Array]:
        return pair.effects_for_all(1, expected), pair.weight


def _is_mostly_real(real: Array, apparent: Array, levels: Any) -> bool:
    """Whether rows of a level agree in ``real`` beyond chance, and half as much as in the other."""
    both = np.column_stack([real, apparent]) / (np.abs(real).max() or 1.0)
    sums, squares, fourths = (levels.T @ both**power for power in (1, 2, 4))
    shared, error = (
        (sums**2 - squares).sum(axis=0),
        np.sqrt(2 * (squares**2 - fourths).clip(0).sum(0)),
    )
    return bool(shared[0] > max(2 * error[0], shared[1] / 2))


def _regresses(estimator: Any) -> bool:
    is_estimator = hasattr(estimator, "fit") and not isinstance(estimator, type)
    return isinstance(estimator, Boosting) or (is_estimator and is_regressor(estimator))
