"""Fitting AutoPU's candidates, each with its out-of-fold margins."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import N_FOLDS, random_folds, sampled
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.linear.fitting import fit_linear, held_out_margins, sparse_fit
from halfseen._engines.linear.problem import Problem
from halfseen._engines.objectives import (
    KnownLabelling,
    Link,
    Objective,
    Shares,
    logit,
    loss_at,
    sigmoid,
)
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.fitting import Hold, fit_terms
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.pool import TermPrior
from halfseen._engines.trees.binning import can_bin
from halfseen.learners import LinearModel
from halfseen.learners.terms import TermsLearner
from halfseen.pu.auto.level import MODERATE, Levels

_CLASS_PRIOR = TermPrior(persistence=0.9, largest=4.0, room=150)
_PROPENSITY_PRIOR = TermPrior(persistence=0.7, largest=1.5, room=30)
_ROUNDS = 10
# Restarts lean towards the propensity, where either could explain a feature's effect.
_SHARED_FEATURE_PRIOR = 0.03
# Given propensities that a model of the features gets this close to depend on nothing else.
_EXPLAINED = 0.025
_LOWER_START = 0.8
_OTHER_LEVEL = 0.4
_ROWS_FOR_ONE_START = 20_000
_LEVEL_ROUNDS, _SETTLED = 8, 0.03
# A top is flat where these quantiles of f among labelled rows are close, and far above the mean.
_TOP, _FLAT, _PEAKED, _SURE = (0.7, 0.99), 0.8, 0.7, 0.95


@dataclass(frozen=True)
class Candidate:
    """A model of each margin that is unknown, and their (margins, n) values in and out of fold."""

    name: str
    models: list[LinearModel] | list[TermSum]
    fitted: Array
    held_out: Array
    loss: float
    prior: float


@dataclass(frozen=True)
class Candidates:
    """``columns`` is the propensity's design, and the rows' weights average 1."""

    design: Design
    columns: Design
    rows: Labelled
    prior: float | None
    random: np.random.Generator

    @cached_property
    def objective(self) -> Objective:
        labels = self.rows.objective()
        if self.known is None:
            return labels
        chance = self.known[1].clip(1e-9, 1 - 1e-9)
        return KnownLabelling(labels.target, labels.weight, labels, np.log(chance / (1 - chance)))

    @cached_property
    def known(self) -> tuple[Any, Array] | None:
        """Where propensities were given: a model of them, and the one to use for each row."""
        rows, is_given = self.rows, ~np.isnan(self.rows.propensity)
        if not is_given.any():
            return None
        learner, given = TermsLearner(self.random), np.nan_to_num(rows.propensity)
        if is_given.all():
            model = learner.fit(self.columns, Shares(given, rows.weight))
            if self.mean(np.square(given - model.predict(self.columns))) < _EXPLAINED**2:
                return model, given
        # What else e depends on may bear on the class too. Weighted by 1 / e, the labelled rows
        # stand for all positives, and give the mean e of those with these features.
        model = learner.fit(self.columns, Shares(given, rows.weight * rows.positive))
        return model, model.predict(self.columns)

    @cached_property
    def designs(self) -> list[Design]:
        return [self.design, self.columns][: len(self.objective.intercepts())]

    @cached_property
    def folds(self) -> Array:
        return random_folds(self.rows.labelled, self.rows.groups, N_FOLDS, self.random)

    @cached_property
    def levels(self) -> Levels:
        return Levels(self.objective, self.folds)

    @cached_property
    def is_flexible(self) -> bool:
        """Whether there is enough to learn more than a linear model from."""
        counts = np.bincount(self.rows.labelled.astype(int), self.rows.weight > 0)
        return bool(
            counts.min() >= 2 * N_FOLDS and can_bin(self.design) and self.design.layout.spread.any()
        )

    def fit_all(self) -> list[Candidate]:
        problem = Problem(self.designs, self.objective)
        found = [self._linear("linear", problem, problem.start())]
        if self.known is None and self.prior is None and len(problem) <= _ROWS_FOR_ONE_START:
            # The level settles slowly, and can stop short; so it is also approached from below.
            lower = problem.start()
            lower[problem.spans[1].start] = self.mean(found[0].fitted[1]) - _LOWER_START
            found.append(self._linear("linear, restarted", problem, lower))
        if not self.is_flexible:
            return found
        basis = Basis.of(self.design, self.objective, self.folds, self.rows.groups, self.random)
        first = None if self.prior is None else self._next_level(found)
        found.append(self._terms("terms", basis, first))
        if self.known is None:
            found.append(self._terms("terms, restarted", basis, self._next_level(found)))
            levels = [self.mean(each.fitted[1]) for each in (found[0], *found[-2:])]
            if (
                self.prior is None
                and np.abs(np.subtract(levels[1:], levels[0])).min() > _OTHER_LEVEL
            ):
                found.append(self._terms("terms, from the linear level", basis, levels[0]))
            if self.prior is None and self.rows.audit is None:
                found = self._with_sure_top(found, basis)
        return found

    def _with_sure_top(self, found: list[Candidate], basis: Basis) -> list[Candidate]:
        """Refit in place of candidates whose class levels off short of 1.

        A flat top fits the labels equally well at any height, and the assumption puts it at 1.
        """
        labelled, kept, flat = np.flatnonzero(self.rows.weight * self.rows.labelled), [], []
        weight = sampled(self.rows.weight[labelled])
        for each in found:
            positive = sigmoid(sampled(each.fitted[0][labelled]))
            upper, top = np.quantile(positive, _TOP, weights=weight, method="inverted_cdf")
            is_flat = _FLAT * top < upper and each.prior < _PEAKED * top and top < _SURE
            if is_flat and isinstance(each.models[0], TermSum):
                flat.append((each.loss, float(top) * self.mean(sigmoid(each.fitted[1]))))
            else:
                kept.append(each)
        if not flat:
            return found
        return [*kept, self._terms("terms, with a sure top", basis, logit(min(flat)[1]))]

    def mean(self, per_row: Array) -> float:
        return float(np.average(per_row, weights=self.rows.weight))

    def _next_level(self, found: list[Candidate]) -> float:
        best = min(found, key=lambda each: each.loss)
        if self.prior is None:
            return self.levels.held_out(best.held_out)
        return self.levels.for_prior(best.fitted, self.prior)

    def _linear(self, name: str, problem: Problem, start: Array) -> Candidate:
        """Refit with the propensity's level pinned, and move it, until it settles."""
        groups, level = self.rows.groups, None if self.known else problem.spans[1].start
        for _ in range(_LEVEL_ROUNDS):
            fit = fit_linear(replace(problem, pinned=level), "auto", groups, start)
            start = fit.parameters.copy()
            if level is None:
                break
            if self.prior is None:
                start[level] = self.levels.held_out(held_out_margins(problem, fit, self.folds))
            else:
                start[level] = self.levels.for_prior(np.stack(problem.margins(start)), self.prior)
            if abs(start[level] - fit.parameters[level]) < _SETTLED:
                break
        fit, held_out = sparse_fit(problem, fit, self.folds, groups)
        models = [
            LinearModel(fit.parameters[s], 0 * fit.penalty[s], Link.LOGIT) for s in problem.spans
        ]
        fitted = problem.margins(fit.parameters)
        return self._candidate(name, models, np.stack(fitted), held_out)

    def _terms(self, name: str, basis: Basis, level: float | None = None) -> Candidate:
        """``level`` pins the propensity's mean logit."""
        layout, allowed = self.design.layout, np.zeros(len(basis.bins))
        allowed[layout.feature[np.isin(layout.source, self.columns.layout.source)]] = 1
        others = None if level is None else 1 - (1 - _SHARED_FEATURE_PRIOR) * allowed
        priors = [
            replace(_CLASS_PRIOR, features=others),
            replace(_PROPENSITY_PRIOR, features=allowed),
        ][: len(self.designs)]
        start, hold = None, Hold(1, 0.0, MODERATE)
        if level is not None:
            hold = Hold(1, level, np.inf)
            start = [logit(min(self.mean(self.rows.labelled) * (1 + np.exp(-level)), 0.95)), level]
        fit = fit_terms(
            basis, self.objective, priors, self.random, _ROUNDS, start, None if self.known else hold
        )
        fitted = np.stack([model.margins(self.design) for model in fit.models])
        return self._candidate(name, fit.models, fitted, fit.held_out())

    def _candidate(
        self, name: str, models: list[LinearModel] | list[TermSum], fitted: Array, held_out: Array
    ) -> Candidate:
        # A fit that had to be damped can be worse than its folds.
        loss = max(loss_at(self.objective, each) for each in (held_out, fitted))
        return Candidate(name, models, fitted, held_out, loss, self.mean(sigmoid(fitted[0])))
