"""AutoPU's models of the class, each fitted for given propensities and judged out of fold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import N_FOLDS, cross_fit, random_folds
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._data.tables.levels import FEWEST_PEOPLE
from halfseen._engines.linear.fitting import fit_linear, sparse_fit
from halfseen._engines.linear.problem import Problem
from halfseen._engines.objectives import AuditedLabelling, KnownLabelling, Link, Objective
from halfseen._engines.prototypes.fitting import Prototypes
from halfseen._engines.prototypes.space import MOST_COORDINATES, Space, count_coordinates
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.fitting import fit_terms
from halfseen._engines.terms.pool import TermPrior
from halfseen._engines.trees.binning import can_bin
from halfseen._engines.trees.randomised import Growth, grow_randomised
from halfseen._engines.trees.sample import Binned
from halfseen.learners import Boosting, LinearModel
from halfseen.learners.boosted import BoostedLearner, BoostedModel
from halfseen.learners.terms import TermsModel
from halfseen.pu.auto.model import Member

LINEAR, TERMS, FOREST, KERNEL, BOOSTING = "linear", "terms", "forest", "kernel", "boosting"
FIRST, SECOND, LAST = range(3)
# A class depends on more features than an effect does, and far more steeply.
_TERM_PRIOR = TermPrior(persistence=0.9, largest=4.0, room=150)
# A steep logit takes many rounds to reach.
_TERM_ROUNDS = 9
# Past this a logit is nearly certain, and only one candidate's noise would drown the others.
_REACH = 9.0
# A forest's leaf without labels is taken to hold this share of the mean class probability.
_FOREST_FLOOR = 0.02
# A tree has at most so many leaves, which bounds the model's size.
_MOST_LEAVES = 3000
# Where labels are this common, a leaf has room for one. Rarer ones are pooled more, since nearly
# all small leaves would be empty; but a leaf's expected labels stay within these bounds.
_RATE_FOR_ONE, _LEAF_LABELS = 1 / 60, (1 / 3, 2.0)
# The last forest's trees see more rows, which still leaves each row 32 to be judged by, and are
# hardly smoothed, since the blend shrinks them. The earlier ones need only guide the propensity.
_GROWTH, _QUICK_GROWTH = Growth(128, seen=0.75, smoothing=0.1), Growth(50)
# The kernel model's time grows with the square of this.
_CENTRES = 256
# Boosting's steps add up to so much for so many labels, and to more with the root of their number.
_PATH, _LABELS, _LONGEST_PATH = 5.0, 300, 22.0
# Steps have the usual size until they would take more trees than this, and then grow.
_RATE, _MOST_TREES = 0.1, 120
# From so many labels on, trees have two more levels, and a fold can spare a third of the rows.
_MANY_LABELS, _DEPTH, _FEW_FOLDS = 1200, 4, 3
# With fewer, each split tries this share of the features, which steadies the trees.
_TRIED, _BOOSTED_LEAF_ROWS = 0.3, 15


@dataclass(frozen=True)
class Candidate:
    """``held_out`` is each row's logit from a fit without it."""

    name: str
    member: Member
    held_out: Array


