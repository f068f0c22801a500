"""Fitting AutoUplift's candidates for one arm, each with its out-of-fold effects."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import cross_fit
from halfseen._causal.joint import JOINT_PRIORS, JointOutcome
from halfseen._causal.trial import Trial
from halfseen._data.design import RAMP, Design, plain_design
from halfseen._engines.linear.fitting import fit_linear, sparse_fit
from halfseen._engines.linear.problem import Problem
from halfseen._engines.linear.straight import Straightened
from halfseen._engines.objectives import Link, Logistic, Objective, Poisson, Squared
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.fitting import fit_terms
from halfseen._engines.terms.pool import TermPrior
from halfseen._engines.trees.binning import can_bin
from halfseen._engines.trees.forest import grow_forest
from halfseen._engines.trees.growing import Shape
from halfseen.learners import Boosting, LinearModel
from halfseen.learners.boosted import BoostedLearner, BoostedModel
from halfseen.learners.terms import EFFECT_PRIOR, TermsModel
from halfseen.uplift.auto.members import Member, Setting
from halfseen.uplift.forest import leaf_size, stretch_of
from halfseen.uplift.residuals import Residuals

_LOSSES: dict[str, type[Objective]] = {"identity": Squared, "logit": Logistic, "log": Poisson}
BOOSTING = Boosting(300, max_depth=3, min_samples_leaf=30, min_gain=8)
_FOREST_PAIRS = 50
_FEWEST_AMOUNTS = 20
# Outliers are too few to choose between candidates, so the one that asks least of them leads.
_STRAIGHT_PRIOR = 3.0
# It is tried only where the outcome follows that line this closely, as it does not follow a code.
_OUTCOME_IN_LINE = 0.5
# Where the propensity varies, a model of the outcome leaks its baseline's errors into its effect.
# Its prior halves where the propensity explains one part in this many of the arm's variance.
_CONFOUNDING_COST = 40
_LINEAR, DENSE = "linear", "dense"

Fit = tuple[Callable[[], list[Any]], Array]
"""What gives the models of all rows, and the (margins, n) values out of fold."""


def forest_shape(pair: Trial) -> Shape:
    return Shape(10, leaf_size(pair), 0.7, 64)


@dataclass(frozen=True)
class Candidate:
    """``effect`` is each row's from a fit without its fold, as are ``margins`` and ``outcomes``.

    ``prior`` is its expected weight in the blend, relative to the others. Outcomes are measured
    far better than effects and tend to have the same form, so it rises by up to ``bonus`` with the
    share of the outcome's blend that its ``family`` has won.
    """

    name: str
    prior: float
    member: Callable[[], Member]
    effect: Array
    margins: Array | None = None
    outcomes: Array | None = None
    of_outcome: Member | None = None
    family: str = ""
    bonus: float = 0.0
    is_forest: bool = False

    def within(self, family: str, bonus: float) -> Candidate:
        return replace(self, family=family, bonus=bonus)


@dataclass(frozen=True)
class Candidates:
    """Outcomes are in units of their spread, and weights average 1."""

    design: Design
    pair: Trial
    setting: Setting
    folds: Array
    random: np.random.Generator

    def of_outcome(self) -> Iterator[Candidate]:
        """Models of the outcome, with the effect on each scale that suits it."""
        y, weight = self.pair.outcome, self.pair.weight
        link, scale = ("logit", "odds") if self.pair.is_binary else ("identity", "amounts")
        linear = self._joint(f"linear model of {scale}", 0.35, self._linear, (link, y, weight))
        yield linear.within(_LINEAR, 5 * linear.prior)
        if not can_bin(self.design):
            return
        yield self._joint(f"terms on {scale}", 2.0, self._terms, (link, y, weight))
        if self.pair.is_binary or y.min() < 0 or np.count_nonzero(y) < _FEWEST_AMOUNTS:
            return
        yield self._joint("terms on ratios", 1.0, self._terms, ("log", y, weight))
        if np.mean(y == 0) > 0.3:
            factors = ("logit", 1.0 * (y > 0), weight), ("log", y, weight * (y > 0))
            yield self._joint("terms on any amount and its size", 2.0, self._terms, *factors)

    def of_effect(self, loss: Squared, best: Candidate) -> Iterator[Candidate]:
        """Models of the effect itself. ``best`` is the best single model of the outcome."""
        linear = self._direct("linear model of the effect", 0.15, self._linear(loss))
        yield linear.within(_LINEAR, 5 * linear.prior)
        if RAMP in self.design.layout.role and not self.pair.is_binary:
            straight = Straightened.of(self.design)
            if straight.correlation(self.pair.outcome) > _OUTCOME_IN_LINE:
                fit = self._straight(loss, straight)
                yield self._direct("line through the outliers", _STRAIGHT_PRIOR, fit)
        if not can_bin(self.design):
            return
        yield self._direct("terms of the effect", 0.7, self._terms(loss, (EFFECT_PRIOR,), 3))
        yield self._direct("curve in the baseline", 0.7, self._by_baseline(loss, best))

    def forest(self, rows: Residuals) -> Candidate:
        forest = self._direct("forest", 0.5, self._forest(rows))
        return replace(forest, is_forest=True).within(DENSE, 2.5)

    def boosting(self, loss: Squared) -> Candidate:
        return self._direct("boosting", 0.4, self._boosting(loss))

    @cached_property
    def _basis(self) -> Basis:
        return self._basis_of(self.design, Squared(self.pair.outcome, self.pair.weight))

    def _basis_of(self, design: Design, objective: Objective) -> Basis:
        return Basis.of(
            design, objective, self.folds, self.pair.groups, self.random, with_steep=True
        )

    def _joint(
        self, name: str, prior: float, fit: Any, *factors: tuple[str, Array, Array]
    ) -> Candidate:
        contrast, links = self.pair.arm - self.setting.share, [link for link, _, _ in factors]
        fits = [
            fit(JointOutcome(y, weight, contrast, _LOSSES[link])) for link, y, weight in factors
        ]
        margins = np.vstack([held_out for _, held_out in fits])
        outcomes = self.setting.outcomes(links, margins)
        member = Member(links, [model for models, _ in fits for model in models()])
        effect, share = outcomes[1] - outcomes[0], self.setting.share
        if self.pair.propensity is not None:
            prior /= 1 + _CONFOUNDING_COST * np.var(self.pair.chance(1)) / (share * (1 - share))
        return Candidate(name, prior, lambda: member, effect, margins, outcomes, member)

    def _direct(self, name: str, prior: float, fit: Fit) -> Candidate:
        models, held_out = fit
        return Candidate(
            name, prior, lambda: Member([], models()), self.setting.possible(held_out[0])
        )

    def _terms(
        self,
        objective: Objective,
        priors: tuple[TermPrior, ...] = JOINT_PRIORS,
        n_rounds: int = 5,
        basis: Basis | None = None,
    ) -> Fit:
        basis = basis or self._basis
        # Later rounds mostly try more features as parents, and a few are soon all tried.
        n_rounds = min(n_rounds, 2 + math.ceil(len(basis.bins) / 4))
        fit = fit_terms(basis, objective, priors, self.random, n_rounds)
        return lambda: list(map(TermsModel, fit.models)), fit.held_out()

    def _straight(self, loss: Squared, straight: Straightened) -> Fit:
        """Large customers often gain in proportion, which the many small ones measure better."""
        models, held_out = self._linear(loss, straight.design)
        parameters = straight.as_spline(models()[0].parameters)
        return [LinearModel(parameters, 0 * parameters, Link.IDENTITY)].copy, held_out

    def _linear(self, objective: Objective, design: Design | None = None) -> Fit:
        design = self.design if design is None else design
        problem = Problem([design] * len(objective.intercepts()), objective)
        groups = self.pair.groups
        shared = fit_linear(problem, "auto", groups)
        fit, held_out = sparse_fit(problem, shared, self.folds, groups, is_canonical=True)
        models = [
            LinearModel(fit.parameters[s], fit.penalty[s], Link.IDENTITY) for s in problem.spans
        ]
        return models.copy, held_out

    def _by_baseline(self, loss: Squared, best: Candidate) -> Fit:
        """Those at higher risk often gain more, which one curve says better than many terms."""
        assert best.margins is not None
        basis = self._basis_of(plain_design(best.margins[:1].T), loss)
        curve, held_out = self._terms(loss, (replace(EFFECT_PRIOR, room=30),), 2, basis)
        return lambda: best.member().models[:1] + curve(), held_out

    def _forest(self, rows: Residuals) -> Fit:
        terms = rows.arm_terms((shape := forest_shape(self.pair)).max_bins, self.random)
        forest, unseen = grow_forest(terms, shape, _FOREST_PAIRS, self.random)
        unseen = np.nan_to_num(unseen, nan=terms.effect)
        centre, effect, factor = stretch_of(rows, unseen)
        factor = max(factor, 1.0)  # shrinking is left to the blend
        start = np.append(effect - factor * centre, np.zeros(self.design.width))
        trees = replace(forest, value=forest.value * factor / len(forest))
        return [BoostedModel(LinearModel(start, 0 * start, Link.IDENTITY), trees)].copy, (
            start[0] + factor * unseen
        )[None]

    def _boosting(self, loss: Squared) -> Fit:
        design, groups, learner = (
            self.design,
            self.pair.groups,
            BoostedLearner(BOOSTING, self.random),
        )

        def fit_predict(training: Array, held_out: Array) -> Array:
            own = None if groups is None else groups[training]
            return learner.fit(design.take(training), loss.take(training), own).predict(
                design.take(held_out)
            )

        return lambda: [learner.fit(design, loss, groups)], cross_fit(self.folds, fit_predict)[None]