@dataclass(frozen=True)
class Candidates:
    """The rows' weights average 1. Only ``LINEAR`` and ``TERMS`` take rows in blocks."""

    design: Design
    rows: Labelled
    folds: Array
    random: np.random.Generator

    def fit(self, names: list[str], known: Array, turn: int) -> list[Candidate]:
        """Those that suit the data, given each row's logit of the propensity.

        The naive first turn leaves out the checked rows, whose positives it could not explain.
        """
        labels = (self.rows if turn != FIRST else replace(self.rows, audit=None)).objective()
        objective = KnownLabelling.of(labels, known)
        suited = [name for name in names if self._suits(name)] or [LINEAR]
        fits: dict[str, Any] = {
            LINEAR: self._linear,
            TERMS: self._terms,
            FOREST: partial(self._forest, growth=_GROWTH if turn == LAST else _QUICK_GROWTH),
            KERNEL: self._kernel,
            BOOSTING: self._boosting,
        }
        return [fits[name](objective) for name in suited]

    @cached_property
    def is_flexible(self) -> bool:
        """Whether there is enough to learn more than a linear model from."""
        counts = np.bincount(self.rows.labelled.astype(int), self.rows.weight > 0, minlength=2)
        return bool(
            counts.min() >= 2 * N_FOLDS and can_bin(self.design) and self.design.layout.spread.any()
        )

    def _suits(self, name: str) -> bool:
        if name == KERNEL and self.is_flexible:
            return self._prototypes is not None
        return name == LINEAR or self.is_flexible

    @cached_property
    def _leaf_rows(self) -> int:
        rate = self.rows.labelled.mean()
        return int(
            max(np.clip(_RATE_FOR_ONE / rate, *_LEAF_LABELS) / rate, len(self.rows) / _MOST_LEAVES)
        )

    @cached_property
    def _labels(self) -> Objective:
        return self.rows.objective()

    @cached_property
    def _binned(self) -> Binned:
        return Binned.of(self.design, self._labels, self.rows.groups, self.random)

    @cached_property
    def _basis(self) -> Basis:
        return Basis.of(self.design, self._labels, self.folds, self.rows.groups, self.random)

    @cached_property
    def _prototypes(self) -> Prototypes | None:
        if count_coordinates(self._binned.binner) > MOST_COORDINATES:
            return None
        space = Space.of(self.design, self._binned)
        found = Prototypes.of(space, self._binned, [_CENTRES], False, self.random)
        return found if found.columns.width > 1 else None

    def _linear(self, objective: Objective) -> Candidate:
        problem, groups = Problem([self.design], objective), self.rows.groups
        fit, held_out = sparse_fit(problem, fit_linear(problem, "auto", groups), self.folds, groups)
        model = LinearModel(fit.parameters, 0 * fit.parameters, Link.LOGIT)
        return _candidate(LINEAR, Member(model, _REACH), held_out[0])

    def _terms(self, objective: Objective) -> Candidate:
        fit = fit_terms(self._basis, objective, [_TERM_PRIOR], self.random, _TERM_ROUNDS)
        return _candidate(TERMS, Member(TermsModel(fit.models[0]), _REACH), fit.held_out()[0])

    def _kernel(self, objective: Objective) -> Candidate:
        assert self._prototypes is not None
        (model,), held_out = self._prototypes.fit(objective, self.folds, self.rows.groups)
        return _candidate(KERNEL, Member(model, _REACH), held_out[0])

    def _forest(self, objective: Any, growth: Growth) -> Candidate:
        """A leaf counts its known positives, over the number that it would if all were positive."""
        rows, chance = self.rows, objective.propensity
        found = rows.labelled
        if isinstance(
            labels := objective.labels, AuditedLabelling
        ):  # for a checked row, E[y] = f (1 - e + y e)
            found = found + np.nan_to_num(labels.audit)
            chance = np.where(np.isnan(labels.audit), chance, 1 + found * chance)
        amount, weight = rows.weight * found, rows.weight * chance
        growth = replace(growth, least=max(growth.least, self._leaf_rows))
        fit = grow_randomised(self._binned, amount, weight, growth, self.random)
        nothing = np.zeros(1 + self.design.width)
        model = BoostedModel(LinearModel(nothing, nothing, Link.IDENTITY), fit.trees)
        floor = _FOREST_FLOOR * float(amount.sum() / weight.sum())
        return _candidate(FOREST, Member(model, _REACH, floor), fit.held_out)

    def _boosting(self, objective: Objective) -> Candidate:
        design, groups, n_labels = self.design, self.rows.groups, self.rows.labelled.sum()
        path = np.clip(_PATH * np.sqrt(n_labels / _LABELS), _PATH, _LONGEST_PATH)
        n_trees, folds = min(int(path / _RATE), _MOST_TREES), self.folds
        if has_many := n_labels > _MANY_LABELS:
            folds = random_folds(self.rows.labelled, groups, _FEW_FOLDS, self.random)
        # A leaf with more rows than the largest four groups holds five people.
        largest = np.sort([0] if groups is None else np.bincount(groups))[1 - FEWEST_PEOPLE :]
        settings = Boosting(
            n_trees,
            learning_rate=path / n_trees,
            max_depth=_DEPTH + 2 * int(has_many),
            min_samples_leaf=max(_BOOSTED_LEAF_ROWS, self._leaf_rows, int(largest.sum()) + 1),
            max_features=1.0 if has_many else _TRIED,
            early_stopping=False,
        )
        learner = BoostedLearner(settings, self.random)

        def fit_predict(training: Array, held_out: Array) -> Array:
            own = None if groups is None else groups[training]
            model = learner.fit(design.take(training), objective.take(training), own)
            return model.margins(design.take(held_out))

        member = Member(learner.fit(design, objective, groups), _REACH)
        return _candidate(BOOSTING, member, cross_fit(folds, fit_predict))


def _candidate(name: str, member: Member, held_out: Array) -> Candidate:
    return Candidate(name, member, member.as_logits(held_out))
